package dev.corten.events;

import ai.djl.ndarray.NDArray;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Native;

/** A threshold that gradients pass through. */
public final class Spikes {

    private Spikes() {}

    /** Fires with {@link Surrogate#SIGMOID} and a sharpness of 1. */
    public static NDArray fire(NDArray excess) {
        return fire(excess, Surrogate.SIGMOID, 1);
    }

    /**
     * Returns 1 where the excess, a potential minus its threshold, is at least 0, and 0 elsewhere.
     * The result has the excess's dtype, and the surrogate as its derivative.
     */
    public static NDArray fire(NDArray excess, Surrogate surrogate, double sharpness) {
        return Calls.array(excess, x -> Native.fire(x, surrogate.code, sharpness));
    }
}
