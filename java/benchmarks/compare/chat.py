"""Text generation beside llama.cpp, on the same GGUF files, which it made."""

import json
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics

from . import report
from .measure import BUILD, Field
from .peers.serve import THREADS
from .sides import Side

DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = BUILD / "decoders"
PROGRAMS = Path(".tools/llama/bin")
KINDS = ["Q8_0", "Q4_0", "Q4_K_M"]
WINDOWS = 12
PASSES = 16
TURNS = 25

# A token's bytes in the cache, the tokens that warm the JVM up, and the rounds of a prompt.
MODELS = {"135M": (30 * 2 * 192 * 2, 1500, 5), "1.5B": (24 * 2 * 512 * 2, 48, 1)}


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def file(model: str, kind: str) -> Path:
    path = FILES / f"{model}-{kind}.gguf"
    if not path.exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        output(sys.executable, "-m", f"{__package__}.decoders", DECODER, path)
    return path


def command(field: Field, *arguments: object) -> list[str]:
    """The heap is touched at the start, so that it counts as the JVM's own memory."""
    heap = ["-Xms192m", "-Xmx192m", "-XX:+AlwaysPreTouch"]
    timer = ["-cp", f"{BUILD}/lib/*", "dev.corten.benchmarks.ChatTimer"]
    return [*field.java, *heap, *timer, *map(str, arguments)]


def corten(field: Field, *arguments: object) -> list[float]:
    return [float(text) for text in output(*command(field, *arguments)).split()]


def share_of_bandwidth(field: Field, path: Path) -> float:
    """In turns with a plain read of as many bytes, since the bandwidth drifts from second to second."""
    side, machine = Side("Corten", command(field, "turns", path), field.variables), field.side("machine")
    writing, reading = side.prepare(str(PASSES)), machine.prepare(f"read {path.stat().st_size}")
    writing.warm_up(10)
    reading.calls = writing.calls * PASSES // 2
    shares = [PASSES * reading.time() / writing.time() for _ in range(TURNS)]
    machine.clear()
    side.finish()
    return statistics.median(shares)


def peer_rate(path: Path, prompt: int, tokens: int, rounds: int) -> float:
    """With its flash attention or without, whichever is faster."""
    sizes = ["-p", 0, "-d", prompt, "-n", tokens] if tokens else ["-p", prompt, "-n", 0]
    options = ["-r", rounds, "-t", THREADS, "-fa", "on,off", "-lm", "none", "--no-warmup", "-o", "json"]
    runs = json.loads(output(PROGRAMS / "llama-bench", "-m", path, *sizes, *options))
    return max(statistics.median(run["samples_ts"]) for run in runs)


def speeds(field: Field, is_chosen: Callable[[str], bool]) -> Iterator[str]:
    phases = ["Reading 512", "Writing", "Writing after 2,048"]
    yield report.head("File", *phases, "Of read bandwidth", "Four threads", "Fresh JVM", "Peak memory")
    ratios = []
    for model, (token_bytes, warm_up, readings) in MODELS.items():
        for kind in (kind for kind in KINDS if is_chosen(f"Chat: {model} {kind}")):
            path, cells = file(model, kind), []
            size = path.stat().st_size
            for prompt, tokens, rounds in [(512, 0, readings), (1, 48, 3), (2048, 96, 1)]:
                _, rate, _ = corten(field, "speed", path, f"8,{warm_up},1,1", f"{prompt},{tokens},1,{rounds}")
                ratios.append(rate / peer_rate(path, prompt, tokens, rounds))
                cells.append(f"{rate:.1f} ({ratios[-1]:.2f}×)")
            warm = [f"8,{warm_up},1,1", f"8,{warm_up // 4},4,1"]
            *_, together, alone, _ = corten(field, "speed", path, *warm, "1,32,4,3", "1,32,1,3")
            cells += [f"{share_of_bandwidth(field, path):.0%}", f"{together / alone:.2f}×"]
            cold, _, peak = corten(field, "speed", path, "1,48,1,1", "1000,24,1,1")
            cells += [f"{cold:.1f}", f"{peak / (size + 1024 * token_bytes):.2f}×"]
            yield report.row([f"{model}, {kind}", *cells])
    mean = statistics.geometric_mean(ratios)
    yield f"\nThe geometric mean is {mean:.2f}×, and the least {min(ratios):.2f}×."


def perplexities(field: Field) -> Iterator[str]:
    """Of Python's reference manual, which comes with it."""
    FILES.mkdir(exist_ok=True)
    text = FILES / "text.txt"
    text.write_text(" ".join(" ".join(topics.values()).split())[: WINDOWS * 2600], encoding="utf-8")
    yield report.head("Weights", "Size", "Corten", "llama.cpp")
    for kind in ["F16", "Q8_0", "Q4_0", "Q4_1", "IQ4_NL", "Q4_K_M"]:
        path = file("135M", kind)
        command = [PROGRAMS / "llama-perplexity", "-m", path, "-f", text, "-c", 512, "--chunks", WINDOWS]
        theirs = re.findall(r"\]([\d.]+),", output(*command, "-t", THREADS))[-1]
        ours = "" if kind == "IQ4_NL" else f"{corten(field, 'perplexity', path, text, WINDOWS)[0]:.2f}"
        yield report.row([kind, report.size(path.stat().st_size), ours, f"{float(theirs):.2f}"])
    for precision in ["bfloat16", "int8", "q8", "q4"]:
        ours, size = corten(field, "perplexity", file("135M", "F16"), text, WINDOWS, precision)
        yield report.row([f"Corten's {precision}", report.size(int(size)), f"{ours:.2f}", ""])
