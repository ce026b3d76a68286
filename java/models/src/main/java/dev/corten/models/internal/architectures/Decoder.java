package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;

/** A model that predicts the token after those that it has read. */
public interface Decoder {

    /** The most tokens that a sequence can have. */
    int maxTokens();

    /**
     * Appends at least one token to a cache, and returns the (1, vocabulary) logits of the next.
     * They belong to the cache.
     */
    NDArray extend(KeyValueCache cache, long... ids);
}
