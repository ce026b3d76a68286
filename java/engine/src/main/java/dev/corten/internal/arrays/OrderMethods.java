package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import dev.corten.internal.bridge.Native;

/** The operations of {@link NDArray} that depend on the order of its values. */
interface OrderMethods extends NDArray {
    /** Along the last axis, as DJL's example and tests have it. */
    @Override
    default NDArray sort() {
        return sort(-1);
    }

    @Override
    default NDArray sort(int axis) {
        return Calls.array(this, x -> Native.sort(x, axis));
    }

    @Override
    default NDArray argSort(int axis, boolean ascending) {
        return Calls.array(this, x -> Native.argSort(x, axis, ascending));
    }

    /** Always sorted, which also satisfies a caller who does not need that. */
    @Override
    default NDList topK(int k, int axis, boolean largest, boolean sorted) {
        return Calls.list(h -> Native.topk(h[0], k, axis, largest), this);
    }

    @Override
    default NDArray argMax() {
        return Calls.array(this, x -> Native.argExtreme(x, false, 0, true));
    }

    @Override
    default NDArray argMax(int axis) {
        return Calls.array(this, x -> Native.argExtreme(x, true, axis, true));
    }

    @Override
    default NDArray argMin() {
        return Calls.array(this, x -> Native.argExtreme(x, false, 0, false));
    }

    @Override
    default NDArray argMin(int axis) {
        return Calls.array(this, x -> Native.argExtreme(x, true, axis, false));
    }

    @Override
    default NDArray percentile(Number percent) {
        return percentile(percent, null);
    }

    @Override
    default NDArray percentile(Number percent, int[] axes) {
        return Calls.array(this, x -> Native.percentile(x, percent.doubleValue(), axes));
    }

    @Override
    default NDArray median() {
        return percentile(50);
    }

    @Override
    default NDArray median(int[] axes) {
        return percentile(50, axes);
    }

    /** Always sorted, like {@link #topK}. */
    @Override
    default NDList unique(
            Integer axis, boolean sorted, boolean returnInverse, boolean returnCounts) {
        return Calls.list(
                h ->
                        Native.unique(
                                h[0],
                                axis != null,
                                axis == null ? 0 : axis,
                                returnInverse,
                                returnCounts),
                this);
    }
}
