package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.ndarray.types.Shape;

import dev.corten.ConvolutionOptions;
import dev.corten.Ops;

/** The convolutions and pools of {@link NDArrayEx}. */
interface ConvolutionMethods extends NDArrayEx {

    /** In the order of the native library's codes. */
    enum Pool {
        MAX,
        AVERAGE,
        AVERAGE_WITH_PADDING,
        NORM
    }

    @Override
    default NDList convolution(
            NDArray input,
            NDArray weight,
            NDArray bias,
            Shape stride,
            Shape padding,
            Shape dilation,
            int groups) {
        ConvolutionOptions options =
                ConvolutionOptions.DEFAULT
                        .withStride(stride.getShape())
                        .withPadding(padding.getShape())
                        .withKernelDilation(dilation.getShape())
                        .withGroups(groups);
        return new NDList(Ops.convGeneral(input, weight, bias, options));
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
        return pool(Pool.MAX, 0, kernel, stride, padding, ceilMode);
    }

    @Override
    default NDArray avgPool(
            Shape kernel, Shape stride, Shape padding, boolean ceilMode, boolean countIncludePad) {
        return pool(
                countIncludePad ? Pool.AVERAGE_WITH_PADDING : Pool.AVERAGE,
                0,
                kernel,
                stride,
                padding,
                ceilMode);
    }

    @Override
    default NDArray lpPool(float p, Shape kernel, Shape stride, Shape padding, boolean ceilMode) {
        return pool(Pool.NORM, p, kernel, stride, padding, ceilMode);
    }

    @Override
    default NDArray globalMaxPool() {
        return globalPool(Pool.MAX, 0);
    }

    @Override
    default NDArray globalAvgPool() {
        return globalPool(Pool.AVERAGE, 0);
    }

    @Override
    default NDArray globalLpPool(float p) {
        return globalPool(Pool.NORM, p);
    }

    private NDArray pool(
            Pool kind, double p, Shape kernel, Shape stride, Shape padding, boolean ceilMode) {
        return Calls.array(
                getArray(),
                x ->
                        Native.pool(
                                x,
                                kind.ordinal(),
                                p,
                                kernel.getShape(),
                                stride.getShape(),
                                padding.getShape(),
                                ceilMode));
    }

    private NDArray globalPool(Pool kind, double p) {
        return Calls.array(getArray(), x -> Native.globalPool(x, kind.ordinal(), p));
    }
}
