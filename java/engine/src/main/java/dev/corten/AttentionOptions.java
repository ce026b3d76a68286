package dev.corten;

import ai.djl.ndarray.NDArray;

/** The immutable options of {@link Ops#attention}. */
public final class AttentionOptions {

    /** Every query sees every key, and scores are divided by the square root of the width. */
    public static final AttentionOptions DEFAULT =
            new AttentionOptions(Double.NaN, null, false, null, -1);

    /** NaN for the default. */
    final double scale;

    final NDArray mask;
    final boolean causal;
    final int[] sequenceLengths;

    /** Negative for no limit. */
    final int reach;

    private AttentionOptions(
            double scale, NDArray mask, boolean causal, int[] sequenceLengths, int reach) {
        this.reach = reach;
        this.scale = scale;
        this.mask = mask;
        this.causal = causal;
        this.sequenceLengths = sequenceLengths;
    }

    /** Multiplies the scores by this factor instead. */
    public AttentionOptions withScale(double scale) {
        if (!Double.isFinite(scale)) {
            throw new IllegalArgumentException("attention: the scale cannot be " + scale);
        }
        return new AttentionOptions(scale, mask, causal, sequenceLengths, reach);
    }

    /**
     * Masks the scores, to whose shape (..., heads, queries, keys) the mask is broadcast. A boolean
     * mask keeps the scores where it is true; any other is added to them.
     */
    public AttentionOptions withMask(NDArray mask) {
        return new AttentionOptions(scale, mask, causal, sequenceLengths, reach);
    }

    /** Lets a query see only the keys up to its position, with the last query at the last key. */
    public AttentionOptions withCausal(boolean causal) {
        return new AttentionOptions(scale, mask, causal, sequenceLengths, reach);
    }

    /** Treats the tokens as sequences of these lengths, end to end, that do not see each other. */
    public AttentionOptions withSequenceLengths(int... lengths) {
        return new AttentionOptions(scale, mask, causal, lengths.clone(), reach);
    }

    /**
     * Lets a query see only the keys up to so many positions away: a sliding window. Positions are
     * aligned as for {@link #withCausal}, and the time grows only as the length does.
     */
    public AttentionOptions withReach(int reach) {
        if (reach < 0) {
            throw new IllegalArgumentException("attention: the reach cannot be " + reach);
        }
        return new AttentionOptions(scale, mask, causal, sequenceLengths, reach);
    }
}
