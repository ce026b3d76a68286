package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.CortenNDArray;
import dev.corten.internal.bridge.Native;

/**
 * Tells the engine which arrays are a model's weights, so that it holds each only in the form that
 * its layer reads. Their values stay the same, and they can still be read and written.
 */
public final class Freezing {

    private Freezing() {}

    public static void freeze(NDArray weight) {
        if (weight instanceof CortenNDArray own && !own.isReleased()) {
            Calls.update(h -> Native.freeze(h[0]), weight);
        }
    }

    static void freeze(Block block) {
        block.getDirectParameters().values().stream()
                .filter(Parameter::isInitialized)
                .forEach(parameter -> freeze(parameter.getArray()));
        block.getChildren().values().forEach(Freezing::freeze);
    }
}
