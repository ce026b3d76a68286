package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.bridge.Codes.PoolKind;
import dev.corten.internal.bridge.Native;

/** The convolutions and pools of {@link NDArrayEx}. */
interface ConvolutionMethods extends NDArrayEx {

    @Override
    default NDList convolution(
            NDArray input,
            NDArray weight,
            NDArray bias,
            Shape stride,
            Shape padding,
            Shape dilation,
            int groups) {
        long[] widths = padding.getShape();
        long[] undilated = {1};
        return new NDList(
                Calls.array(
                        h ->
                                Native.convolve(
                                        h[0],
                                        h[1],
                                        h[2],
                                        stride.getShape(),
                                        widths,
                                        widths,
                                        dilation.getShape(),
                                        undilated,
                                        groups,
                                        false),
                        input,
                        weight,
                        bias));
    }

    @Override
    default NDList deconvolution(
            NDArray input,
            NDArray weight,
            NDArray bias,
            Shape stride,
            Shape padding,
            Shape outPadding,
            Shape dilation,
            int groups) {
        return new NDList(
                Calls.array(
                        h ->
                                Native.deconvolve(
                                        h[0],
                                        h[1],
                                        h[2],
                                        stride.getShape(),
                                        padding.getShape(),
                                        outPadding.getShape(),
                                        dilation.getShape(),
                                        groups),
                        input,
                        weight,
                        bias));
    }

    @Override
    default NDArray maxPool(Shape kernel, Shape stride, Shape padding, boolean ceilMode) {
        return pool(PoolKind.MAX, 0, kernel, stride, padding, ceilMode);
    }

    @Override
    default NDArray avgPool(
            Shape kernel, Shape stride, Shape padding, boolean ceilMode, boolean countIncludePad) {
        return pool(
                countIncludePad ? PoolKind.AVERAGE_WITH_PADDING : PoolKind.AVERAGE,
                0,
                kernel,
                stride,
                padding,
                ceilMode);
    }

    @Override
    default NDArray lpPool(float p, Shape kernel, Shape stride, Shape padding, boolean ceilMode) {
        return pool(PoolKind.NORM, p, kernel, stride, padding, ceilMode);
    }

    @Override
    default NDArray globalMaxPool() {
        return globalPool(PoolKind.MAX, 0);
    }

    @Override
    default NDArray globalAvgPool() {
        return globalPool(PoolKind.AVERAGE, 0);
    }

    @Override
    default NDArray globalLpPool(float p) {
        return globalPool(PoolKind.NORM, p);
    }

    private NDArray pool(
            PoolKind kind, double p, Shape kernel, Shape stride, Shape padding, boolean ceilMode) {
        return Calls.array(
                getArray(),
                x ->
                        Native.pool(
                                x,
                                kind,
                                p,
                                kernel.getShape(),
                                stride.getShape(),
                                padding.getShape(),
                                ceilMode));
    }

    private NDArray globalPool(PoolKind kind, double p) {
        return Calls.array(getArray(), x -> Native.globalPool(x, kind, p));
    }
}
