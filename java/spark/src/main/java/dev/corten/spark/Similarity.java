package dev.corten.spark;

/** How a {@link SimilarityJoin} scores two vectors. Higher is closer. */
public enum Similarity {
    /** The cosine of their angle, or 0 if either is all zeros. */
    COSINE,
    /** Their dot product. */
    DOT
}
