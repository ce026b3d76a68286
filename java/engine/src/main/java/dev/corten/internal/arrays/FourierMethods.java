package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;

import dev.corten.internal.bridge.Native;

/** The Fourier transforms and complex numbers of {@link NDArray}. */
interface FourierMethods extends NDArray {
    @Override
    default NDArray fft(long length, long axis) {
        return Calls.array(this, x -> Native.fft(x, length, axis, false));
    }

    @Override
    default NDArray ifft(long length, long axis) {
        return Calls.array(this, x -> Native.fft(x, length, axis, true));
    }

    @Override
    default NDArray rfft(long length, long axis) {
        return Calls.array(this, x -> Native.rfft(x, length, axis));
    }

    @Override
    default NDArray irfft(long length, long axis) {
        return Calls.array(this, x -> Native.irfft(x, length, axis));
    }

    @Override
    default NDArray fft2(long[] sizes, long[] axes) {
        return Calls.array(this, x -> Native.fftOver(x, sizes, axes, false));
    }

    @Override
    default NDArray ifft2(long[] sizes, long[] axes) {
        return Calls.array(this, x -> Native.fftOver(x, sizes, axes, true));
    }

    @Override
    default NDArray stft(
            long length,
            long hop,
            boolean center,
            NDArray window,
            boolean normalize,
            boolean returnComplex) {
        return Calls.array(
                h -> Native.stft(h[0], h[1], length, hop, center, normalize, returnComplex),
                this,
                window);
    }

    @Override
    default NDArray complex() {
        return Calls.array(this, Native::asComplex);
    }

    @Override
    default NDArray real() {
        return Calls.array(this, Native::asReal);
    }
}
