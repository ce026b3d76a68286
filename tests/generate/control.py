"""Writes what JAX's scan, cond and while_loop give under its transforms. `ControlFlowTest` has the twins."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from safetensors.numpy import save_file

OUTPUT = Path(__file__).parent.parent / "reference" / "control.safetensors"


def recurrent(weight: Array, state: Array, inputs: Array) -> Array:
    def turn(state: Array, x: Array) -> tuple[Array, Array]:
        state = jnp.tanh(state @ weight + x)
        return state, state.sum()

    last, sums = lax.scan(turn, state, inputs)
    return (sums**2).sum() + last.prod()


def piecewise(x: Array) -> Array:
    return lax.cond(x.sum() > 0, lambda x: jnp.log(x.sum()) * x, lambda x: jnp.sin(x) * 3, x).sum()


def grown(x: Array) -> Array:
    return lax.while_loop(lambda x: (x * x).sum() < 50, lambda x: x * 1.5 + jnp.sin(x), x)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    draw = np.random.default_rng(0).standard_normal
    weight, state, inputs, rows = draw((4, 4)), draw(4), draw((3, 9, 4)), draw((6, 4))
    of_weight, of_state, of_inputs = jax.vmap(jax.grad(recurrent, (0, 1, 2)), (None, None, 0))(
        weight, state, inputs
    )
    arrays = {
        "weight": weight,
        "state": state,
        "inputs": inputs,
        "rows": rows,
        "of weight": of_weight,
        "of state": of_state,
        "of inputs": of_inputs,
        "hessian": jax.hessian(recurrent, 1)(weight, state, inputs[0]),
        "piecewise": jax.vmap(piecewise)(rows),
        "piecewise slopes": jax.vmap(jax.grad(piecewise))(rows),
        "grown": jax.vmap(grown)(rows),
        "grown jacobians": jax.vmap(jax.jacfwd(grown))(rows),
    }
    save_file({name: np.array(x, order="C") for name, x in arrays.items()}, OUTPUT)
