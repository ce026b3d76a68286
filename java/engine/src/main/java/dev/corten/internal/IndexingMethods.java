package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;

import java.util.function.Function;

/** The indexed reads and writes of {@link NDArray}. */
interface IndexingMethods extends NDArray {

    @Override
    default NDArray get(NDManager manager, NDIndex index) {
        return new EncodedIndex(index).get(manager, this);
    }

    @Override
    default void set(NDIndex index, NDArray value) {
        new EncodedIndex(index).set(this, value, Op.NONE);
    }

    @Override
    default void set(NDIndex index, Number value) {
        new EncodedIndex(index).set(this, value, Op.NONE);
    }

    @Override
    default void set(NDIndex index, Function<NDArray, NDArray> function) {
        try (NDArray selected = get(index)) {
            set(index, function.apply(selected));
        }
    }

    @Override
    default void setScalar(NDIndex index, Number value) {
        try (NDArray selected = get(CortenNDManager.ROOT, index)) {
            if (selected.size() != 1) {
                throw new IllegalArgumentException(
                        "setScalar: the index selects "
                                + selected.getShape()
                                + ", not one element");
            }
        }
        set(index, value);
    }

    @Override
    default NDArray take(NDManager manager, NDArray index) {
        return Calls.array(manager, h -> Native.take(h[0], h[1], false, 0), this, index);
    }

    @Override
    default NDArray nonzero() {
        return Calls.array(this, Native::nonzero);
    }
}
