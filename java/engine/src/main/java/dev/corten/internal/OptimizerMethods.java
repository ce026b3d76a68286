package dev.corten.internal;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;

/**
 * The optimizer hooks of {@link NDArrayEx}. They update from gradients, which Corten does not
 * compute.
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
        throw noTraining();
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
        throw noTraining();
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
        throw noTraining();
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
        throw noTraining();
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
        throw noTraining();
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
        throw noTraining();
    }

    private static RuntimeException noTraining() {
        return new UnsupportedOperationException("this release of Corten does not train");
    }
}
