package dev.corten.events;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.util.RandomUtils;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Native;

import java.util.Objects;
import java.util.function.ToLongFunction;

/**
 * An immutable random matrix of {@code (outputs, inputs)} that takes no memory. One seed gives the
 * same matrix on every machine and in every release, and every weight law connects the same pairs.
 *
 * <p>A result has the dtype that the float arrays among the input and the weight parameters promote
 * to, or float32 if there is none.
 */
public final class Connectivity {

    private final long outputs;
    private final long inputs;
    private final double probability;
    private final Weights weights;
    private final long seed;
    private final Streams streams;

    private Connectivity(
            long outputs,
            long inputs,
            double probability,
            Weights weights,
            long seed,
            Streams streams) {
        this.outputs = outputs;
        this.inputs = inputs;
        this.probability = probability;
        this.weights = Objects.requireNonNull(weights, "weights");
        this.seed = seed;
        this.streams = Objects.requireNonNull(streams, "streams");
    }

    /** Takes a random seed, which follows the engine's {@code setRandomSeed}. */
    public static Connectivity of(Shape shape, double probability, Weights weights) {
        return of(shape, probability, weights, RandomUtils.RANDOM.nextLong());
    }

    /**
     * Connects each pair of {@code (outputs, inputs)} independently, with {@link Streams#INPUTS}.
     */
    public static Connectivity of(Shape shape, double probability, Weights weights, long seed) {
        if (shape.dimension() != 2 || shape.get(0) < 0 || shape.get(1) < 0) {
            throw new IllegalArgumentException(
                    "connectivity: the shape must be (outputs, inputs), not " + shape);
        }
        if (!(probability >= 0 && probability <= 1)) {
            throw new IllegalArgumentException(
                    "connectivity: the probability must be from 0 to 1, not " + probability);
        }
        return new Connectivity(
                shape.get(0), shape.get(1), probability, weights, seed, Streams.INPUTS);
    }

    /** Returns the matrix that this seed gives when that side draws it. */
    public Connectivity withStreams(Streams side) {
        return new Connectivity(outputs, inputs, probability, weights, seed, side);
    }

    /** Returns the same synapses with other weights. */
    public Connectivity withWeights(Weights others) {
        return new Connectivity(outputs, inputs, probability, others, seed, streams);
    }

    /** Returns the exact transpose. The same neurons keep the streams, so their side changes. */
    public Connectivity transpose() {
        Streams side = streams == Streams.INPUTS ? Streams.OUTPUTS : Streams.INPUTS;
        return new Connectivity(inputs, outputs, probability, weights, seed, side);
    }

    /**
     * Sums, for each output, the weights from the inputs that spike: those that are true or not
     * zero. Its derivative is that of {@link #multiply}.
     *
     * @param events {@code (..., inputs)}
     * @return {@code (..., outputs)}
     */
    public NDArray multiplyEvents(NDArray events) {
        return compute(Calls.required(events).getManager(), events, true);
    }

    /**
     * Multiplies each vector by the matrix.
     *
     * @param vectors {@code (..., inputs)}
     * @return {@code (..., outputs)}
     */
    public NDArray multiply(NDArray vectors) {
        return compute(Calls.required(vectors).getManager(), vectors, false);
    }

    /** Returns every element, with zero where there is no synapse. */
    public NDArray toDense(NDManager owner) {
        return Calls.created(Objects.requireNonNull(owner, "owner"), call(false), operands(null));
    }

    private NDArray compute(NDManager owner, NDArray input, boolean events) {
        return Calls.array(owner, call(events), operands(input));
    }

    private NDArray[] operands(NDArray input) {
        return new NDArray[] {input, weights.first.array(), weights.second.array()};
    }

    private ToLongFunction<long[]> call(boolean events) {
        return h ->
                Native.connectivity(
                        h[0],
                        events,
                        outputs,
                        inputs,
                        probability,
                        seed,
                        streams.side,
                        weights.law,
                        h[1],
                        weights.first.number(),
                        h[2],
                        weights.second.number());
    }

    /** Returns {@code (outputs, inputs)}. */
    public Shape getShape() {
        return new Shape(outputs, inputs);
    }

    /** Returns the chance that an input connects to an output. */
    public double getProbability() {
        return probability;
    }

    /** Returns the law of the weights. */
    public Weights getWeights() {
        return weights;
    }

    /** Returns the seed, which is needed to make this matrix again. */
    public long getSeed() {
        return seed;
    }

    /** Returns the side that draws the synapses. */
    public Streams getStreams() {
        return streams;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Connectivity that
                && getShape().equals(that.getShape())
                && Double.compare(probability, that.probability) == 0
                && weights.equals(that.weights)
                && seed == that.seed
                && streams == that.streams;
    }

    @Override
    public int hashCode() {
        return Objects.hash(outputs, inputs, probability, weights, seed, streams);
    }

    @Override
    public String toString() {
        return "Connectivity(%s, probability %s, %s, seed %s, streams %s)"
                .formatted(getShape(), probability, weights, seed, streams);
    }
}
