package dev.corten.events;

import dev.corten.internal.bridge.Codes.Side;

/**
 * The side of a {@link Connectivity} whose neurons each draw their own synapses. One seed gives a
 * different matrix for each side.
 */
public enum Streams {
    /** A product costs in proportion to the inputs that are not zero. */
    INPUTS(Side.INPUTS),
    /** A product visits every synapse. This is BrainPy's {@code outdim_parallel=True}. */
    OUTPUTS(Side.OUTPUTS);

    final Side side;

    Streams(Side side) {
        this.side = side;
    }
}
