package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.function.Function;
import java.util.function.UnaryOperator;

/** What the table of operations cannot say about quantized products. */
class QuantizedTest extends WithManager {

    private NDArray waves(long rows, long columns) {
        return manager.arange((float) rows * columns).sin().reshape(rows, columns);
    }

    @Test
    void int8LayersTransformAsTheLayerOfTheirRoundedWeight() {
        NDList rows = Ops.quantizeRows(waves(5, 40));
        NDArray rounded = rows.get(0).mul(rows.get(1).expandDims(1));
        NDArray x = waves(7, 40).mul(0.1);
        UnaryOperator<NDArray> layer =
                v -> Ops.int8Linear(v, rows.get(0), rows.get(1), null, FusedActivation.NONE, null);
        assertClose(Ops.linear(x, rounded, null), layer.apply(x), 1e-2);
        assertClose(layer.apply(x), Transforms.vmap(layer).apply(x), 1e-5);
        try (Compiled<NDArray> compiled = Transforms.compile(layer)) {
            assertClose(layer.apply(x), compiled.apply(x), 1e-5);
        }
        assertClose(
                rounded.sum(new int[] {0}).broadcast(7, 40),
                Transforms.grad(v -> layer.apply(v).sum()).apply(x),
                1e-5);
        assertClose(Ops.linear(x, rounded, null), Transforms.jvp(layer, x, x).derivative(), 1e-5);
    }

    @Test
    void refusalsNameTheCause() {
        NDArray weight = waves(3, 64);
        NDList q = Ops.quantize(weight, 32, 4);
        NDList rows = Ops.quantizeRows(weight);
        Class<IllegalArgumentException> bad = IllegalArgumentException.class;
        assertRefused(bad, () -> Ops.quantize(weight, 48, 4), "group size", "48");
        assertRefused(bad, () -> Ops.quantize(weight, 32, 3), "bits", "3");
        assertRefused(bad, () -> Ops.quantize(weight, 128, 4), "rows of 64", "128");
        assertRefused(
                bad, () -> Ops.dequantize(q.get(0), q.get(1), q.get(2), 32, 8), "(3, 8)", "(3, 2)");
        assertRefused(
                bad,
                () ->
                        Ops.dequantize(
                                q.get(0).toType(DataType.INT32, true), q.get(1), q.get(2), 32, 4),
                "uint32");
        assertRefused(
                bad,
                () -> Ops.quantizedMatMul(weight, q.get(0), q.get(1), q.get(2), false, 32, 4),
                "(3, 64)",
                "must be 3");
        assertRefused(
                RuntimeException.class,
                () ->
                        Ops.gatherQmm(
                                weight,
                                q.get(0),
                                q.get(1),
                                q.get(2),
                                null,
                                manager.create(new int[] {1}),
                                true,
                                32,
                                4),
                "gatherQmm",
                "1");
        assertRefused(
                bad,
                () -> Ops.int8Linear(weight, weight, rows.get(1), null, FusedActivation.NONE, null),
                "int8",
                "float32");
        assertRefused(
                bad,
                () ->
                        Ops.int8Linear(
                                weight,
                                rows.get(0),
                                manager.ones(new Shape(2)),
                                null,
                                FusedActivation.NONE,
                                null),
                "3 outputs");
    }

    @Test
    void aLargeMatrixIsQuantizedRowByRowInLittleMemory() {
        NDArray large = waves(9001, 1024);
        List<Function<NDArray, NDList>> conversions =
                List.of(x -> Ops.quantize(x, 32, 4), Ops::quantizeRows);
        for (Function<NDArray, NDList> convert : conversions) {
            Corten.resetPeakMemory();
            long before = Corten.memory(manager.getDevice()).liveBytes();
            NDList parts = convert.apply(large);
            assertTrue(Corten.memory(manager.getDevice()).peakBytes() - before < 4 * large.size());
            NDList some = convert.apply(large.get("::1000"));
            for (int part = 0; part < parts.size(); part++) {
                assertEquals(some.get(part), parts.get(part).get("::1000"));
            }
        }
    }
}
