package dev.corten.examples;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Compiled;
import dev.corten.Ops;
import dev.corten.Transforms;
import dev.corten.Variable;
import dev.corten.events.Connectivity;
import dev.corten.events.Weights;

/**
 * The COBA network of Vogels and Abbott (2005): leaky integrate-and-fire neurons with
 * conductance-based synapses. Times are in ms, potentials in mV, and conductances in units of the
 * leak's.
 */
public final class BalancedNetwork implements AutoCloseable {

    private static final int STEPS_PER_MILLISECOND = 10;
    private static final int REFRACTORY_STEPS = 5 * STEPS_PER_MILLISECOND;
    private static final double SYNAPSES_PER_NEURON = 80;
    private static final float REST = -60;
    private static final float THRESHOLD = -50;
    private static final float DRIVE = 20;
    private static final float INHIBITORY_REVERSAL = -80;

    private final NDManager manager;
    private final int excitatoryCount;
    private final Connectivity excitatory;
    private final Connectivity inhibitory;
    private final Variable potential;
    private final Variable excitation;
    private final Variable inhibition;
    private final Variable stepsSinceSpike;
    private final Variable spikes;
    private final Compiled<NDList> millisecond =
            Transforms.OfList.compile(none -> runMillisecond());

    public BalancedNetwork(NDManager parent, int neurons) {
        manager = parent.newSubManager();
        excitatoryCount = (int) (neurons * 0.8);
        double probability = Math.min(1, SYNAPSES_PER_NEURON / neurons);
        excitatory =
                Connectivity.of(
                        new Shape(neurons, excitatoryCount), probability, Weights.constant(0.6));
        inhibitory =
                Connectivity.of(
                        new Shape(neurons, neurons - excitatoryCount),
                        probability,
                        Weights.constant(6.7));
        Shape shape = new Shape(neurons);
        potential =
                new Variable("potential", manager.randomNormal(-55, 2, shape, DataType.FLOAT32));
        excitation = new Variable("excitation", manager.zeros(shape));
        inhibition = new Variable("inhibition", manager.zeros(shape));
        stepsSinceSpike =
                new Variable("steps since spike", manager.full(shape, Float.POSITIVE_INFINITY));
        spikes = new Variable("spikes", manager.zeros(shape, DataType.BOOLEAN));
    }

    /**
     * Simulates a millisecond, and returns which neurons fired. None can fire twice in that time.
     */
    public NDArray advance() {
        return millisecond.apply(new NDList()).head();
    }

    private NDList runMillisecond() {
        for (int i = 0; i < STEPS_PER_MILLISECOND; i++) {
            step();
        }
        return new NDList(stepsSinceSpike.get().lt(STEPS_PER_MILLISECOND));
    }

    private void step() {
        NDArray excited = excitatory.multiplyEvents(spikes.get().get(":{}", excitatoryCount));
        NDArray inhibited = inhibitory.multiplyEvents(spikes.get().get("{}:", excitatoryCount));
        excitation.update(g -> g.mul(decay(5)).add(excited));
        inhibition.update(g -> g.mul(decay(10)).add(inhibited));

        // The excitatory reversal potential is 0.
        NDArray v = potential.get();
        NDArray outflow =
                excitation.get().mul(v).add(inhibition.get().mul(v.sub(INHIBITORY_REVERSAL)));
        NDArray target = outflow.neg().add(REST + DRIVE);
        NDArray moved = target.add(v.sub(target).mul(decay(20)));

        NDArray rest = manager.create(REST);
        NDArray age = stepsSinceSpike.get().add(1);
        NDArray free = Ops.where(age.gt(REFRACTORY_STEPS), moved, rest);
        NDArray staysBelow = free.lt(THRESHOLD);
        potential.set(Ops.where(staysBelow, free, rest));
        stepsSinceSpike.set(Ops.where(staysBelow, age, manager.create(0f)));
        spikes.set(free.gte(THRESHOLD));
    }

    /** What is left after one step. */
    private static double decay(double timeConstant) {
        return Math.exp(-1 / (STEPS_PER_MILLISECOND * timeConstant));
    }

    @Override
    public void close() {
        millisecond.close();
        manager.close();
    }
}
