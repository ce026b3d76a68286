package dev.corten;

import dev.corten.internal.bridge.Codes.UnaryOp;

/** A function that {@link Ops#linear} applies to each output as it is written. */
public enum FusedActivation {
    NONE(null),
    RELU(UnaryOp.RELU),
    /** The exact form, with erf. */
    GELU(UnaryOp.GELU),
    /** The tanh approximation of GELU. */
    GELU_TANH(UnaryOp.GELU_TANH),
    SILU(UnaryOp.SILU),
    SIGMOID(UnaryOp.SIGMOID),
    TANH(UnaryOp.TANH),
    HARD_SWISH(UnaryOp.HARD_SWISH);

    final UnaryOp op;

    FusedActivation(UnaryOp op) {
        this.op = op;
    }
}
