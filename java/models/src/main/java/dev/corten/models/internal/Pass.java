package dev.corten.models.internal;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.nn.Parameter;
import ai.djl.training.ParameterStore;

import dev.corten.Ops;

/** Applies parameters during one forward pass. */
record Pass(ParameterStore store, Device device, boolean training) {

    /** Returns null for null. */
    NDArray value(Parameter parameter) {
        return store.getValue(parameter, device, training);
    }

    NDArray layerNorm(NDArray x, PretrainedBlock.Affine layer, double epsilon) {
        return Ops.layerNorm(x, value(layer.scale()), value(layer.shift()), epsilon);
    }
}
