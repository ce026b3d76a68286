package dev.corten.events;

/**
 * What stands for the slope of a spike. Each has an area of 1, and its peak at 0 is the sharpness
 * {@code a}.
 */
public enum Surrogate {
    /** The slope of {@code sigmoid(4ax)}. */
    SIGMOID,
    /** {@code a / (1 + (πax)²)} */
    ARCTAN,
    /** {@code a max(0, 1 - a|x|)} */
    TRIANGLE
}
