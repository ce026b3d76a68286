package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;

import java.util.Arrays;

/** The operations of {@link NDArray} that rearrange, cut and repeat elements. */
interface ShapeMethods extends NDArray {

    @Override
    default NDArray reshape(long... shape) {
        return Calls.array(this, x -> Native.reshape(x, shape));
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
        return Calls.array(this, x -> Native.flatten(x, first, last));
    }

    @Override
    default NDArray expandDims(int axis) {
        return Calls.array(this, x -> Native.expandDims(x, new int[] {axis}));
    }

    @Override
    default NDArray squeeze() {
        return squeeze(null);
    }

    @Override
    default NDArray squeeze(int[] axes) {
        return Calls.array(this, x -> Native.squeeze(x, axes));
    }

    @Override
    default NDArray transpose() {
        return transpose((int[]) null);
    }

    @Override
    default NDArray transpose(int... axes) {
        return Calls.array(this, x -> Native.transpose(x, axes));
    }

    @Override
    default NDArray swapAxes(int first, int second) {
        return Calls.array(this, x -> Native.swapAxes(x, first, second));
    }

    @Override
    default NDArray broadcast(long... shape) {
        return Calls.array(this, x -> Native.broadcast(x, shape));
    }

    @Override
    default NDArray broadcast(Shape shape) {
        return broadcast(shape.getShape());
    }

    @Override
    default NDArray flip(int... axes) {
        return Calls.array(this, x -> Native.flip(x, axes));
    }

    @Override
    default NDList split(long sections, int axis) {
        return Calls.list(h -> Native.split(h[0], sections, axis), this);
    }

    /** A leading 0 makes no empty first piece, as in DJL's other engines. */
    @Override
    default NDList split(long[] indices, int axis) {
        long[] cuts =
                indices.length > 0 && indices[0] == 0
                        ? Arrays.copyOfRange(indices, 1, indices.length)
                        : indices;
        return Calls.list(h -> Native.splitAt(h[0], cuts, axis), this);
    }
}
