package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDArrayIndexer;

import dev.corten.internal.bridge.Codes.BinaryOp;
import dev.corten.internal.bridge.Native;

import java.util.function.ToLongFunction;

/** The operations that DJL keeps out of {@link NDArray}. */
final class CortenNDArrayEx
        implements ConvolutionMethods,
                ImageMethods,
                LayerMethods,
                OptimizerMethods,
                RecurrentMethods {

    private final NDArray array;

    CortenNDArrayEx(NDArray array) {
        this.array = array;
    }

    @Override
    public NDArray getArray() {
        return array;
    }

    @Override
    public NDArrayIndexer getIndexer(NDManager manager) {
        return new CortenIndexer(manager);
    }

    @Override
    public NDArray rsub(Number n) {
        return Apply.binary(BinaryOp.SUB, n, array);
    }

    @Override
    public NDArray rdiv(Number n) {
        return Apply.binary(BinaryOp.DIV, n, array);
    }

    @Override
    public NDArray rmod(Number n) {
        return Apply.binary(BinaryOp.MOD, n, array);
    }

    @Override
    public NDArray rpow(Number n) {
        return Apply.binary(BinaryOp.POW, n, array);
    }

    @Override
    public NDArray rsubi(Number n) {
        return Apply.inPlace(BinaryOp.SUB, array, n, true);
    }

    @Override
    public NDArray rdivi(Number n) {
        return Apply.inPlace(BinaryOp.DIV, array, n, true);
    }

    @Override
    public NDArray rmodi(Number n) {
        return Apply.inPlace(BinaryOp.MOD, array, n, true);
    }

    @Override
    public NDArray rpowi(Number n) {
        return Apply.inPlace(BinaryOp.POW, array, n, true);
    }

    @Override
    public NDArray rsubi(NDArray other) {
        return Apply.inPlace(BinaryOp.SUB, array, other, true);
    }

    @Override
    public NDArray rdivi(NDArray other) {
        return Apply.inPlace(BinaryOp.DIV, array, other, true);
    }

    @Override
    public NDArray rmodi(NDArray other) {
        return Apply.inPlace(BinaryOp.MOD, array, other, true);
    }

    @Override
    public NDArray where(NDArray condition, NDArray other) {
        return Calls.array(h -> Native.selectRows(h[1], h[0], h[2]), array, condition, other);
    }

    @Override
    public NDArray stack(NDList others, int axis) {
        return joined(h -> Native.stack(h, axis), others);
    }

    @Override
    public NDArray concat(NDList others, int axis) {
        return joined(h -> Native.concat(h, axis), others);
    }

    private NDArray joined(ToLongFunction<long[]> call, NDList others) {
        if (array instanceof StringArray
                && !others.stream().allMatch(StringArray.class::isInstance)) {
            throw new IllegalArgumentException("strings can be joined only with strings");
        }
        return Calls.moved(array.getManager(), call, Calls.join(array, others));
    }
}
