package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;

import dev.corten.internal.bridge.Codes.BinaryOp;
import dev.corten.internal.bridge.Codes.ReduceOp;
import dev.corten.internal.bridge.Codes.UnaryOp;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Numbers;

/** Applies the operations that share a native, and are told apart by a code. */
public final class Apply {

    private Apply() {}

    public static NDArray unary(UnaryOp op, NDArray x) {
        return Calls.array(x, a -> Native.unary(op, a));
    }

    public static NDArray binary(BinaryOp op, NDArray x, NDArray y) {
        return Calls.array(x, y, (a, b) -> Native.binary(op, a, b));
    }

    public static NDArray binary(BinaryOp op, NDArray x, Number y) {
        return withNumber(op, x, y, false);
    }

    public static NDArray binary(BinaryOp op, Number x, NDArray y) {
        return withNumber(op, y, x, true);
    }

    /** Folds the axes, or all of them if null. */
    public static NDArray reduce(ReduceOp op, NDArray x, int[] axes, boolean keepDims) {
        return Calls.array(x, a -> Native.reduce(op, a, axes, keepDims));
    }

    /** Folds along an axis, keeping each running result. */
    public static NDArray scan(
            ReduceOp op, NDArray x, int axis, boolean reverse, boolean inclusive) {
        return Calls.array(x, a -> Native.scan(op, a, axis, reverse, inclusive, null));
    }

    private static NDArray withNumber(BinaryOp op, NDArray x, Number n, boolean reversed) {
        return Calls.array(
                x,
                a ->
                        Native.binaryWithNumber(
                                op, a, Numbers.isDouble(n), Numbers.bits(n), reversed));
    }

    static NDArray inPlace(UnaryOp op, NDArray target) {
        return Calls.update(h -> Native.unaryInPlace(op, h[0]), target);
    }

    static NDArray inPlace(BinaryOp op, NDArray target, NDArray other, boolean reversed) {
        return Calls.update(
                h -> Native.binaryInPlace(op, h[0], h[1], false, 0, reversed),
                target,
                Calls.required(other));
    }

    static NDArray inPlace(BinaryOp op, NDArray target, Number n, boolean reversed) {
        return Calls.update(
                h ->
                        Native.binaryInPlace(
                                op, h[0], 0, Numbers.isDouble(n), Numbers.bits(n), reversed),
                target);
    }
}
