package dev.corten.gpu;

import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;

import dev.corten.ConvolutionOptions;
import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Large float32 products, which run on tensor cores in pieces. */
class GpuContractionTest extends WithGpu {

    private static final DataType FLOAT = DataType.FLOAT32;

    /** A card has far more multiprocessors to fill than the shim. */
    private static final long MANY = Shim.isPresent() ? 1 : 201;

    @ParameterizedTest
    @CsvSource({"300, 64, 128", "130, 101, 190", "50, 131, 333", "700, 50, 63", "49, 900, 50"})
    void anySizesAndLayouts(long rows, long depth, long columns) {
        assertAgree(
                0,
                on ->
                        small(on, FLOAT, MANY * rows, depth)
                                .matMul(small(on, FLOAT, depth, columns)));
        assertAgree(
                0,
                on ->
                        small(on, FLOAT, MANY * depth, rows)
                                .transpose()
                                .matMul(small(on, FLOAT, columns, MANY * depth).transpose()));
    }

    @Test
    void batches() {
        assertAgree(
                0,
                on ->
                        small(on, FLOAT, 3 * MANY, 130, 2, 52)
                                .swapAxes(1, 2)
                                .matMul(small(on, FLOAT, 2, 52, 60)));
    }

    @ParameterizedTest
    @CsvSource({"300, 64, 120", "60, 64, 600"})
    void layersEndInTheirEpilogue(long rows, long inputs, long outputs) {
        long height = rows > outputs ? MANY * rows : rows;
        long width = rows > outputs ? outputs : MANY * outputs;
        assertAgree(
                0,
                on ->
                        Ops.linear(
                                small(on, FLOAT, height, inputs),
                                small(on, FLOAT, width, inputs),
                                small(on, FLOAT, width),
                                FusedActivation.RELU,
                                small(on, FLOAT, height, width)));
    }

    @Test
    void everyDigitCounts() {
        NDArray x = large(manager, FLOAT, 250 * MANY, 100);
        assertClose(x, x.matMul(manager.eye(100)), 0);
        assertClose(x.transpose(), manager.eye(100).matMul(x.transpose()), 0);
    }

    @Test
    void extremeValuesStayInTheirRowsAndColumns() {
        assertAgree(
                0,
                on -> {
                    NDArray left = small(cpu, FLOAT, 350 * MANY, 100);
                    NDArray right = small(cpu, FLOAT, 100, 64);
                    left.set(new NDIndex("3, 0"), Float.POSITIVE_INFINITY);
                    left.set(new NDIndex("140, 99"), Float.NaN);
                    left.set(new NDIndex("200"), 0);
                    left.set(new NDIndex("200, 7"), Float.MAX_VALUE);
                    right.set(new NDIndex("50, 9"), Float.NEGATIVE_INFINITY);
                    return left.toDevice(on.getDevice(), false)
                            .matMul(right.toDevice(on.getDevice(), false));
                });
    }

    @Test
    void aConvolutionPadsLaysOutAndMultiplies() {
        assumeTrue(Shim.isPresent());
        NDArray images = small(manager, FLOAT, 2, 8, 12, 12);
        NDArray filters = small(manager, FLOAT, 16, 8, 3, 3);
        NDArray bias = small(manager, FLOAT, 16);
        ConvolutionOptions options = ConvolutionOptions.DEFAULT.withPadding(1, 1);
        assertEquals(
                3, Shim.LAUNCHES.during(() -> Ops.convGeneral(images, filters, bias, options)));
    }
}
