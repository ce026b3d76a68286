package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;

import dev.corten.Ops;

/** The activations and layers of {@link NDArrayEx}. */
interface LayerMethods extends NDArrayEx {

    @Override
    default NDArray relu() {
        return Op.RELU.of(getArray());
    }

    @Override
    default NDArray sigmoid() {
        return Op.SIGMOID.of(getArray());
    }

    @Override
    default NDArray tanh() {
        return Op.TANH.of(getArray());
    }

    @Override
    default NDArray gelu() {
        return Op.GELU.of(getArray());
    }

    @Override
    default NDList linear(NDArray input, NDArray weight, NDArray bias) {
        return new NDList(Ops.linear(input, weight, bias));
    }

    @Override
    default NDList layerNorm(
            NDArray input, Shape trailing, NDArray gamma, NDArray beta, float epsilon) {
        return new NDList(
                Calls.array(
                        h -> Native.layerNorm(h[0], trailing.getShape(), h[1], h[2], epsilon),
                        input,
                        gamma,
                        beta));
    }

    /** The format only concerns how another engine stores the gradient. */
    @Override
    default NDList embedding(NDArray indices, NDArray weight, SparseFormat format) {
        return new NDList(Calls.array(indices, weight, (i, w) -> Native.take(w, i, true, 0)));
    }
}
