package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;

import dev.corten.internal.bridge.Codes.ReduceOp;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Numbers;

/** The operations of {@link NDArray} that fold the elements along axes. */
interface ReductionMethods extends NDArray {

    @Override
    default NDArray sum() {
        return sum(null, false);
    }

    @Override
    default NDArray sum(int[] axes, boolean keepDims) {
        return Apply.reduce(ReduceOp.SUM, this, axes, keepDims);
    }

    @Override
    default NDArray prod() {
        return prod(null, false);
    }

    @Override
    default NDArray prod(int[] axes, boolean keepDims) {
        return Apply.reduce(ReduceOp.PROD, this, axes, keepDims);
    }

    @Override
    default NDArray max() {
        return max(null, false);
    }

    @Override
    default NDArray max(int[] axes, boolean keepDims) {
        return Apply.reduce(ReduceOp.MAX, this, axes, keepDims);
    }

    @Override
    default NDArray min() {
        return min(null, false);
    }

    @Override
    default NDArray min(int[] axes, boolean keepDims) {
        return Apply.reduce(ReduceOp.MIN, this, axes, keepDims);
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

    @Override
    default NDArray none() {
        try (NDArray any = any()) {
            return any.logicalNot();
        }
    }

    @Override
    default NDArray countNonzero() {
        return Calls.array(this, x -> Native.countNonzero(x, null));
    }

    @Override
    default NDArray countNonzero(int axis) {
        return Calls.array(this, x -> Native.countNonzero(x, new int[] {axis}));
    }

    @Override
    default NDArray trace(int offset, int first, int second) {
        return Calls.array(this, x -> Native.trace(x, offset, first, second));
    }

    @Override
    default NDArray norm(boolean keepDims) {
        return norm(null, keepDims);
    }

    /** Euclidean along any axes, so Frobenius along two. */
    @Override
    default NDArray norm(int[] axes, boolean keepDims) {
        return Calls.array(this, x -> Native.euclideanNorm(x, axes, keepDims));
    }

    @Override
    default NDArray norm(int order, int[] axes, boolean keepDims) {
        return Calls.array(this, x -> Native.norm(x, order, axes, keepDims));
    }

    @Override
    default NDArray cumSum() {
        try (NDArray flat = flatten()) {
            return flat.cumSum(0);
        }
    }

    @Override
    default NDArray cumSum(int axis) {
        return Apply.scan(ReduceOp.SUM, this, axis, false, true);
    }

    @Override
    default NDArray cumProd(int axis) {
        return Apply.scan(ReduceOp.PROD, this, axis, false, true);
    }

    @Override
    default NDArray cumProd(int axis, DataType type) {
        return Calls.array(
                this,
                x -> Native.scan(ReduceOp.PROD, x, axis, false, true, DataTypes.toNative(type)));
    }

    @Override
    default NDArray diff(int order, int axis) {
        return Calls.array(this, x -> Native.diff(x, order, axis));
    }

    /** As in DJL's other engines, arrays of different data types differ. */
    @Override
    default boolean contentEquals(NDArray other) {
        return other != null
                && other.getDataType() == getDataType()
                && Calls.value(h -> Native.arrayEqual(h[0], h[1], false), this, other);
    }

    @Override
    default boolean contentEquals(Number n) {
        return n != null
                && getDataType() != DataType.BOOLEAN
                && Calls.value(
                        h -> Native.allEqual(h[0], Numbers.isDouble(n), Numbers.bits(n)), this);
    }

    @Override
    default boolean allClose(NDArray other, double relative, double absolute, boolean equalNan) {
        return shapeEquals(other)
                && Calls.value(
                        h -> Native.allClose(h[0], h[1], relative, absolute, equalNan),
                        this,
                        other);
    }
}
