package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;

import dev.corten.internal.bridge.Codes.UnaryOp;
import dev.corten.internal.bridge.Native;

/** The activations and layers of {@link NDArrayEx}. */
interface LayerMethods extends NDArrayEx {

    @Override
    default NDArray relu() {
        return Apply.unary(UnaryOp.RELU, getArray());
    }

    @Override
    default NDArray sigmoid() {
        return Apply.unary(UnaryOp.SIGMOID, getArray());
    }

    @Override
    default NDArray tanh() {
        return Apply.unary(UnaryOp.TANH, getArray());
    }

    @Override
    default NDArray gelu() {
        return Apply.unary(UnaryOp.GELU, getArray());
    }

    @Override
    default NDList linear(NDArray input, NDArray weight, NDArray bias) {
        return new NDList(
                Calls.array(h -> Native.linear(h[0], h[1], h[2], null, 0), input, weight, bias));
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

    @Override
    default NDArray softPlus() {
        return Apply.unary(UnaryOp.SOFTPLUS, getArray());
    }

    @Override
    default NDArray softSign() {
        return Calls.array(getArray(), Native::softSign);
    }

    @Override
    default NDArray leakyRelu(float slope) {
        return Calls.array(getArray(), x -> Native.leakyRelu(x, slope));
    }

    @Override
    default NDArray elu(float alpha) {
        return Calls.array(getArray(), x -> Native.elu(x, alpha));
    }

    @Override
    default NDArray selu() {
        return Calls.array(getArray(), Native::selu);
    }

    @Override
    default NDArray swish(float beta) {
        return Calls.array(getArray(), x -> Native.swish(x, beta));
    }

    @Override
    default NDArray mish() {
        return Calls.array(getArray(), Native::mish);
    }

    @Override
    default NDList prelu(NDArray input, NDArray slopes) {
        return new NDList(Calls.array(input, slopes, Native::prelu));
    }

    @Override
    default NDList dropout(NDArray input, float rate, boolean training) {
        return new NDList(Calls.array(input, x -> Native.dropout(x, training ? rate : 0)));
    }

    @Override
    default NDList batchNorm(
            NDArray input,
            NDArray mean,
            NDArray variance,
            NDArray gamma,
            NDArray beta,
            int axis,
            float momentum,
            float epsilon,
            boolean training) {
        return new NDList(
                Calls.array(
                        h ->
                                Native.batchNorm(
                                        h[0], h[1], h[2], h[3], h[4], axis, momentum, epsilon,
                                        training),
                        input,
                        mean,
                        variance,
                        gamma,
                        beta));
    }
}
