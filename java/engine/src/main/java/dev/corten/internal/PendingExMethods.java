package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.recurrent.RNN;

import java.util.List;

/** The methods of {@link NDArrayEx} that Corten does not have yet. */
interface PendingExMethods extends NDArrayEx {

    @Override
    default NDArray softPlus() {
        throw missing("softPlus");
    }

    @Override
    default NDArray softSign() {
        throw missing("softSign");
    }

    @Override
    default NDArray leakyRelu(float alpha) {
        throw missing("leakyRelu");
    }

    @Override
    default NDArray elu(float alpha) {
        throw missing("elu");
    }

    @Override
    default NDArray selu() {
        throw missing("selu");
    }

    @Override
    default NDArray maxPool(Shape kernelShape, Shape stride, Shape padding, boolean ceilMode) {
        throw missing("maxPool");
    }

    @Override
    default NDArray globalMaxPool() {
        throw missing("globalMaxPool");
    }

    @Override
    default NDArray avgPool(
            Shape kernelShape,
            Shape stride,
            Shape padding,
            boolean ceilMode,
            boolean countIncludePad) {
        throw missing("avgPool");
    }

    @Override
    default NDArray globalAvgPool() {
        throw missing("globalAvgPool");
    }

    @Override
    default NDArray lpPool(
            float normType, Shape kernelShape, Shape stride, Shape padding, boolean ceilMode) {
        throw missing("lpPool");
    }

    @Override
    default NDArray globalLpPool(float normType) {
        throw missing("globalLpPool");
    }

    @Override
    default void adadeltaUpdate(
            NDList inputs,
            NDList weights,
            float weightDecay,
            float rescaleGrad,
            float clipGrad,
            float rho,
            float epsilon) {
        throw missing("adadeltaUpdate");
    }

    @Override
    default void adagradUpdate(
            NDList inputs,
            NDList weights,
            float learningRate,
            float weightDecay,
            float rescaleGrad,
            float clipGrad,
            float epsilon) {
        throw missing("adagradUpdate");
    }

    @Override
    default void adamUpdate(
            NDList inputs,
            NDList weights,
            float learningRate,
            float learningRateBiasCorrection,
            float weightDecay,
            float rescaleGrad,
            float clipGrad,
            float beta1,
            float beta2,
            float epsilon,
            boolean lazyUpdate,
            boolean adamw) {
        throw missing("adamUpdate");
    }

    @Override
    default void nagUpdate(
            NDList inputs,
            NDList weights,
            float learningRate,
            float weightDecay,
            float rescaleGrad,
            float clipGrad,
            float momentum) {
        throw missing("nagUpdate");
    }

    @Override
    default void rmspropUpdate(
            NDList inputs,
            NDList weights,
            float learningRate,
            float weightDecay,
            float rescaleGrad,
            float clipGrad,
            float rho,
            float momentum,
            float epsilon,
            boolean centered) {
        throw missing("rmspropUpdate");
    }

    @Override
    default void sgdUpdate(
            NDList inputs,
            NDList weights,
            float learningRate,
            float weightDecay,
            float rescaleGrad,
            float clipGrad,
            float momentum,
            boolean lazyUpdate) {
        throw missing("sgdUpdate");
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
        throw missing("convolution");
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
        throw missing("deconvolution");
    }

    @Override
    default NDList prelu(NDArray input, NDArray alpha) {
        throw missing("prelu");
    }

    @Override
    default NDList dropout(NDArray input, float rate, boolean training) {
        throw missing("dropout");
    }

    @Override
    default NDList batchNorm(
            NDArray input,
            NDArray runningMean,
            NDArray runningVar,
            NDArray gamma,
            NDArray beta,
            int axis,
            float momentum,
            float eps,
            boolean training) {
        throw missing("batchNorm");
    }

    @Override
    default NDList rnn(
            NDArray input,
            NDArray state,
            NDList params,
            boolean hasBiases,
            int numLayers,
            RNN.Activation activation,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        throw missing("rnn");
    }

    @Override
    default NDList gru(
            NDArray input,
            NDArray state,
            NDList params,
            boolean hasBiases,
            int numLayers,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        throw missing("gru");
    }

    @Override
    default NDList lstm(
            NDArray input,
            NDList states,
            NDList params,
            boolean hasBiases,
            int numLayers,
            double dropRate,
            boolean training,
            boolean bidirectional,
            boolean batchFirst) {
        throw missing("lstm");
    }

    @Override
    default NDArray interpolation(long[] size, int mode, boolean alignCorners) {
        throw missing("interpolation");
    }

    @Override
    default NDArray resize(int width, int height, int interpolation) {
        throw missing("resize");
    }

    @Override
    default NDArray randomFlipLeftRight() {
        throw missing("randomFlipLeftRight");
    }

    @Override
    default NDArray randomFlipTopBottom() {
        throw missing("randomFlipTopBottom");
    }

    @Override
    default NDArray randomBrightness(float brightness) {
        throw missing("randomBrightness");
    }

    @Override
    default NDArray randomHue(float hue) {
        throw missing("randomHue");
    }

    @Override
    default NDArray randomColorJitter(
            float brightness, float contrast, float saturation, float hue) {
        throw missing("randomColorJitter");
    }

    @Override
    default NDList multiBoxTarget(
            NDList inputs,
            float iouThreshold,
            float ignoreLabel,
            float negativeMiningRatio,
            float negativeMiningThreshold,
            int minNegativeSamples) {
        throw missing("multiBoxTarget");
    }

    @Override
    default NDList multiBoxPrior(
            List<Float> sizes,
            List<Float> ratios,
            List<Float> steps,
            List<Float> offsets,
            boolean clip) {
        throw missing("multiBoxPrior");
    }

    @Override
    default NDList multiBoxDetection(
            NDList inputs,
            boolean clip,
            float threshold,
            int backgroundId,
            float nmsThreshold,
            boolean forceSuppress,
            int nmsTopK) {
        throw missing("multiBoxDetection");
    }

    private static RuntimeException missing(String name) {
        return new UnsupportedOperationException("Corten does not have " + name + " yet");
    }
}
