package dev.corten.models.internal.weights;

import ai.djl.ndarray.NDArray;

import dev.corten.FusedActivation;
import dev.corten.internal.ModelOps;

/** A linear layer, whose bias may be null. */
public record Projection(Weight weight, Weight bias) {

    public NDArray apply(Pass pass, NDArray x) {
        return apply(pass, x, FusedActivation.NONE, null);
    }

    public NDArray apply(Pass pass, NDArray x, FusedActivation activation, NDArray residual) {
        return linear(pass).apply(x, activation, residual);
    }

    public ModelOps.Linear linear(Pass pass) {
        return weight.linear(pass, bias == null ? null : bias.value(pass));
    }

    /** Returns {@code dropout(x × weightᵀ + bias) + residual}. */
    public NDArray applyWithDropout(Pass pass, NDArray x, double rate, NDArray residual) {
        return pass.drops(rate)
                ? pass.dropout(apply(pass, x), rate).add(residual)
                : apply(pass, x, FusedActivation.NONE, residual);
    }
}
