package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.norm.BatchNorm;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

import java.util.Arrays;
import java.util.List;

/**
 * Properties at sizes past the blocks that operations work in, which stored references would be too
 * large for.
 */
class LargeOperationsTest extends WithManager {

    @BeforeEach
    void seed() {
        Engine.getInstance().setRandomSeed(1);
    }

    /** Small integers, so that sums are exact in any order. */
    private NDArray whole(long... shape) {
        return manager.randomInteger(-3, 4, new Shape(shape), DataType.FLOAT32);
    }

    @Test
    void matMulTopKEqualsTopKOfTheProduct() {
        NDArray a = whole(300, 8);
        NDArray b = whole(8, 5000);
        for (boolean largest : new boolean[] {true, false}) {
            assertEquals(a.matMul(b).topK(10, 1, largest, true), Ops.matMulTopK(a, b, 10, largest));
        }
    }

    @Test
    void aConvolutionInPartsEqualsItsShiftedProducts() {
        NDArray x = whole(2, 16, 130, 130);
        NDArray weight = whole(4, 16, 3, 3);
        NDArray expected = manager.zeros(new Shape(2, 4, 128, 128));
        for (int tap = 0; tap < 9; tap++) {
            int row = tap / 3;
            int column = tap % 3;
            expected.addi(
                    Ops.einsum(
                            "bchw,oc->bohw",
                            x.get(":, :, {}:{}, {}:{}", row, row + 128, column, column + 128),
                            weight.get(":, :, {}, {}", row, column)));
        }
        assertEquals(expected, Ops.conv2d(x, weight, null, ConvolutionOptions.DEFAULT));
    }

    @Test
    void aPartitionSeparatesTheValues() {
        NDArray x = manager.randomNormal(new Shape(5, 1000));
        NDArray parted = Ops.partition(x, 300, 1);
        assertEquals(x.sort(), parted.sort());
        assertEquals(x.sort().get(":, 300"), parted.get(":, 300"));
        assertEquals(x.sort().get(":, :300"), parted.get(":, :300").sort());
    }

    @ParameterizedTest
    @EnumSource(names = {"FLOAT32", "FLOAT64", "COMPLEX64"})
    void factorsMultiplyBack(DataType type) {
        NDArray x =
                type == DataType.COMPLEX64
                        ? whole(2, 150, 70, 2).complex().div(8 * Math.sqrt(2))
                        : whole(2, 150, 70).toType(type, false).div(8);
        NDArray gram = x.swapAxes(1, 2).conj().matMul(x);
        NDList qr = Ops.qr(x);
        NDList svd = Ops.svd(x, false);
        NDList eigen = Ops.eigh(gram, false);
        NDArray lower = Ops.cholesky(gram, false);
        List<NDArray> errors =
                List.of(
                        qr.get(0).matMul(qr.get(1)).sub(x),
                        svd.get(0).mul(svd.get(1).expandDims(1)).matMul(svd.get(2)).sub(x),
                        gram.matMul(eigen.get(1)).sub(eigen.get(1).mul(eigen.get(0).expandDims(1))),
                        lower.matMul(lower.swapAxes(1, 2).conj()).sub(gram),
                        gram.matMul(gram.inverse()).sub(manager.eye(70)));
        errors.forEach(
                error ->
                        assertEquals(
                                0,
                                Checks.doubles(error.abs().max())[0],
                                type == DataType.FLOAT64 ? 1e-12 : 1e-4));
    }

    @Test
    void matricesWithoutAFactorAreNamed() {
        NDArray singular = manager.ones(new Shape(2, 2));
        assertRefused(IllegalArgumentException.class, singular::inverse, "inverse", "singular");
        assertRefused(
                IllegalArgumentException.class,
                () -> Ops.cholesky(singular.neg(), false),
                "positive definite");
        assertValues(Ops.svd(singular.div(0), false).get(1), Double.NaN, Double.NaN);
    }

    @Test
    void aStridedViewCannotLeaveItsArray() {
        NDArray part = manager.arange(10).get("2:6");
        assertRefused(
                IllegalArgumentException.class,
                () -> Ops.asStrided(part, new Shape(3), new long[] {2}, 0),
                "0 to 4 of 4");
        assertRefused(
                IllegalArgumentException.class,
                () -> Ops.asStrided(part, new Shape(2), new long[] {-1}, 0),
                "-1 to 0");
    }

    @Test
    void batchNormUpdatesItsRunningStatistics() {
        NDArray mean = manager.zeros(new Shape(1));
        NDArray variance = manager.ones(new Shape(1));
        BatchNorm.batchNorm(
                manager.create(new float[] {1, 3, 8}, new Shape(3, 1)),
                mean,
                variance,
                null,
                null,
                1,
                0.75f,
                0,
                true);
        assertValues(mean.concat(variance), 0.25 * 4, 0.75 + 0.25 * 13);
    }

    @Test
    void printingIsBoundedWhateverTheShape() {
        long[] twos = new long[40];
        Arrays.fill(twos, 2);
        assertTrue(manager.create(1f).broadcast(twos).toString().endsWith("[...]"));
        assertEquals(
                "ND: (1000000000000) cpu() bfloat16\n[0.1, 0.1, 0.1, ..., 0.1, 0.1, 0.1]",
                manager.create(0.1f)
                        .toType(DataType.BFLOAT16, false)
                        .broadcast(1_000_000_000_000L)
                        .toString());
    }
}
