package dev.corten.events;

import dev.corten.internal.bridge.Codes;

/**
 * What stands for the slope of a spike. Each has an area of 1, and its peak at 0 is the sharpness
 * {@code a}.
 */
public enum Surrogate {
    /** The slope of {@code sigmoid(4ax)}. */
    SIGMOID(Codes.Surrogate.SIGMOID),
    /** {@code a / (1 + (πax)²)} */
    ARCTAN(Codes.Surrogate.ARCTAN),
    /** {@code a max(0, 1 - a|x|)} */
    TRIANGLE(Codes.Surrogate.TRIANGLE);

    final Codes.Surrogate code;

    Surrogate(Codes.Surrogate code) {
        this.code = code;
    }
}
