package dev.corten.gpu;

import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.ConvolutionOptions;
import dev.corten.Ops;
import dev.corten.Transforms;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

import java.util.Random;
import java.util.function.Function;
import java.util.stream.LongStream;

/**
 * Each way to convolve and both gradients, on small whole numbers, whose sums are exact in any
 * order.
 */
class GpuConvolutionTest extends WithGpu {

    private NDManager tested = manager;

    private void assertAllAgree(
            DataType type, long[] images, long[] filters, ConvolutionOptions options) {
        Function<NDList, NDArray> convolve =
                x -> Ops.convGeneral(x.get(0), x.get(1), x.get(2), options);
        assertAgreeOn(
                tested,
                0,
                on -> {
                    NDList operands =
                            new NDList(
                                    small(on, type, images),
                                    small(on, type, filters),
                                    small(on, type, filters[0]));
                    NDArray result = convolve.apply(operands);
                    NDArray cotangent = small(on, type, result.getShape().getShape());
                    NDList gradients =
                            Transforms.OfList.grad(x -> convolve.apply(x).mul(cotangent).sum())
                                    .apply(operands);
                    return result.flatten()
                            .concat(gradients.get(0).flatten())
                            .concat(gradients.get(1).flatten());
                });
    }

    @ParameterizedTest
    @CsvSource({
        "1, 3, 70, 2",
        "1, 9, 5, 1",
        "2, 5, 7, 2",
        "1, 2, 3, 3",
        "1, 2, 130, 1",
        "5, 1, 1, 2",
        "3, 1, 2, 2",
        "3, 1, 2, 1"
    })
    void windowsOfAnyKind(int groups, long channels, long filters, int axes) {
        checkWindows(DataType.FLOAT32, groups, channels, filters, axes);
    }

    @ParameterizedTest
    @CsvSource({"1, 3, 70, 2", "1, 2, 130, 1"})
    void windowsWithoutQuickTensorCores(int groups, long channels, long filters, int axes) {
        assumeTrue(Shim.isPresent());
        tested = manager.newSubManager(Device.gpu(1));
        checkWindows(DataType.FLOAT32, groups, channels, filters, axes);
    }

    @ParameterizedTest
    @CsvSource({
        "FLOAT32, 2, 8, 12, 2",
        "FLOAT32, 1, 5, 6, 3",
        "FLOAT32, 1, 40, 20, 1",
        "FLOAT16, 1, 16, 24, 2",
        "FLOAT16, 2, 7, 9, 2"
    })
    void windowsOnTensorCores(DataType type, int groups, long channels, long filters, int axes) {
        checkWindows(type, groups, channels, filters, axes);
    }

    private void checkWindows(DataType type, int groups, long channels, long filters, int axes) {
        Random random = new Random(groups + channels * filters);
        // A card takes tiles only for work that fills it.
        long batch = Shim.isPresent() ? 3 : 301;
        long side = new long[] {90, 11, 7}[axes - 1];
        for (int round = 0; round < (Shim.isPresent() ? 2 : 8); round++) {
            long[] images =
                    LongStream.concat(
                                    LongStream.of(batch, groups * channels),
                                    random.longs(axes, side, side + 3))
                            .toArray();
            long[] weights =
                    LongStream.concat(
                                    LongStream.of(groups * filters, channels),
                                    random.longs(axes, 1, axes == 3 ? 4 : 6))
                            .toArray();
            assertAllAgree(
                    type,
                    images,
                    weights,
                    ConvolutionOptions.DEFAULT
                            .withGroups(groups)
                            .withStride(random.longs(axes, 1, round % 2 == 0 ? 2 : 4).toArray())
                            .withKernelDilation(random.longs(axes, 1, 3).toArray())
                            .withPadding(
                                    random.longs(axes, 0, 4).toArray(),
                                    random.longs(axes, 0, 4).toArray()));
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"FLOAT16", "FLOAT64"})
    void depthwiseFiltersOfOtherPrecisions(DataType type) {
        assertAllAgree(
                type,
                new long[] {2, 3, 9, 8},
                new long[] {3, 1, 3, 3},
                ConvolutionOptions.DEFAULT.withGroups(3).withPadding(1, 1));
    }

    @ParameterizedTest
    @CsvSource({"1, 8, 3", "1, 72, 1", "2, 1, 9"})
    void aBiasBringsSumsBackIntoRange(int groups, long channels, long size) {
        DataType half = DataType.FLOAT16;
        NDArray images = manager.full(new Shape(1, groups * channels, size, size), 32, half);
        NDArray filters = manager.full(new Shape(groups, channels, size, size), 32, half);
        NDArray bias = manager.full(new Shape(groups), -40_960, half);
        NDArray result =
                Ops.convGeneral(
                        images, filters, bias, ConvolutionOptions.DEFAULT.withGroups(groups));
        assertValues(result.max(), 1024 * channels * size * size - 40_960);
    }

    @Test
    void pointwiseFilters() {
        for (long[] images : new long[][] {{3, 5, 13, 11}, {1, 5, 2, 3}, {3, 5, 2, 3}}) {
            assertAllAgree(
                    DataType.FLOAT32, images, new long[] {7, 5, 1, 1}, ConvolutionOptions.DEFAULT);
        }
    }

    @ParameterizedTest
    @CsvSource({"1, 1", "1, 3", "4, 3"})
    void channelsMayComeLast(int groups, long size) {
        assertAgree(
                0,
                on ->
                        Ops.convGeneral(
                                small(on, DataType.FLOAT32, 2, 14, 15, 4).transpose(0, 3, 1, 2),
                                small(on, DataType.FLOAT32, 8, 4 / groups, size, size),
                                null,
                                ConvolutionOptions.DEFAULT.withGroups(groups)));
    }
}
