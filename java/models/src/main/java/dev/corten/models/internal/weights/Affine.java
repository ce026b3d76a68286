package dev.corten.models.internal.weights;

/** A layer norm's parameters. */
public record Affine(Weight scale, Weight shift) {}
