package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;

/** The methods of {@link NDArray} that Corten does not have yet. */
interface PendingMethods extends NDArray {

    @Override
    default NDArray gather(NDArray index, int axis) {
        throw missing("gather");
    }

    @Override
    default NDArray gatherNd(NDArray index) {
        throw missing("gatherNd");
    }

    @Override
    default NDArray put(NDArray index, NDArray value) {
        throw missing("put");
    }

    @Override
    default NDArray scatter(NDArray index, NDArray value, int axis) {
        throw missing("scatter");
    }

    @Override
    default NDArray booleanMask(NDArray index, int axis) {
        throw missing("booleanMask");
    }

    @Override
    default NDArray sequenceMask(NDArray sequenceLength, float value) {
        throw missing("sequenceMask");
    }

    @Override
    default NDArray sequenceMask(NDArray sequenceLength) {
        throw missing("sequenceMask");
    }

    @Override
    default boolean contentEquals(Number number) {
        throw missing("contentEquals");
    }

    @Override
    default NDArray cumProd(int axis) {
        throw missing("cumProd");
    }

    @Override
    default NDArray cumProd(int axis, DataType dataType) {
        throw missing("cumProd");
    }

    @Override
    default NDArray rotate90(int times, int[] axes) {
        throw missing("rotate90");
    }

    @Override
    default NDArray trace(int offset, int axis1, int axis2) {
        throw missing("trace");
    }

    @Override
    default NDArray fft(long length, long axis) {
        throw missing("fft");
    }

    @Override
    default NDArray ifft(long length, long axis) {
        throw missing("ifft");
    }

    @Override
    default NDArray rfft(long length, long axis) {
        throw missing("rfft");
    }

    @Override
    default NDArray irfft(long length, long axis) {
        throw missing("irfft");
    }

    @Override
    default NDArray stft(
            long nFft,
            long hopLength,
            boolean center,
            NDArray window,
            boolean normalize,
            boolean returnComplex) {
        throw missing("stft");
    }

    @Override
    default NDArray fft2(long[] sizes, long[] axes) {
        throw missing("fft2");
    }

    @Override
    default NDArray ifft2(long[] sizes, long[] axes) {
        throw missing("ifft2");
    }

    @Override
    default NDArray pad(Shape padding, double value) {
        throw missing("pad");
    }

    @Override
    default NDList unique(
            Integer dim, boolean sorted, boolean returnInverse, boolean returnCounts) {
        throw missing("unique");
    }

    @Override
    default NDArray argSort(int axis, boolean ascending) {
        throw missing("argSort");
    }

    @Override
    default NDArray sort() {
        throw missing("sort");
    }

    @Override
    default NDArray sort(int axis) {
        throw missing("sort");
    }

    @Override
    default NDArray cumSum() {
        throw missing("cumSum");
    }

    @Override
    default NDArray cumSum(int axis) {
        throw missing("cumSum");
    }

    @Override
    default NDArray diagonal() {
        throw missing("diagonal");
    }

    @Override
    default NDArray diagonal(int offset) {
        throw missing("diagonal");
    }

    @Override
    default NDArray diagonal(int offset, int axis1, int axis2) {
        throw missing("diagonal");
    }

    @Override
    default NDArray inverse() {
        throw missing("inverse");
    }

    @Override
    default NDArray tile(long repeats) {
        throw missing("tile");
    }

    @Override
    default NDArray tile(int axis, long repeats) {
        throw missing("tile");
    }

    @Override
    default NDArray tile(long[] repeats) {
        throw missing("tile");
    }

    @Override
    default NDArray tile(Shape desiredShape) {
        throw missing("tile");
    }

    @Override
    default NDArray repeat(long repeats) {
        throw missing("repeat");
    }

    @Override
    default NDArray repeat(int axis, long repeats) {
        throw missing("repeat");
    }

    @Override
    default NDArray repeat(long[] repeats) {
        throw missing("repeat");
    }

    @Override
    default NDArray repeat(Shape desiredShape) {
        throw missing("repeat");
    }

    @Override
    default NDArray dot(NDArray other) {
        throw missing("dot");
    }

    @Override
    default NDArray argMax() {
        throw missing("argMax");
    }

    @Override
    default NDArray argMax(int axis) {
        throw missing("argMax");
    }

    @Override
    default NDArray argMin() {
        throw missing("argMin");
    }

    @Override
    default NDArray argMin(int axis) {
        throw missing("argMin");
    }

    @Override
    default NDArray percentile(Number percentile) {
        throw missing("percentile");
    }

    @Override
    default NDArray percentile(Number percentile, int[] axes) {
        throw missing("percentile");
    }

    @Override
    default NDArray median() {
        throw missing("median");
    }

    @Override
    default NDArray median(int[] axes) {
        throw missing("median");
    }

    @Override
    default NDArray toDense() {
        throw missing("toDense");
    }

    @Override
    default NDArray toSparse(SparseFormat fmt) {
        throw missing("toSparse");
    }

    @Override
    default NDArray norm(boolean keepDims) {
        throw missing("norm");
    }

    @Override
    default NDArray norm(int ord, int[] axes, boolean keepDims) {
        throw missing("norm");
    }

    @Override
    default NDArray oneHot(int depth, float onValue, float offValue, DataType dataType) {
        throw missing("oneHot");
    }

    @Override
    default NDArray complex() {
        throw missing("complex");
    }

    @Override
    default NDArray real() {
        throw missing("real");
    }

    @Override
    default NDArray diff(int n, int dim) {
        throw missing("diff");
    }

    private static RuntimeException missing(String name) {
        return new UnsupportedOperationException("Corten does not have " + name + " yet");
    }
}
