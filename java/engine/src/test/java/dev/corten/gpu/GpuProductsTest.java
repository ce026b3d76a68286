package dev.corten.gpu;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.Transforms;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

import java.util.function.Function;

/** Products on cuBLASLt: their sizes, their precision, and what happens when it fails. */
class GpuProductsTest extends WithGpu {

    private static final DataType FLOAT = DataType.FLOAT32;

    private String profileOfProduct(long side) {
        NDArray ones = manager.ones(new Shape(side, side));
        return profileOf(() -> assertValues(ones.matMul(ones).sum(), side * side * side));
    }

    @Test
    void anAlgorithmThatFailsGivesWayToTheNext() {
        assumeTrue(Shim.isPresent());
        assertFalse(profileOfProduct(19).contains("without"));
        Shim.FAILING_ALGORITHMS.with(
                2, () -> assertFalse(profileOfProduct(19).contains("without")));
        Shim.FAILING_ALGORITHMS.with(
                3, () -> assertTrue(profileOfProduct(19).contains("without cuBLASLt")));
        assertFalse(profileOfProduct(19).contains("without"));
    }

    @Test
    void aFailedSearchShowsInTheProfileAndIsMadeAgain() {
        assumeTrue(Shim.isPresent());
        Shim.FAILING_SEARCHES.with(
                99, () -> assertTrue(profileOfProduct(23).contains("without cuBLASLt")));
        assertFalse(profileOfProduct(23).contains("without"));
    }

    @Test
    void thePoolIsTrimmedWhenCublasNeedsMemory() {
        assumeTrue(Shim.isPresent());
        NDArray ones = manager.ones(new Shape(3, 3));
        assertValues(ones.matMul(ones).max(), 3);
        manager.ones(new Shape(5000)).close();
        Shim.SHORTAGE.with(
                1, () -> assertEquals(1, Shim.WIDE_PRODUCTS.during(() -> ones.matMul(ones))));
        Shim.SHORTAGE.with(
                2,
                () ->
                        assertRefused(
                                EngineException.class,
                                () -> ones.matMul(ones),
                                "cannot allocate memory",
                                "cuBLASLt"));
        assertValues(ones.matMul(ones).max(), 3);
    }

    @Test
    void hugeBatchesAndVeryLongSidesGoInParts() {
        String profile =
                profileOf(
                        () -> {
                            assertAgree(
                                    1e-5,
                                    on ->
                                            large(on, FLOAT, 7, 10_000, 2, 3)
                                                    .matMul(large(on, FLOAT, 7, 10_000, 3, 2)));
                            assertAgree(
                                    1e-5,
                                    on ->
                                            large(on, FLOAT, 2_100_000, 2)
                                                    .matMul(large(on, FLOAT, 2, 1)));
                            assertAgree(
                                    1e-5,
                                    on ->
                                            Ops.linear(
                                                    large(on, FLOAT, 2, 1),
                                                    large(on, FLOAT, 2_100_000, 1),
                                                    large(on, FLOAT, 2_100_000),
                                                    FusedActivation.NONE,
                                                    large(on, FLOAT, 2, 2_100_000)));
                        });
        assertFalse(profile.contains("without"), profile);
    }

    /**
     * Over the root of the sum of the terms' squares, which is what their rounding errors add up
     * to.
     */
    private double worstError(NDArray product, NDArray left, NDArray right) {
        NDArray[] wide =
                new NDList(product, left, right)
                        .toDevice(Device.cpu(), false).stream()
                                .map(x -> x.toType(DataType.FLOAT64, false))
                                .toArray(NDArray[]::new);
        NDArray exact = wide[1].matMul(wide[2]);
        NDArray scale = wide[1].square().matMul(wide[2].square()).sqrt().add(exact.abs());
        return wide[0].sub(exact).abs().div(scale).max().getDouble();
    }

    @ParameterizedTest
    @CsvSource({"1030, 523, 1000, false, false", "1030, 523, 1000, true, true"})
    void largeFloat32ProductsKeepTheirDigits(
            long height, long depth, long columns, boolean turnsLeft, boolean turnsRight) {
        // The shim's tensor cores are slow, and it has a single multiprocessor to fill.
        long rows = Shim.isPresent() ? height / 10 : height;
        NDArray left =
                turnsLeft
                        ? large(manager, FLOAT, depth, rows).transpose()
                        : large(manager, FLOAT, rows, depth);
        NDArray right =
                turnsRight
                        ? large(manager, FLOAT, columns, depth).transpose()
                        : large(manager, FLOAT, depth, columns);
        double error = worstError(left.matMul(right), left, right);
        assertTrue(error < 4e-6, "off by " + error);
    }

    @ParameterizedTest
    @EnumSource(names = {"FLOAT16", "BFLOAT16"})
    void sixteenBitLayersTrainOnSixteenBitProducts(DataType type) {
        Function<NDManager, NDArray> gradients =
                on -> {
                    NDList operands =
                            new NDList(
                                    large(on, type, 6, 16),
                                    large(on, type, 8, 16),
                                    large(on, type, 8));
                    NDList all =
                            Transforms.OfList.grad(
                                            x -> {
                                                NDArray layer =
                                                        Ops.linear(
                                                                x.get(0),
                                                                x.get(1),
                                                                x.get(2),
                                                                FusedActivation.TANH,
                                                                null);
                                                NDArray bare = Ops.linear(x.get(0), x.get(1), null);
                                                return layer.mul(bare).sum();
                                            })
                                    .apply(operands);
                    return all.stream().map(NDArray::flatten).reduce(NDArray::concat).orElseThrow();
                };
        assertAgree(type == DataType.FLOAT16 ? 0.02 : 0.13, gradients);
        if (Shim.isPresent()) {
            assertEquals(0, Shim.WIDE_PRODUCTS.during(() -> gradients.apply(manager)));
            assertEquals(6, Shim.NARROW_PRODUCTS.during(() -> gradients.apply(manager)));
        }
    }
}
