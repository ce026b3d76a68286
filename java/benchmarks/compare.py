"""Times Corten, called from Java, beside its peers. The arguments are the command that starts Timer.java.

The two sides take turns in short rounds, so that a noisy machine disturbs both alike.
"""

import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

ROUNDS = 15
ROUND_SECONDS = 0.3
WARM_UP_SECONDS = 2
# The peers' threads spin for a while after their work, and would take a core from the other side.
PAUSE_SECONDS = 0.25

Side = Callable[[int], float]
"""Makes this many calls and returns the seconds that they took."""


def corten(java: subprocess.Popen[str], case: str, calls: int) -> float:
    print(calls, case, file=java.stdin, flush=True)
    return float(java.stdout.readline())


def numpy(statement: str, *shape: int) -> Side:
    a, b = np.random.default_rng(1).uniform(-1, 1, (2, *shape)).astype(np.float32)
    return timeit.Timer(statement, globals={"a": a, "b": b}).timeit


def onnx(session: onnxruntime.InferenceSession, batch: int, tokens: int) -> Side:
    ids = np.random.default_rng(1).integers(1000, 30000, (batch, tokens))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return timeit.Timer(lambda: session.run(None, inputs)).timeit


def jax_chain(size: int) -> Side:
    """The chain of TransformCases.java."""

    @jax.jit
    def chain(x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.maximum(jnp.sqrt(jnp.square(jnp.tanh(x * y + 1) * x - y) + 0.5) * 0.5, y)

    x, y = jnp.asarray(np.random.default_rng(1).uniform(-1, 1, (2, size)), jnp.float32)
    return timeit.Timer(lambda: chain(x, y).block_until_ready()).timeit


def warm_up(side: Side) -> int:
    """Returns the number of calls that fill a round."""
    calls, end = 1, time.monotonic() + WARM_UP_SECONDS
    while time.monotonic() < end:
        calls = max(1, min(10 * calls, round(calls * ROUND_SECONDS / side(calls))))
    return calls


def race(sides: list[Side]) -> list[float]:
    """Returns each side's median seconds per call."""
    counts = [warm_up(side) for side in sides]
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(ROUNDS):
        for side, calls, own in zip(sides, counts, times, strict=True):
            time.sleep(PAUSE_SECONDS)
            own.append(side(calls) / calls)
    return [statistics.median(own) for own in times]


def readable(seconds: float) -> str:
    unit, scale = ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6) if seconds >= 1e-6 else ("ns", 1e9)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def main() -> None:
    options = onnxruntime.SessionOptions()
    # Its default counts physical cores, so it could get fewer threads than Corten and NumPy.
    options.intra_op_num_threads = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    session = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options
    )
    chosen = os.environ.get("CASES", "").split()
    with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as java:
        cases = [
            ("add", "add and close, 16 elements", "NumPy", numpy("a + b", 16)),
            ("matmul", "matmul, 1024 × 1024", "NumPy", numpy("a @ b", 1024, 1024)),
            ("batch", "MiniLM, 32 × 128 tokens", "ONNX Runtime", onnx(session, 32, 128)),
            ("query", "MiniLM, 1 × 16 tokens", "ONNX Runtime", onnx(session, 1, 16)),
            ("chain", "compiled chain, 4M elements", "Corten, eager", partial(corten, java, "eager-chain")),
            ("chain", "compiled chain, 4M elements", "jax.jit", jax_chain(1 << 22)),
            (
                "gradients",
                "vmap of grad, 256 examples",
                "Corten, a loop",
                partial(corten, java, "looped-gradients"),
            ),
        ]
        versions = f"NumPy {np.__version__}, ONNX Runtime {onnxruntime.__version__}, JAX {jax.__version__}"
        print(f"{java.stdout.readline().strip()}, {versions}\n")
        print("| Case | Corten | Peer | Peer's time | Speed-up |\n|---|---|---|---|---|")
        for case, title, peer_name, peer in cases:
            if case in chosen or not chosen:
                ours, theirs = race([partial(corten, java, case), peer])
                cells = [title, readable(ours), peer_name, readable(theirs), f"{theirs / ours:.2f}×"]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
