package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;

import dev.corten.internal.arrays.EncodedIndex;
import dev.corten.internal.bridge.Codes.ReduceOp;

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
        return index.updated(array, values, null);
    }

    public NDArray set(Number value) {
        return index.updated(array, value, null);
    }

    public NDArray add(NDArray values) {
        return index.updated(array, values, ReduceOp.SUM);
    }

    public NDArray add(Number value) {
        return index.updated(array, value, ReduceOp.SUM);
    }

    public NDArray multiply(NDArray values) {
        return index.updated(array, values, ReduceOp.PROD);
    }

    public NDArray multiply(Number value) {
        return index.updated(array, value, ReduceOp.PROD);
    }

    /** An integer array becomes float32, as in any division. */
    public NDArray divide(NDArray values) {
        return index.divided(array, values);
    }

    public NDArray divide(Number value) {
        return index.divided(array, value);
    }

    public NDArray min(NDArray values) {
        return index.updated(array, values, ReduceOp.MIN);
    }

    public NDArray min(Number value) {
        return index.updated(array, value, ReduceOp.MIN);
    }

    public NDArray max(NDArray values) {
        return index.updated(array, values, ReduceOp.MAX);
    }

    public NDArray max(Number value) {
        return index.updated(array, value, ReduceOp.MAX);
    }
}
