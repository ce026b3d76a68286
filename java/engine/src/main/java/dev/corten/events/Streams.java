package dev.corten.events;

/**
 * The side of a {@link Connectivity} whose neurons each draw their own synapses. One seed gives a
 * different matrix for each side.
 */
public enum Streams {
    /** A product costs in proportion to the inputs that are not zero. */
    INPUTS,
    /** A product visits every synapse. This is BrainPy's {@code outdim_parallel=True}. */
    OUTPUTS
}
