package dev.corten.benchmarks;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.events.Connectivity;
import dev.corten.events.Weights;
import dev.corten.examples.BalancedNetwork;

/** The tasks of peers/brain.py. The sides draw different matrices, so only means are compared. */
final class EventTasks {

    private static final int MILLISECONDS = 1000;

    private EventTasks() {}

    /** One in a hundred of the noise's values becomes a spike. */
    static Task product(NDArray noise, Weights weights) {
        NDArray spikes = noise.gt(0.98f);
        Connectivity synapses =
                Connectivity.of(new Shape(noise.size(), noise.size()), 0.01, weights, 1);
        return new Task(
                Task.repeating(() -> synapses.multiplyEvents(spikes).close()),
                Task.samplesOf(synapses.multiplyEvents(spikes).mean()));
    }

    /** A second of the network, with the spikes of each millisecond counted. */
    static Task balancedNetwork(NDManager manager, int neurons) {
        manager.getEngine().setRandomSeed(1);
        BalancedNetwork network = new BalancedNetwork(manager, neurons);
        double rate = (double) spikesInSecond(network) / neurons;
        return new Task(
                Task.repeating(() -> spikesInSecond(network)),
                Task.samplesOf(manager.create(rate)));
    }

    private static long spikesInSecond(BalancedNetwork network) {
        long spikes = 0;
        for (int time = 0; time < MILLISECONDS; time++) {
            try (NDArray fired = network.advance();
                    NDArray count = fired.countNonzero()) {
                spikes += count.getLong();
            }
        }
        return spikes;
    }
}
