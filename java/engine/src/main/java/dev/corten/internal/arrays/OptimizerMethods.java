package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;

import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Native;

import java.util.Arrays;
import java.util.function.Consumer;

/**
 * The optimizer hooks of {@link NDArrayEx}. The inputs are the weight, its gradient and the
 * optimizer's state.
 */
interface OptimizerMethods extends NDArrayEx {

    @Override
    default void adadeltaUpdate(
            NDList inputs,
            NDList weights,
            float decay,
            float rescale,
            float clip,
            float rho,
            float epsilon) {
        step(inputs, weights, h -> Native.adadeltaUpdate(h, decay, rescale, clip, rho, epsilon));
    }

    @Override
    default void adagradUpdate(
            NDList inputs,
            NDList weights,
            float rate,
            float decay,
            float rescale,
            float clip,
            float epsilon) {
        step(inputs, weights, h -> Native.adagradUpdate(h, rate, decay, rescale, clip, epsilon));
    }

    @Override
    default void adamUpdate(
            NDList inputs,
            NDList weights,
            float rate,
            float correctedRate,
            float decay,
            float rescale,
            float clip,
            float beta1,
            float beta2,
            float epsilon,
            boolean lazy,
            boolean adamw) {
        step(
                inputs,
                weights,
                h ->
                        Native.adamUpdate(
                                h,
                                rate,
                                correctedRate,
                                decay,
                                rescale,
                                clip,
                                beta1,
                                beta2,
                                epsilon,
                                lazy,
                                adamw));
    }

    @Override
    default void nagUpdate(
            NDList inputs,
            NDList weights,
            float rate,
            float decay,
            float rescale,
            float clip,
            float momentum) {
        step(
                inputs,
                weights,
                h -> Native.nagUpdate(h, rate, decay, rescale, clip, momentum, inputs.size() > 2));
    }

    @Override
    default void rmspropUpdate(
            NDList inputs,
            NDList weights,
            float rate,
            float decay,
            float rescale,
            float clip,
            float rho,
            float momentum,
            float epsilon,
            boolean centered) {
        step(
                inputs,
                weights,
                h ->
                        Native.rmspropUpdate(
                                h, rate, decay, rescale, clip, rho, momentum, epsilon, centered));
    }

    @Override
    default void sgdUpdate(
            NDList inputs,
            NDList weights,
            float rate,
            float decay,
            float rescale,
            float clip,
            float momentum,
            boolean lazy) {
        step(inputs, weights, h -> Native.sgdUpdate(h, rate, decay, rescale, clip, momentum, lazy));
    }

    private static void step(NDList inputs, NDList weights, Consumer<long[]> update) {
        if (inputs.isEmpty() || weights.size() != 1 || weights.head() != inputs.head()) {
            throw new IllegalArgumentException(
                    "optimizer: the one weight to update must also be the first input");
        }
        if (!inputs.stream().skip(2).allMatch(CortenNDArray.class::isInstance)) {
            throw new IllegalArgumentException(
                    "optimizer: its state must be numeric Corten arrays");
        }
        NDArray[] arrays = inputs.toArray(NDArray[]::new);
        try {
            Calls.update(h -> update.accept(withFloat32Copy(arrays[0], h)), arrays);
        } finally {
            // A step gives the state the dtype that it computes in.
            for (int state = 2; state < arrays.length; state++) {
                ((CortenNDArray) arrays[state]).forgetType();
            }
        }
    }

    /** The copy of a 16-bit weight comes after the gradient. */
    private static long[] withFloat32Copy(NDArray weight, long[] handles) {
        if (handles.length < 2 || !DataTypes.isNarrowFloat(weight.getDataType())) {
            return handles;
        }
        long[] all = Arrays.copyOf(handles, handles.length + 1);
        System.arraycopy(handles, 2, all, 3, handles.length - 2);
        all[2] = ((CortenNDArray) weight).float32Handle();
        return all;
    }
}
