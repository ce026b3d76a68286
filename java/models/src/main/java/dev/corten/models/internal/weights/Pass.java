package dev.corten.models.internal.weights;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.nn.Parameter;
import ai.djl.nn.norm.Dropout;
import ai.djl.training.ParameterStore;

/**
 * Applies parameters during one forward pass.
 *
 * @param store null to take the parameters' own arrays
 */
public record Pass(ParameterStore store, Device device, boolean training) {

    NDArray value(Parameter parameter) {
        return store == null ? parameter.getArray() : store.getValue(parameter, device, training);
    }

    public boolean drops(double rate) {
        return training && rate > 0;
    }

    /** Returns {@code x} itself outside training. */
    public NDArray dropout(NDArray x, double rate) {
        return drops(rate) ? Dropout.dropout(x, (float) rate, true).head() : x;
    }
}
