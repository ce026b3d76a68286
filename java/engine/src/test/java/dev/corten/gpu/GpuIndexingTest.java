package dev.corten.gpu;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Compiled;
import dev.corten.Corten;
import dev.corten.Ops;
import dev.corten.Transforms;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** Indices are checked, mostly without a wait, and reach as far as arrays do. */
class GpuIndexingTest extends WithGpu {

    private final NDArray table = manager.arange(10f);

    @Test
    void indicesOfKnownOriginNeedNoWait() {
        assumeTrue(Shim.isPresent());
        NDArray unknown = table.mul(7).toType(DataType.INT64, false);
        try (Compiled<NDArray> shifted = Transforms.compile((NDArray x) -> x.mul(2).add(1))) {
            List<NDArray> indices =
                    List.of(
                            manager.create(new int[] {9, -10, 3}),
                            whole(manager, 10, 4).neg(),
                            table.argSort().flip(0),
                            table.argMax().stack(table.argMin()),
                            table.gt(3).cumSum(0).sub(1),
                            unknown.mod(10),
                            unknown.clip(0, 9),
                            shifted.apply(whole(manager, 5, 3)));
            for (NDArray index : indices) {
                Runnable work =
                        () -> {
                            Ops.take(table, index, 0);
                            table.duplicate().set(new NDIndex("{}", index), 1);
                        };
                assertEquals(0, Shim.WAITS.during(work), index::toString);
            }
        }
        assertEquals(0, Shim.WAITS.during(() -> table.topK(3, 0)));
    }

    @Test
    void anyOtherIsCheckedOnce() {
        assumeTrue(Shim.isPresent());
        NDArray index = table.toType(DataType.INT64, false);
        assertEquals(
                1, Shim.WAITS.during(() -> List.of(1, 2, 3).forEach(layer -> table.take(index))));
    }

    @Test
    void aChangedIndexIsCheckedAgain() {
        List<Consumer<NDArray>> changes =
                List.of(
                        index -> index.addi(8),
                        index -> index.muli(5),
                        index -> index.set(new NDIndex("1"), 10),
                        index ->
                                index.set(
                                        new NDIndex("{}", manager.create(new long[] {0, 1})), 10));
        for (Consumer<NDArray> change : changes) {
            NDArray index = manager.create(new long[] {0, 1, 2});
            table.take(index);
            change.accept(index);
            assertRefused(IllegalArgumentException.class, () -> table.take(index), "index 10");
        }
    }

    @Test
    void aCheckOfPartOfAnArraySaysNothingOfTheRest() {
        NDArray index = table.add(1).toType(DataType.INT64, false);
        assertValues(table.take(index.get(":2")), 1, 2);
        assertRefused(IllegalArgumentException.class, () -> table.take(index), "index 10");
        NDArray wrapped = manager.create(new long[] {1, 200}).toType(DataType.INT8, false);
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.arange(201f).get(":50").take(wrapped),
                "index -56");
    }

    @Test
    void onlyTheThreadWithTheBadIndexHearsOfIt() {
        IntStream.range(0, 200)
                .parallel()
                .forEach(
                        i -> {
                            NDArray index = manager.create(new float[] {0, i % 20});
                            if (i % 20 < 10) {
                                assertValues(table.take(index), 0, i % 20);
                            } else {
                                assertRefused(
                                        IllegalArgumentException.class,
                                        () -> table.take(index),
                                        "index " + i % 20);
                            }
                        });
    }

    @Test
    void manyIndexArraysAtOnce() {
        assertAgree(
                0,
                on -> {
                    Object[] indices =
                            IntStream.range(0, 6)
                                    .mapToObj(axis -> whole(on, 4, 9).sub(2))
                                    .toArray();
                    NDArray x = uniform(on, 2, 2, 2, 2, 2, 2, 3).flip(4);
                    NDIndex index = new NDIndex("{}, {}, {}, {}, {}, {}", indices);
                    return Ops.at(x, index).add(x.get(index));
                });
    }

    @Test
    void viewsOfAHugeArray() {
        NDArray bytes = cpu.zeros(new Shape(4, 1 << 27), DataType.UINT8);
        bytes.set(new NDIndex(":, -1"), cpu.create(new int[] {3, 1, 4, 2}));
        NDArray ends = bytes.toDevice(GPU, false).get(":, -1");
        assertValues(ends.add(ends), 6, 2, 8, 4);
        assertValues(ends.cumSum(0), 3, 4, 8, 10);
        assertValues(ends.sort(), 1, 2, 3, 4);
        assertValues(Ops.take(ends, manager.create(new long[] {-1, 0}), 0), 2, 3);
    }

    @Test
    void moreElementsThanAnIntCounts() {
        assumeTrue(Corten.memory(GPU).limitBytes() > 20L << 30);
        long len = (1L << 31) + 5;
        NDArray ones = manager.ones(new Shape(2, len), DataType.UINT8);
        ones.set(new NDIndex("1, -2"), 7);
        assertValues(ones.add(ones).sum(), 4 * len + 12);
        assertValues(ones.argMax(1), 0, len - 2);
        assertValues(ones.max(new int[] {0}).get("-3:"), 1, 7, 1);
        assertValues(ones.take(manager.create(new long[] {2 * len - 2, 0})), 7, 1);
    }
}
