package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;

import dev.corten.internal.EncodedIndex;
import dev.corten.internal.Op;

/**
 * The result of {@link Ops#at}. Each method returns a new array, and repeated indices accumulate.
 */
public final class IndexedUpdate {

    private final NDArray array;
    private final EncodedIndex index;

    IndexedUpdate(NDArray array, NDIndex index) {
        this.array = array;
        this.index = new EncodedIndex(index);
    }

    /** Of the values for a repeated index, the last wins. */
    public NDArray set(NDArray values) {
        return index.updated(array, values, Op.NONE);
    }

    public NDArray set(Number value) {
        return index.updated(array, value, Op.NONE);
    }

    public NDArray add(NDArray values) {
        return index.updated(array, values, Op.SUM.code);
    }

    public NDArray add(Number value) {
        return index.updated(array, value, Op.SUM.code);
    }

    public NDArray multiply(NDArray values) {
        return index.updated(array, values, Op.PROD.code);
    }

    public NDArray multiply(Number value) {
        return index.updated(array, value, Op.PROD.code);
    }

    /** An integer array becomes float32, as in any division. */
    public NDArray divide(NDArray values) {
        return index.divided(array, values);
    }

    public NDArray divide(Number value) {
        return index.divided(array, value);
    }

    public NDArray min(NDArray values) {
        return index.updated(array, values, Op.MIN.code);
    }

    public NDArray min(Number value) {
        return index.updated(array, value, Op.MIN.code);
    }

    public NDArray max(NDArray values) {
        return index.updated(array, values, Op.MAX.code);
    }

    public NDArray max(Number value) {
        return index.updated(array, value, Op.MAX.code);
    }
}
