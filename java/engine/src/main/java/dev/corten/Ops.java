package dev.corten;

import ai.djl.ndarray.NDArray;

import dev.corten.internal.Calls;
import dev.corten.internal.Native;

/**
 * Operations that DJL's {@link NDArray} lacks. Meanings follow NumPy and MLX, and axes count from
 * the end when negative. A result belongs to the manager of the first array passed.
 */
public final class Ops {

    private Ops() {}

    // Fused

    /** Returns {@code x × weightᵀ + bias}, for a weight of (out, in). The bias may be null. */
    public static NDArray linear(NDArray x, NDArray weight, NDArray bias) {
        return linear(x, weight, bias, FusedActivation.NONE, null);
    }

    /**
     * Returns {@code activation(x × weightᵀ + bias) + residual} in one pass. The bias and the
     * residual may be null. The weight is packed on first use, and stays so until it changes.
     */
    public static NDArray linear(
            NDArray x, NDArray weight, NDArray bias, FusedActivation activation, NDArray residual) {
        return Calls.array(
                h -> Native.linear(h[0], h[1], h[2], activation.code, h[3]),
                x,
                weight,
                bias,
                residual);
    }

    /** Normalizes the last axis, then scales and shifts it. The scale and the shift may be null. */
    public static NDArray layerNorm(NDArray x, NDArray scale, NDArray shift, double epsilon) {
        return Calls.array(h -> Native.layerNorm(h[0], null, h[1], h[2], epsilon), x, scale, shift);
    }

    /**
     * Returns {@code softmax(queries × keysᵀ × scale) × values} for arrays of (..., heads, tokens,
     * width), without storing all the scores. Keys and values may have fewer heads, each shared by
     * a group of query heads. A query that sees no key gives zeros.
     */
    public static NDArray attention(
            NDArray queries, NDArray keys, NDArray values, AttentionOptions options) {
        return Calls.array(
                h ->
                        Native.attention(
                                h[0],
                                h[1],
                                h[2],
                                h[3],
                                options.scale,
                                options.causal,
                                options.sequenceLengths),
                queries,
                keys,
                values,
                options.mask);
    }
}
