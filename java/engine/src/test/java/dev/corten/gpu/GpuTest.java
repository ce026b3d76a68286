package dev.corten.gpu;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.engine.StandardCapabilities;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Compiled;
import dev.corten.Corten;
import dev.corten.MemoryStatistics;
import dev.corten.Ops;
import dev.corten.Sharding;
import dev.corten.Transforms;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.stream.IntStream;

/** What is particular to a GPU: its memory, its errors and its libraries. */
class GpuTest extends WithGpu {

    @Test
    void theManualsSampleRuns() {
        try (NDManager manager = NDManager.newBaseManager(Device.gpu())) {
            NDArray x = manager.ones(new Shape(64, 64));
            float total = x.matMul(x).sum().getFloat();
            assertEquals(64 * 64 * 64, total);
        }
    }

    @Test
    void theEngineCountsGpusThroughTheDriver() {
        Engine engine = manager.getEngine();
        assertTrue(engine.hasCapability(StandardCapabilities.CUDA));
        assertEquals(List.of(GPU), List.of(engine.getDevices(1)));
        int count = engine.getGpuCount();
        assertRefused(
                EngineException.class,
                () -> manager.newSubManager(Device.gpu(count)),
                "reports " + count + " GPUs");
    }

    @Test
    void memoryIsCountedSharedByViewsAndReturned() {
        long before = Corten.memory(GPU).liveBytes();
        NDArray array = manager.ones(new Shape(1000, 1000));
        NDArray view = array.get("::2");
        assertEquals(before + 4_000_000, Corten.memory().get(GPU).liveBytes());
        array.close();
        view.close();
        assertEquals(before, Corten.memory(GPU).liveBytes());
        assertTrue(Corten.memory(GPU).cachedBytes() >= 4_000_000);
        assertTrue(Corten.memory(GPU).peakBytes() >= before + 4_000_000);
    }

    @Test
    void anUpdateInPlaceTakesNoMemoryAndSparesViews() {
        NDArray array = manager.arange(1000f);
        NDArray view = array.get(":3");
        array.addi(1);
        assertValues(view, 0, 1, 2);
        Corten.resetPeakMemory();
        array.muli(2).set(new NDIndex("1:"), 7);
        assertEquals(Corten.memory(GPU).liveBytes(), Corten.memory(GPU).peakBytes());
        assertValues(array.get(":3"), 2, 7, 7);
    }

    @Test
    void aProgramSurvivesRunningOutOfMemory() {
        MemoryStatistics before = Corten.memory(GPU);
        // Just under the GPU's whole memory, which the driver never has to give.
        Shape nearlyAll = new Shape(before.limitBytes() - before.liveBytes() - 1024);
        assertRefused(
                EngineException.class,
                () -> manager.zeros(nearlyAll, DataType.UINT8),
                "cannot allocate",
                "on gpu(0) the memory is full");
        Corten.setMemoryLimit(GPU, before.liveBytes() + 1000);
        try {
            assertRefused(EngineException.class, () -> manager.ones(new Shape(1000)), "the limit");
        } finally {
            Corten.setMemoryLimit(GPU, Long.MAX_VALUE);
        }
        assertEquals(before.liveBytes(), Corten.memory(GPU).liveBytes());
        assertValues(manager.ones(new Shape(1000)).sum(), 1000);
    }

    @Test
    void thePoolIsTrimmedWhenAKernelNeedsMemory() {
        assumeTrue(Shim.isPresent());
        NDArray x = manager.create(new int[] {1, 2});
        try (Compiled<NDArray> unheardOf =
                Transforms.compile((NDArray y) -> y.neg().square().neg().abs().neg())) {
            Shim.SHORTAGE.with(
                    2,
                    () ->
                            assertRefused(
                                    EngineException.class,
                                    () -> unheardOf.apply(x),
                                    "cannot allocate memory",
                                    "is full"));
            manager.ones(new Shape(5000)).close();
            Shim.SHORTAGE.with(
                    1,
                    () -> assertValues(unheardOf.apply(x).toDevice(Device.cpu(), false), -1, -4));
        }
    }

    @Test
    void operandsOnTwoDevicesAreRefusedByName() {
        NDArray here = manager.arange(3f);
        NDArray there = here.toDevice(Device.cpu(), false);
        assertRefused(IllegalArgumentException.class, () -> here.add(there), "gpu(0) and cpu()");
        assertRefused(IllegalArgumentException.class, () -> there.addi(here), "cpu() and gpu(0)");
        assertValues(there, 0, 1, 2);
        assertValues(here.mul(there.sum()), 0, 3, 6);
        assertValues(here.mul(there.get(2)), 0, 2, 4);
        assertSame(here, here.toDevice(GPU, false));
    }

    @Test
    void badValuesAreRefusedBeforeAnythingIsWritten() {
        NDArray array = manager.create(new int[] {4, 5, 6});
        NDArray bad = manager.create(new int[] {1, 0, -7});
        assertRefused(IllegalArgumentException.class, () -> array.modi(bad), "division by zero");
        assertRefused(IllegalArgumentException.class, () -> array.modi(0), "division by zero");
        assertRefused(IllegalArgumentException.class, () -> array.powi(bad), "negative");
        assertRefused(IllegalArgumentException.class, () -> array.take(bad), "index -7", "size 3");
        assertRefused(
                IllegalArgumentException.class,
                () -> array.set(new NDIndex("{}", bad), 9),
                "index -7");
        assertValues(array, 4, 5, 6);
    }

    @Test
    void theProfileShowsFusedKernelsAndWorkOnTheHost() {
        NDArray x = manager.randomUniform(1, 2, new Shape(8, 8));
        String profile;
        try (Compiled<NDArray> chain =
                Transforms.compile((NDArray y) -> y.mul(y).add(1).log().sum())) {
            chain.apply(x);
            profile =
                    profileOf(
                            () -> {
                                chain.apply(x);
                                x.inverse();
                                x.toFloatArray();
                            });
        }
        assertTrue(profile.matches("(?s).* 1 +\\S+  fused on gpu\\(0\\).*"), profile);
        assertTrue(profile.contains("solve through the host"), profile);
        assertTrue(profile.contains("toDevice from gpu(0) to cpu()"), profile);
        assertFalse(profile.contains("log on") || profile.contains("sum on"), profile);
    }

    @Test
    void aChainWithMoreOperandsThanAKernelTakesStillRuns() {
        NDList terms =
                new NDList(
                        IntStream.range(0, 60)
                                .mapToObj(i -> manager.full(new Shape(2), i))
                                .toList());
        try (Compiled<NDList> total =
                Transforms.OfList.compile(
                        all -> new NDList(all.stream().reduce(NDArray::add).orElseThrow()))) {
            assertValues(total.apply(terms).head(), 1770, 1770);
        }
    }

    @Test
    void float32KeepsItsBitsUnlessTf32IsAllowed() {
        NDArray fine = manager.full(new Shape(128, 128), 1 + 0x1p-20f);
        NDArray identity = manager.eye(128);
        assertEquals(fine, fine.matMul(identity));
        Corten.setTf32Allowed(true);
        try {
            NDArray rounded = fine.matMul(identity);
            // On a real card cuBLASLt is free to decline, and one from before sm_80 must.
            assertTrue(
                    rounded.equals(fine.onesLike()) || !Shim.isPresent() && rounded.equals(fine));
        } finally {
            Corten.setTf32Allowed(false);
        }
    }

    @Test
    void threadsShareAGpu() {
        NDArray shared = manager.arange(1000f);
        IntStream.range(0, 64)
                .parallel()
                .forEach(i -> assertValues(shared.add(i).sum(), 499_500 + 1000 * i));
    }

    @Test
    void anIndexIsSearchedAcrossTwoGpus() {
        assumeTrue(manager.getEngine().getGpuCount() > 1);
        long before = Corten.memory(GPU).liveBytes();
        NDArray rows = manager.randomNormal(new Shape(300, 8));
        NDArray query = manager.randomNormal(new Shape(2, 8));
        NDArray index = Sharding.split(0, GPU, Device.gpu(1)).shard(rows);
        assertEquals(
                Ops.matMulTopK(query, rows.transpose(), 5, true).get(1),
                Ops.matMulTopK(query, index.transpose(), 5, true).get(1).toDevice(GPU, false));
        assertEquals(150 * 8 * 4, Corten.memory(Device.gpu(1)).liveBytes(), 1000);
        NDArray other = rows.toDevice(Device.gpu(1), false);
        assertRefused(IllegalArgumentException.class, () -> rows.add(other), "gpu(0) and gpu(1)");
        manager.getManagedArrays().stream().filter(array -> array != index).forEach(NDArray::close);
        assertEquals(before + 150 * 8 * 4, Corten.memory(GPU).liveBytes());
    }
}
