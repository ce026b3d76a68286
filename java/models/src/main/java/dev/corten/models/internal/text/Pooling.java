package dev.corten.models.internal.text;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;

import dev.corten.Ops;

/** The ways to make one vector of a text's states, in the order in which results are joined. */
public enum Pooling {
    CLS("cls", "cls_token"),
    MAX("max", "max_tokens"),
    MEAN("mean", "mean_tokens"),
    ROOT("mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    WEIGHTED("weightedmean", "weightedmean_tokens"),
    LAST("lasttoken", "lasttoken");

    private static final int[] TOKENS = {1};

    /** Its name in sentence-transformers, and the flag that older settings have instead. */
    final String mode;

    final String flag;

    Pooling(String mode, String flag) {
        this.mode = mode;
        this.flag = "pooling_mode_" + flag;
    }

    /** Takes the name in sentence-transformers or in DJL. Returns null for any other. */
    public static Pooling named(String name) {
        for (Pooling pooling : values()) {
            if (pooling.mode.equals(name) || pooling.mode.equals(name + "_tokens")) {
                return pooling;
            }
        }
        return null;
    }

    /**
     * Leaves temporaries in the managers of its arguments.
     *
     * @param states zero at padding
     * @param mask (batch, tokens, 1)
     * @param skipped how many tokens at the start do not count
     */
    NDArray apply(NDArray states, NDArray mask, int skipped) {
        if (skipped == 0 && (this == MEAN || this == ROOT)) {
            return divided(states.sum(TOKENS), mask);
        }
        NDArray numbers = mask.cumSum(1).mul(mask);
        NDArray counted = numbers.gt(skipped).toType(DataType.FLOAT32, false);
        return switch (this) {
            case CLS -> at(states, counted.argMax(1));
            case LAST -> at(states, numbers.argMax(1));
            case MAX -> states.add(counted.log()).max(TOKENS);
            case MEAN, ROOT -> divided(states.mul(counted).sum(TOKENS), counted);
            case WEIGHTED -> {
                NDArray weights = numbers.mul(counted);
                yield divided(states.mul(weights).sum(TOKENS), weights);
            }
        };
    }

    private NDArray divided(NDArray sums, NDArray weights) {
        NDArray totals = weights.sum(TOKENS).maximum(1);
        return sums.div(this == ROOT ? totals.sqrt() : totals);
    }

    private static NDArray at(NDArray states, NDArray positions) {
        return Ops.takeAlongAxis(states, positions.expandDims(1), 1).squeeze(1);
    }
}
