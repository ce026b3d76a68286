package dev.corten.internal;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.OwningManager;

import java.util.function.Supplier;

/** The random arrays of a manager. */
abstract class SamplingManager extends OwningManager {

    private static final Shape ONE_DRAW = new Shape();

    SamplingManager(NDManager parent, Device device) {
        super(parent, device);
    }

    final NDArray adopt(Supplier<Long> create) {
        return Calls.created(this, h -> create.get());
    }

    @Override
    public NDArray randomInteger(long low, long high, Shape shape, DataType type) {
        return adopt(
                () -> Native.randomInteger(low, high, shape.getShape(), DataTypes.toNative(type)));
    }

    @Override
    public NDArray randomPermutation(long length) {
        return adopt(() -> Native.randomPermutation(length));
    }

    @Override
    public NDArray randomUniform(float low, float high, Shape shape, DataType type) {
        return adopt(
                () -> Native.randomUniform(low, high, shape.getShape(), DataTypes.toNative(type)));
    }

    @Override
    public NDArray randomNormal(float mean, float scale, Shape shape, DataType type) {
        return adopt(
                () -> Native.randomNormal(mean, scale, shape.getShape(), DataTypes.toNative(type)));
    }

    @Override
    public NDArray truncatedNormal(float mean, float scale, Shape shape, DataType type) {
        return adopt(
                () ->
                        Native.truncatedNormal(
                                mean, scale, shape.getShape(), DataTypes.toNative(type)));
    }

    @Override
    public NDArray randomMultinomial(int trials, NDArray chances) {
        return randomMultinomial(trials, chances, ONE_DRAW);
    }

    @Override
    public NDArray randomMultinomial(int trials, NDArray chances, Shape shape) {
        return Calls.array(
                this, h -> Native.randomMultinomial(trials, h[0], shape.getShape()), chances);
    }

    @Override
    public NDArray sampleNormal(NDArray mean, NDArray scale) {
        return sampleNormal(mean, scale, ONE_DRAW);
    }

    @Override
    public NDArray sampleNormal(NDArray mean, NDArray scale, Shape shape) {
        return Calls.array(
                this, h -> Native.sampleNormal(h[0], h[1], shape.getShape()), mean, scale);
    }

    @Override
    public NDArray samplePoisson(NDArray mean) {
        return samplePoisson(mean, ONE_DRAW);
    }

    @Override
    public NDArray samplePoisson(NDArray mean, Shape shape) {
        return Calls.array(this, h -> Native.samplePoisson(h[0], shape.getShape()), mean);
    }

    @Override
    public NDArray sampleGamma(NDArray alpha, NDArray scale) {
        return sampleGamma(alpha, scale, ONE_DRAW);
    }

    @Override
    public NDArray sampleGamma(NDArray alpha, NDArray scale, Shape shape) {
        return Calls.array(
                this, h -> Native.sampleGamma(h[0], h[1], shape.getShape()), alpha, scale);
    }
}
