package dev.corten;

/**
 * What the body of a {@link Transforms#scan} returns, and what the scan itself does.
 *
 * @param carry the state for the next turn, or after the last
 * @param output that of one turn, or those of all turns along a new first axis
 * @param <T> an array or a list
 */
public record Scanned<T>(T carry, T output) {}
