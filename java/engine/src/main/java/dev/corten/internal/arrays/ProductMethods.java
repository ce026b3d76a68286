package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;

import dev.corten.internal.bridge.Native;

/** The products of {@link NDArray}. */
interface ProductMethods extends NDArray {

    @Override
    default NDArray matMul(NDArray other) {
        return Calls.array(this, other, Native::matmul);
    }

    @Override
    default NDArray batchMatMul(NDArray other) {
        return matMul(other);
    }

    @Override
    default NDArray batchDot(NDArray other) {
        return matMul(other);
    }

    @Override
    default NDArray dot(NDArray other) {
        return Calls.array(this, other, Native::dot);
    }

    @Override
    default NDArray inverse() {
        return Calls.array(this, Native::inverse);
    }
}
