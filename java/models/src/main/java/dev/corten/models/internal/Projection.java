package dev.corten.models.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.nn.Parameter;

import dev.corten.FusedActivation;

/** A linear layer, whose bias may be null. It may leave temporaries in the manager of its input. */
record Projection(Weight weight, Parameter bias) {

    NDArray apply(Pass pass, NDArray x) {
        return apply(pass, x, FusedActivation.NONE, null);
    }

    NDArray apply(Pass pass, NDArray x, FusedActivation activation, NDArray residual) {
        return weight.multiply(pass, x, pass.value(bias), activation, residual);
    }
}
