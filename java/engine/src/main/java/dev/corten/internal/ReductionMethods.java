package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;

/** The operations of {@link NDArray} that fold or order the elements along axes. */
interface ReductionMethods extends NDArray {

    @Override
    default NDArray sum() {
        return sum(null, false);
    }

    @Override
    default NDArray sum(int[] axes, boolean keepDims) {
        return Op.SUM.over(this, axes, keepDims);
    }

    @Override
    default NDArray prod() {
        return prod(null, false);
    }

    @Override
    default NDArray prod(int[] axes, boolean keepDims) {
        return Op.PROD.over(this, axes, keepDims);
    }

    @Override
    default NDArray max() {
        return max(null, false);
    }

    @Override
    default NDArray max(int[] axes, boolean keepDims) {
        return Op.MAX.over(this, axes, keepDims);
    }

    @Override
    default NDArray min() {
        return min(null, false);
    }

    @Override
    default NDArray min(int[] axes, boolean keepDims) {
        return Op.MIN.over(this, axes, keepDims);
    }

    @Override
    default NDArray mean() {
        return mean(null, false);
    }

    @Override
    default NDArray mean(int[] axes, boolean keepDims) {
        return Calls.array(this, x -> Native.mean(x, axes, keepDims));
    }

    @Override
    default NDArray all() {
        return Calls.array(this, x -> Native.all(x, null, false));
    }

    @Override
    default NDArray any() {
        return Calls.array(this, x -> Native.any(x, null, false));
    }

    @Override
    default NDArray normalize(double exponent, long axis, double epsilon) {
        return Calls.array(this, x -> Native.normalize(x, exponent, axis, epsilon));
    }

    @Override
    default NDArray softmax(int axis) {
        return Calls.array(this, x -> Native.softmax(x, new int[] {axis}, false));
    }

    @Override
    default NDArray logSoftmax(int axis) {
        return Calls.array(this, x -> Native.softmax(x, new int[] {axis}, true));
    }

    /** Always sorted, which also satisfies a caller who does not need that. */
    @Override
    default NDList topK(int k, int axis, boolean largest, boolean sorted) {
        return Calls.list(h -> Native.topk(h[0], k, axis, largest), this);
    }

    @Override
    default boolean contentEquals(NDArray other) {
        return other != null
                && other.getDataType() != DataType.STRING
                && Calls.value(h -> Native.contentEquals(h[0], h[1]), this, other);
    }
}
