import jax
import jax.numpy as jnp

from .serve import Operand, Task, serve

FUNCTIONS = {
    "add": jnp.add,
    "exp": jnp.exp,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "softmax": jax.nn.softmax,
    "layerNorm": lambda x, scale, shift: jax.nn.standardize(x) * scale + shift,
    "sum": jnp.sum,
    "sumColumns": lambda x: x.sum(0),
    "argMax": lambda x: x.argmax(-1),
    "transpose": jnp.transpose,
    "matmul": jnp.matmul,
    "top10": lambda x: jax.lax.top_k(x, 10)[0],
    "sort": jnp.sort,
    "argSort": jnp.argsort,
    "cumSum": jnp.cumsum,
    "conv": lambda x, weight: jax.lax.conv(x, weight, (1, 1), "SAME"),
    # The chain of TransformTasks.java.
    "chain": lambda x, y: jnp.maximum(jnp.sqrt(jnp.square(jnp.tanh(x * y + 1) * x - y) + 0.5) * 0.5, y),
}


def prepare(operation: str, operands: list[Operand]) -> Task | None:
    if operation not in FUNCTIONS:
        return None
    flags = [each.is_transposed for each in operands]

    @jax.jit
    def function(*stored: jax.Array) -> jax.Array:
        return FUNCTIONS[operation](*(x.T if flag else x for x, flag in zip(stored, flags, strict=True)))

    arrays = [jnp.array(each.stored) for each in operands]
    return Task("function(*arrays).block_until_ready()", {"function": function, "arrays": arrays})


jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")
serve(f"JAX {jax.__version__}", prepare)
