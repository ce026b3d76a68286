"""BrainPy, and brainevent, which holds its event products. Means are compared, since the matrices differ."""

import brainevent
import brainpy as bp
import brainpy.math as bm
import jax
import jax.numpy as jnp
import numpy as np

from .serve import Operand, Task, serve

PRODUCTS = {
    "constantEvents": (brainevent.binary_jitsmv, (0.5,)),
    "uniformEvents": (brainevent.binary_jitumv, (0.25, 0.75)),
    "normalEvents": (brainevent.binary_jitnmv, (0.5, 0.1)),
}
STEPS = 10_000


class BalancedNetwork(bp.DynSysGroup):
    """The model of BalancedNetwork.java."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.excitatory_count = int(count * 0.8)
        self.neurons = bp.dyn.LifRef(
            count, V_rest=-60, V_th=-50, V_reset=-60, tau=20, tau_ref=5, V_initializer=bp.init.Normal(-55, 2)
        )

        def synapses(sources: int, weight: float, tau: float, reversal: float) -> bp.Projection:
            product = bp.dnn.EventJitFPHomoLinear(
                sources, count, prob=80 / count, weight=weight, seed=sources
            )
            return bp.dyn.HalfProjAlignPost(
                product, bp.dyn.Expon(count, tau=tau), bp.dyn.COBA(reversal), self.neurons
            )

        self.excitatory = synapses(self.excitatory_count, 0.6, 5, 0)
        self.inhibitory = synapses(count - self.excitatory_count, 6.7, 10, -80)

    def update(self) -> jax.Array:
        spikes = self.neurons.spike.value
        self.excitatory(spikes[: self.excitatory_count])
        self.inhibitory(spikes[self.excitatory_count :])
        self.neurons(20.0)
        return self.neurons.spike.value.sum()


def simulation(count: int) -> Task:
    bm.random.seed(1)
    network = BalancedNetwork(count)
    run = bm.jit(lambda steps: bm.for_loop(network.step_run, steps).sum())
    seconds = (np.arange(STEPS) + start for start in range(0, 1 << 30, STEPS))
    return Task("int(run(next(seconds)))", {"run": run, "seconds": seconds}, lambda spikes: spikes / count)


def prepare(operation: str, operands: list[Operand]) -> Task | None:
    count = operands[0].stored.size
    if operation == "balancedNetwork":
        return simulation(count)
    product, parameters = PRODUCTS[operation]
    # Without `corder` it visits only the inputs that spike.
    function = jax.jit(
        lambda spikes: product(*parameters, 0.01, spikes, 1, shape=(count, count), corder=False)
    )
    names = {"function": function, "spikes": jnp.array(operands[0].stored > 0.98)}
    return Task("function(spikes).block_until_ready()", names, jnp.mean)


jax.config.update("jax_platforms", "cpu")
serve(f"BrainPy {bp.__version__} with brainevent {brainevent.__version__}", prepare)
