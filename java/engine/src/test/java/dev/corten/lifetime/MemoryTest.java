package dev.corten.lifetime;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.optimizer.Optimizer;

import dev.corten.Corten;
import dev.corten.MemoryStatistics;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

import javax.management.Attribute;
import javax.management.MBeanServer;
import javax.management.ObjectName;

/** Statistics, the limit, the cache, and what the garbage collector frees. */
class MemoryTest {

    private static final long MIB = 1 << 20;

    private final NDManager manager = NDManager.newBaseManager();
    private MemoryStatistics start;

    private static MemoryStatistics memory() {
        return Corten.memory().get(Device.cpu());
    }

    private static NDArray mebibytes(NDManager manager, long count) {
        return manager.ones(new Shape(count * MIB / Float.BYTES));
    }

    private long newArrays() {
        return memory().liveArrays() - start.liveArrays();
    }

    private long newBytes() {
        return memory().liveBytes() - start.liveBytes();
    }

    @BeforeEach
    void measure() {
        Corten.releaseCache();
        Corten.resetPeakMemory();
        start = memory();
    }

    @AfterEach
    void nothingIsLeft() {
        Corten.setMemoryLimit(Device.cpu(), start.limitBytes());
        manager.close();
        Corten.collect();
        assertEquals(List.of(0L, 0L), List.of(newArrays(), newBytes()));
    }

    @Test
    void bytesGoFromLiveToCachedToTheSystem() {
        NDArray array = mebibytes(manager, 4);
        NDArray view = array.reshape(2, -1);
        array.close();
        assertEquals(List.of(1L, 4 * MIB), List.of(newArrays(), newBytes()));
        view.close();
        assertEquals(
                new MemoryStatistics(
                        start.liveArrays(),
                        start.liveBytes(),
                        4 * MIB,
                        start.liveBytes() + 4 * MIB,
                        start.limitBytes()),
                memory());
        Corten.releaseCache();
        Corten.resetPeakMemory();
        assertEquals(start, memory());
    }

    @Test
    void theCacheIsBounded() {
        for (int i = 0; i < 10; i++) {
            mebibytes(manager, 64);
        }
        manager.close();
        assertEquals(512 * MIB, memory().cachedBytes());
    }

    @Test
    void aLoopKeepsMoreThanTheBoundUntilItEnds() throws InterruptedException {
        for (int step = 0; step < 2; step++) {
            try (NDManager own = manager.newSubManager()) {
                for (int i = 0; i < 9; i++) {
                    mebibytes(own, 64);
                }
            }
        }
        assertEquals(576 * MIB, memory().cachedBytes());
        for (int tries = 0; tries < 600 && memory().cachedBytes() > 512 * MIB; tries++) {
            Thread.sleep(100);
        }
        assertEquals(512 * MIB, memory().cachedBytes());
    }

    @Test
    void theLimitThrowsWithTheFiguresAndTheEngineGoesOn() {
        long limit = start.liveBytes() + 10 * MIB;
        Corten.setMemoryLimit(Device.cpu(), limit);
        NDArray kept = mebibytes(manager, 6);
        assertRefused(
                EngineException.class,
                () -> kept.add(1),
                "cannot allocate " + 6 * MIB + " bytes",
                "the limit is " + limit,
                memory().liveBytes() + " live",
                "0 cached",
                "peak",
                memory().liveArrays() + " live arrays");
        assertValues(kept.addi(1).max(), 2);
        kept.close();
        assertValues(mebibytes(manager, 8).min(), 1);
        assertEquals(0, memory().cachedBytes());
        assertRefused(
                IllegalArgumentException.class,
                () -> Corten.setMemoryLimit(Device.cpu(), -1),
                "memory limit",
                "-1");
        assertRefused(EngineException.class, () -> Corten.memory(Device.gpu(99)), "gpu(99)");
    }

    @Test
    @EnabledOnOs(OS.LINUX)
    void moreThanTheMachineHasIsRefusedWhateverTheLimit() {
        Corten.setMemoryLimit(Device.cpu(), Long.MAX_VALUE);
        Shape all = new Shape(memory().limitBytes());
        assertRefused(
                EngineException.class, () -> manager.ones(all, DataType.INT8), "cannot allocate");
        NDArray view = manager.create(1f).broadcast(all);
        assertRefused(EngineException.class, view::sort, "cannot allocate");
        assertRefused(EngineException.class, view::nonzero, "cannot allocate");
    }

    @Test
    void jmxShowsTheSameFiguresAndSetsTheLimit() throws Exception {
        MBeanServer server = ManagementFactory.getPlatformMBeanServer();
        ObjectName name = new ObjectName("dev.corten:type=Memory,device=cpu");
        for (int wait = 0; wait < 6000 && !server.isRegistered(name); wait++) {
            Thread.sleep(10);
        }
        mebibytes(manager, 1).add(mebibytes(manager, 1)).close();
        server.setAttribute(name, new Attribute("LimitBytes", 1000 * MIB));
        MemoryStatistics now = memory();
        assertEquals(
                List.of(
                        now.liveArrays(),
                        now.liveBytes(),
                        now.cachedBytes(),
                        now.peakBytes(),
                        1000 * MIB),
                server
                        .getAttributes(
                                name,
                                new String[] {
                                    "LiveArrays",
                                    "LiveBytes",
                                    "CachedBytes",
                                    "PeakBytes",
                                    "LimitBytes"
                                })
                        .asList()
                        .stream()
                        .map(Attribute::getValue)
                        .toList());
        server.invoke(name, "releaseCache", null, null);
        assertEquals(0, memory().cachedBytes());
    }

    @Test
    void closedManagersAreNotKept() {
        List<WeakReference<NDManager>> managers = new ArrayList<>();
        for (int i = 0; i < 1000; i++) {
            managers.add(used(NDManager.newBaseManager()));
            managers.add(used(manager.newSubManager()));
            managers.add(used(Corten.newCollectingManager()));
        }
        System.gc();
        assertEquals(0, managers.stream().filter(each -> each.get() != null).count());
    }

    private static WeakReference<NDManager> used(NDManager manager) {
        try (manager) {
            manager.create(1f).add(1);
            return new WeakReference<>(manager);
        }
    }

    @Test
    void aDetachedArrayIsFreedInTheBackgroundOnceUnreachable() throws InterruptedException {
        NDArray kept = mebibytes(manager, 1);
        kept.detach();
        kept.add(1).add(1);
        mebibytes(manager, 1).detach();
        kept.add(2).attach(manager);
        for (int wait = 0; wait < 600 && newArrays() > 2; wait++) {
            System.gc();
            Thread.sleep(20);
        }
        assertEquals(2, newArrays());
        assertValues(manager.getManagedArrays().get(0).sub(kept).max(), 2);
    }

    @Test
    void anOptimizersStateGoesWithIt() {
        NDArray weight = mebibytes(manager, 1);
        NDArray gradient = mebibytes(manager, 1);
        Optimizer adam = Optimizer.adam().build();
        adam.update("w", weight, gradient);
        Corten.collect();
        assertEquals(4 * MIB, newBytes());
        adam.update("w", weight, gradient);
        adam = null;
        Corten.collect();
        assertEquals(2 * MIB, newBytes());
    }

    @Test
    void aLoopThatNeverClosesRunsInFlatMemory() {
        try (NDManager collecting = Corten.newCollectingManager()) {
            NDArray x = mebibytes(collecting, 4);
            for (int i = 0; i < 500; i++) {
                x = x.add(1);
            }
            assertValues(x.max(), 501);
            assertTrue(
                    memory().peakBytes() - start.liveBytes() < 300 * MIB,
                    () -> memory().toString());

            Corten.setMemoryLimit(Device.cpu(), start.liveBytes() + 40 * MIB + newBytes());
            for (int i = 0; i < 50; i++) {
                x = mebibytes(collecting.newSubManager(), 4).add(x);
            }
            assertValues(x.min(), 551);
        }
        assertEquals(0, newArrays());
    }

    @Test
    void smallArraysAreCollectedToo() {
        NDArray x = Corten.newCollectingManager().create(0);
        for (int i = 0; i < 400_000; i++) {
            x = x.add(1);
        }
        assertEquals(400_000, x.getInt());
        assertTrue(newArrays() < 200_000, () -> memory().toString());
    }

    @Test
    void aCollectingManagerKeepsDjlsRules() {
        NDManager collecting = Corten.newCollectingManager();
        NDArray member = collecting.newSubManager().create(1);
        NDArray lent = manager.create(2);
        lent.tempAttach(collecting.newSubManager());
        collecting.create(3).attach(manager);
        manager.create(4).attach(collecting);
        AtomicInteger closes = new AtomicInteger();
        collecting.newSubManager().attachInternal("other", closes::incrementAndGet);
        Corten.collect();
        assertEquals(3, newArrays());
        assertEquals(
                List.of(1, 2),
                collecting.getManagedArrays().stream().map(NDArray::getInt).sorted().toList());
        collecting.close();
        assertTrue(member.isReleased());
        assertSame(manager, lent.getManager());
        assertEquals(
                List.of(2, 3),
                manager.getManagedArrays().stream().map(NDArray::getInt).sorted().toList());
        assertEquals(1, closes.get());
        assertRefused(IllegalStateException.class, () -> collecting.create(1), "closed");
    }

    @Test
    void anOrdinaryManagerKeepsWhatJavaCannotReach() {
        mebibytes(manager, 1);
        mebibytes(Corten.newCollectingManager(), 2);
        Corten.collect();
        assertEquals(MIB, newBytes());
    }

    @Test
    void garbageNeverStandsInTheWayOfAnAllocation() {
        Corten.setMemoryLimit(Device.cpu(), start.liveBytes() + 100 * MIB);
        try (NDManager collecting = Corten.newCollectingManager()) {
            NDArray x = mebibytes(collecting, 40);
            for (int i = 0; i < 4; i++) {
                x = x.add(1);
            }
            assertValues(x.max(), 5);
        }
        for (int i = 0; i < 4; i++) {
            mebibytes(manager, 40).detach();
        }
    }

    @Test
    void whatFitsTheLimitIsAllowedAndTheCacheMakesWay() {
        mebibytes(manager, 128).close();
        Corten.setMemoryLimit(Device.cpu(), start.liveBytes() + 100 * MIB);
        assertEquals(0, memory().cachedBytes());
        mebibytes(manager, 97);
        assertEquals(97 * MIB, newBytes());
    }
}
