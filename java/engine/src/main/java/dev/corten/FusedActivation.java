package dev.corten;

import dev.corten.internal.Op;

/** A function that {@link Ops#linear} applies to each output as it is written. */
public enum FusedActivation {
    NONE(null),
    RELU(Op.RELU),
    /** The exact form, with erf. */
    GELU(Op.GELU),
    /** The tanh approximation of GELU. */
    GELU_TANH(Op.GELU_TANH),
    SILU(Op.SILU),
    SIGMOID(Op.SIGMOID),
    TANH(Op.TANH);

    final int code;

    FusedActivation(Op op) {
        code = op == null ? Op.NONE : op.code;
    }
}
