package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;

import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.OwningManager;

import java.util.function.Function;

/** The indexed reads and writes of {@link NDArray}. */
interface IndexingMethods extends NDArray {

    @Override
    default NDArray get(NDManager manager, NDIndex index) {
        return new EncodedIndex(index).get(manager, this);
    }

    @Override
    default NDArray get(String index, Object... arguments) {
        return EncodedIndex.parsed(index, arguments).get(getManager(), this);
    }

    @Override
    default void set(NDIndex index, NDArray value) {
        new EncodedIndex(index).set(this, value, null);
    }

    @Override
    default void set(NDIndex index, Number value) {
        new EncodedIndex(index).set(this, value, null);
    }

    @Override
    default void set(NDIndex index, Function<NDArray, NDArray> function) {
        try (NDArray selected = get(index)) {
            set(index, function.apply(selected));
        }
    }

    @Override
    default void setScalar(NDIndex index, Number value) {
        try (NDArray selected = get(OwningManager.root(), index)) {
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
        return Calls.moved(manager, h -> Native.take(h[0], h[1], false, 0), this, index);
    }

    @Override
    default NDArray nonzero() {
        return Calls.array(this, Native::nonzero);
    }

    @Override
    default NDArray gather(NDArray index, int axis) {
        return Calls.array(this, index, (x, i) -> Native.gatherAlong(x, i, axis));
    }

    @Override
    default NDArray gatherNd(NDArray index) {
        return Calls.array(this, index, Native::gatherNd);
    }

    @Override
    default NDArray put(NDArray index, NDArray values) {
        return Calls.array(h -> Native.put(h[0], h[1], h[2]), this, index, values);
    }

    @Override
    default NDArray scatter(NDArray index, NDArray values, int axis) {
        return Calls.array(h -> Native.scatterAlong(h[0], h[1], h[2], axis), this, index, values);
    }

    @Override
    default NDArray booleanMask(NDArray mask, int axis) {
        return Calls.moved(getManager(), h -> Native.booleanMask(h[0], h[1], axis), this, mask);
    }

    @Override
    default NDArray sequenceMask(NDArray lengths) {
        return sequenceMask(lengths, 0);
    }

    @Override
    default NDArray sequenceMask(NDArray lengths, float value) {
        return Calls.array(this, lengths, (x, l) -> Native.sequenceMask(x, l, value));
    }

    @Override
    default NDArray oneHot(int depth, float on, float off, DataType type) {
        return Calls.array(this, x -> Native.oneHot(x, depth, on, off, DataTypes.toNative(type)));
    }
}
