package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.LambdaBlock;
import ai.djl.training.ParameterStore;

import dev.corten.internal.bridge.Native;

import org.junit.jupiter.api.Test;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * Wrong values that users of other tensor libraries have met. Those about files are in {@link
 * ArrayFilesTest}.
 */
class ReportedBugsTest extends WithManager {

    @Test
    void indicesOffsetsAndStridesAreKept() {
        NDArray matrix = manager.create(new float[][] {{1, 2}, {3, 4}});
        assertValues(matrix.get("-1"), 3, 4);
        assertValues(matrix.get(1).dot(manager.ones(new Shape(2))), 7);
        assertEquals(
                manager.full(new Shape(1000), 20f),
                manager.ones(new Shape(20, 1000)).transpose().matMul(manager.ones(new Shape(20))));
    }

    @Test
    void aScalarMayComeFirst() {
        assertValues(NDArrays.sub(10, manager.arange(1, 4)), 9, 8, 7);
    }

    @Test
    void aBufferOfTheWrongTypeOrSizeIsRefused() {
        NDArray floats = manager.arange(2f);
        assertRefused(
                IllegalArgumentException.class,
                () -> floats.set(new int[] {5, 6}),
                "float32",
                "int32");
        assertValues(floats, 0, 1);
        assertRefused(
                IllegalArgumentException.class,
                () ->
                        manager.create(
                                ByteBuffer.allocate(16), new Shape(1L << 30), DataType.FLOAT32),
                "1073741824",
                "has 4");
    }

    @Test
    void halfPrecisionAccumulatesInFloat32() {
        assertValues(
                manager.ones(new Shape(4096, 2), DataType.FLOAT16).sum(new int[] {0}), 4096, 4096);
        assertValues(manager.ones(new Shape(65_520), DataType.FLOAT16).mean(), 1);
        assertValues(manager.ones(new Shape(4096), DataType.BFLOAT16).cumSum().get(-1), 4096);
    }

    @Test
    void nanSortsLast() {
        assertValues(manager.create(new float[] {1, Float.NaN, 2, 0}).sort(), 0, 1, 2, Double.NaN);
    }

    @Test
    void aVectorsTailGivesTheSameAnswer() {
        for (int length : new int[] {127, 128}) {
            assertValues(
                    manager.full(new Shape(length), Float.NEGATIVE_INFINITY)
                            .softmax(0)
                            .isNaN()
                            .sum(),
                    length);
        }
    }

    @Test
    void integersNeverTrap() {
        assertRefused(
                IllegalArgumentException.class, () -> manager.create(1).mod(0), "division by zero");
        assertRefused(IllegalArgumentException.class, () -> manager.create(2).pow(-1), "negative");
        assertEquals(
                Integer.MIN_VALUE, Ops.floorDivide(manager.create(Integer.MIN_VALUE), -1).getInt());
        assertEquals(Long.MIN_VALUE, Ops.floorDivide(manager.create(Long.MIN_VALUE), -1).getLong());
        assertEquals(4, manager.create(-1).mod(5).getInt());
    }

    @Test
    void aBlocksOutputCanBeWritten() {
        Block block = new LambdaBlock(inputs -> new NDList(inputs.head().broadcast(2, 2)));
        NDArray output =
                block.forward(
                                new ParameterStore(manager, false),
                                new NDList(manager.create(1f)),
                                false)
                        .head();
        output.set(new NDIndex("0, {}", manager.create(new int[] {1})), 5);
        assertValues(output, 1, 5, 1, 1);
    }

    @Test
    void readingAndMaskingLeakNothing() {
        NDArray array = manager.arange(1000);
        long arrays = Native.liveArrays();
        long bytes = Native.allLiveBytes();
        for (int round = 0; round < 1000; round++) {
            assertEquals(round, array.getInt(round));
            assertEquals(4000, array.toByteBuffer().remaining());
            try (NDManager scope = manager.newSubManager()) {
                NDArray values = scope.arange(1000f);
                values.set(values.gt(round), 0);
                assertEquals(round, values.get(values.gt(0)).size());
            }
        }
        assertEquals(List.of(arrays, bytes), List.of(Native.liveArrays(), Native.allLiveBytes()));
    }

    @Test
    void anIndexOrANumberIsNeverSilentlyRounded() {
        NDArray values = manager.arange(3);
        assertRefused(
                IllegalArgumentException.class, () -> values.get(manager.create(Float.NaN)), "NaN");
        assertRefused(
                IllegalArgumentException.class,
                () -> values.get(manager.create(-1L).toType(DataType.UINT64, false)),
                "out of range");
        assertRefused(
                IllegalArgumentException.class,
                () -> values.eq(BigInteger.TWO.pow(63)),
                "does not fit");
        assertRefused(
                IllegalArgumentException.class,
                () -> Ops.einsum("ii", values.reshape(1, 3)),
                "(1, 3)");
    }
}
