package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.internal.NDArrayEx;

import dev.corten.internal.bridge.Native;

import java.nio.FloatBuffer;
import java.util.List;

/** The image and multibox operations of {@link NDArrayEx}. */
interface ImageMethods extends NDArrayEx {
    @Override
    default NDArray toTensor() {
        return Calls.array(getArray(), Native::imageToTensor);
    }

    @Override
    default NDArray resize(int width, int height, int mode) {
        return Calls.array(getArray(), x -> Native.resize(x, height, width, mode));
    }

    @Override
    default NDArray interpolation(long[] size, int mode, boolean alignCorners) {
        return Calls.array(getArray(), x -> Native.interpolate(x, size, mode, alignCorners));
    }

    @Override
    default NDArray randomFlipLeftRight() {
        return Calls.array(getArray(), x -> Native.randomFlip(x, -2));
    }

    @Override
    default NDArray randomFlipTopBottom() {
        return Calls.array(getArray(), x -> Native.randomFlip(x, -3));
    }

    @Override
    default NDArray randomBrightness(float brightness) {
        return randomColorJitter(brightness, 0, 0, 0);
    }

    @Override
    default NDArray randomHue(float hue) {
        return randomColorJitter(0, 0, 0, hue);
    }

    @Override
    default NDArray randomColorJitter(
            float brightness, float contrast, float saturation, float hue) {
        return Calls.array(
                getArray(),
                x -> Native.randomColorJitter(x, brightness, contrast, saturation, hue));
    }

    @Override
    default NDList multiBoxPrior(
            List<Float> sizes,
            List<Float> ratios,
            List<Float> steps,
            List<Float> offsets,
            boolean clip) {
        return new NDList(
                Calls.array(
                        getArray(),
                        x ->
                                Native.multiBoxPrior(
                                        x,
                                        unboxed(sizes),
                                        unboxed(ratios),
                                        unboxed(steps),
                                        unboxed(offsets),
                                        clip)));
    }

    @Override
    default NDList multiBoxTarget(
            NDList inputs,
            float overlap,
            float ignored,
            float negativeRatio,
            float negativeOverlap,
            int fewestNegatives) {
        return Calls.list(
                h ->
                        Native.multiBoxTarget(
                                h[0],
                                h[1],
                                h[2],
                                overlap,
                                ignored,
                                negativeRatio,
                                negativeOverlap,
                                fewestNegatives),
                three(inputs));
    }

    @Override
    default NDList multiBoxDetection(
            NDList inputs,
            boolean clip,
            float leastScore,
            int background,
            float overlap,
            boolean acrossClasses,
            int most) {
        return new NDList(
                Calls.array(
                        h ->
                                Native.multiBoxDetection(
                                        h[0],
                                        h[1],
                                        h[2],
                                        clip,
                                        leastScore,
                                        background,
                                        overlap,
                                        acrossClasses,
                                        most),
                        three(inputs)));
    }

    private static NDArray[] three(NDList inputs) {
        if (inputs.size() != 3) {
            throw new IllegalArgumentException(
                    "multiBox: needs three arrays, not " + inputs.size());
        }
        return inputs.toArray(NDArray[]::new);
    }

    private static float[] unboxed(List<Float> values) {
        FloatBuffer floats = FloatBuffer.allocate(values.size());
        values.forEach(floats::put);
        return floats.array();
    }
}
