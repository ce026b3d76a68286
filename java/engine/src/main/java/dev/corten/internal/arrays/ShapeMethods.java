package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.norm.GhostBatchNorm;

import dev.corten.internal.bridge.Codes.PadKind;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Numbers;

import java.util.Arrays;
import java.util.function.Predicate;

/** The operations of {@link NDArray} that rearrange, cut and repeat elements. */
interface ShapeMethods extends NDArray {

    @Override
    default NDArray reshape(long... shape) {
        return Calls.moved(this, x -> Native.reshape(x, shape));
    }

    @Override
    default NDArray reshape(Shape shape) {
        return reshape(shape.getShape());
    }

    @Override
    default NDArray flatten() {
        return flatten(0, -1);
    }

    @Override
    default NDArray flatten(int first, int last) {
        return Calls.moved(this, x -> Native.flatten(x, first, last));
    }

    @Override
    default NDArray expandDims(int axis) {
        return Calls.moved(this, x -> Native.expandDims(x, new int[] {axis}));
    }

    @Override
    default NDArray squeeze() {
        return squeeze(null);
    }

    /**
     * DJL's GhostBatchNorm squeezes the axis of its stacked ghost batches, and relies on the
     * PyTorch engine to do nothing if there are several. Other callers get the documented
     * exception.
     */
    @Override
    default NDArray squeeze(int axis) {
        try {
            return squeeze(new int[] {axis});
        } catch (IllegalArgumentException e) {
            String block = GhostBatchNorm.class.getName();
            Predicate<StackWalker.StackFrame> isBlock = frame -> frame.getClassName().equals(block);
            if (StackWalker.getInstance().walk(frames -> frames.limit(2).anyMatch(isBlock))) {
                return reshape(getShape());
            }
            throw e;
        }
    }

    @Override
    default NDArray squeeze(int[] axes) {
        return Calls.moved(this, x -> Native.squeeze(x, axes));
    }

    @Override
    default NDArray transpose() {
        return transpose((int[]) null);
    }

    @Override
    default NDArray transpose(int... axes) {
        return Calls.moved(this, x -> Native.transpose(x, axes));
    }

    @Override
    default NDArray swapAxes(int first, int second) {
        return Calls.moved(this, x -> Native.swapAxes(x, first, second));
    }

    @Override
    default NDArray broadcast(long... shape) {
        return Calls.moved(this, x -> Native.broadcast(x, shape));
    }

    @Override
    default NDArray broadcast(Shape shape) {
        return broadcast(shape.getShape());
    }

    @Override
    default NDArray flip(int... axes) {
        return Calls.moved(this, x -> Native.flip(x, axes));
    }

    @Override
    default NDList split(long sections, int axis) {
        return Calls.movedList(getManager(), h -> Native.split(h[0], sections, axis), this);
    }

    /** A leading 0 makes no empty first piece, as in DJL's other engines. */
    @Override
    default NDList split(long[] indices, int axis) {
        long[] cuts =
                indices.length > 0 && indices[0] == 0
                        ? Arrays.copyOfRange(indices, 1, indices.length)
                        : indices;
        return Calls.movedList(getManager(), h -> Native.splitAt(h[0], cuts, axis), this);
    }

    @Override
    default NDArray diagonal() {
        return diagonal(0);
    }

    @Override
    default NDArray diagonal(int offset) {
        return diagonal(offset, 0, 1);
    }

    @Override
    default NDArray diagonal(int offset, int first, int second) {
        return Calls.moved(this, x -> Native.diagonal(x, offset, first, second));
    }

    @Override
    default NDArray rotate90(int times, int[] axes) {
        return Calls.moved(this, x -> Native.rotate90(x, times, axes));
    }

    @Override
    default NDArray pad(Shape padding, double value) {
        return Calls.array(
                this,
                x ->
                        Native.pad(
                                x,
                                padding.getShape(),
                                true,
                                PadKind.CONSTANT,
                                true,
                                Numbers.bits(value)));
    }

    @Override
    default NDArray tile(long times) {
        return Calls.moved(this, x -> Native.repeatAlong(x, true, times, false, 0));
    }

    @Override
    default NDArray tile(int axis, long times) {
        return Calls.moved(this, x -> Native.repeatAlong(x, true, times, true, axis));
    }

    @Override
    default NDArray tile(long[] times) {
        return Calls.moved(this, x -> Native.repeatByCounts(x, true, times));
    }

    @Override
    default NDArray tile(Shape shape) {
        return Calls.moved(this, x -> Native.repeatToShape(x, true, shape.getShape()));
    }

    @Override
    default NDArray repeat(long times) {
        return Calls.moved(this, x -> Native.repeatAlong(x, false, times, false, 0));
    }

    @Override
    default NDArray repeat(int axis, long times) {
        return Calls.moved(this, x -> Native.repeatAlong(x, false, times, true, axis));
    }

    @Override
    default NDArray repeat(long[] times) {
        return Calls.moved(this, x -> Native.repeatByCounts(x, false, times));
    }

    @Override
    default NDArray repeat(Shape shape) {
        return Calls.moved(this, x -> Native.repeatToShape(x, false, shape.getShape()));
    }

    /**
     * Part of {@link NDArray} in later releases of DJL than this is compiled against. No axes mean
     * the flattened array.
     */
    default NDArray roll(long[] shifts, int[] axes) {
        int[] given = axes == null || axes.length == 0 ? null : axes;
        return Calls.moved(this, x -> Native.roll(x, shifts, given));
    }
}
