package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

import java.nio.FloatBuffer;
import java.util.List;
import java.util.Map;

/** Creation and storage. The table of operations also runs every operation on sparse inputs. */
@Tag("device")
class SparseTest extends WithManager {

    private static final Shape SHAPE = new Shape(3, 2);

    private static FloatBuffer floats(float... values) {
        return FloatBuffer.wrap(values);
    }

    @Test
    void eachFormatHoldsItsEntriesAndRepeatsAddUp() {
        Map<SparseFormat, NDArray> arrays =
                Map.of(
                        SparseFormat.COO,
                                manager.createCoo(
                                        floats(3, 1, 2, 4),
                                        new long[][] {{2, 0, 0, 2}, {1, 0, 1, 1}},
                                        SHAPE),
                        SparseFormat.CSR,
                                manager.createCSR(
                                        floats(2, 1, 7),
                                        new long[] {0, 2, 2, 3},
                                        new long[] {1, 0, 1},
                                        SHAPE),
                        SparseFormat.ROW_SPARSE,
                                manager.createRowSparse(
                                        floats(0, 7, 1, 2),
                                        new Shape(2, 2),
                                        new long[] {2, 0},
                                        SHAPE));
        arrays.forEach(
                (format, array) -> {
                    assertEquals(format, array.getSparseFormat());
                    assertEquals(
                            format,
                            array.toType(DataType.INT8, false).duplicate().getSparseFormat());
                    assertFalse(array.toDense().isSparse());
                    assertTrue(array.toString().contains("float32 " + format.getType()));
                    for (SparseFormat other : SparseFormat.values()) {
                        assertEquals(other, array.toSparse(other).getSparseFormat());
                        assertValues(array.toSparse(other), 1, 2, 0, 0, 0, 7);
                    }
                });
    }

    @Test
    void aMatrixTooLargeToExpandMultipliesAndPrints() {
        long side = 1 << 20;
        Shape huge = new Shape(side, side);
        NDArray dense = manager.arange((float) side);
        NDArray coo = manager.createCoo(floats(2, 3), new long[][] {{0, side - 1}, {5, 1}}, huge);
        for (NDArray sparse : List.of(coo, coo.toSparse(SparseFormat.CSR))) {
            assertValues(sparse.matMul(dense).take(manager.create(new int[] {0, 1, -1})), 10, 0, 3);
            assertValues(dense.reshape(1, side).dot(sparse).get("0, :2"), 0, 3 * (side - 1));
            assertEquals(dense.matMul(sparse), sparse.transpose().matMul(dense));
            NDArray product = sparse.matMul(dense);
            assertEquals(product, Ops.einsum("ij,j", sparse, dense));
            assertEquals(product, Ops.linear(dense, sparse, null));
            assertEquals(product, Ops.linear(sparse, dense.expandDims(0), null).flatten());
            assertEquals(
                    product,
                    sparse.reshape(2, -1, side)
                            .batchMatMul(dense.reshape(-1, 1).broadcast(2, side, 1))
                            .flatten());
            assertTrue(
                    sparse.toString().contains("[0., 3., 0., ..., 0., 0., 0.]]"), sparse::toString);
        }
        NDArray rows =
                manager.createRowSparse(
                        FloatBuffer.allocate((int) side).put(2, 4),
                        new Shape(1, side),
                        new long[] {9},
                        huge);
        assertValues(rows.matMul(dense).get("8:10"), 0, 8);
    }

    @Test
    void badIndicesAreNamed() {
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.createCoo(floats(1), new long[][] {{0}, {2}}, SHAPE),
                "index 2",
                "size 2");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.createCoo(floats(1), new long[][] {{0}}, SHAPE),
                "2 rows of indices");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.createCSR(floats(1), new long[] {0, 1, 0, 1}, new long[] {0}, SHAPE),
                "indptr");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.createRowSparse(floats(1), new Shape(1, 1), new long[] {0}, SHAPE),
                "(1, 2)",
                "(1, 1)");
    }
}
