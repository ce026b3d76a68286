package dev.corten.lifetime;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.Compiled;
import dev.corten.Corten;
import dev.corten.MemoryStatistics;
import dev.corten.Transforms;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;

/** Small arrays count towards the limit, and compiled programs do not pile up. */
class BoundsTest {

    private static final long MIB = 1 << 20;

    private final NDManager manager = NDManager.newBaseManager();
    private final MemoryStatistics start = memory();

    private static MemoryStatistics memory() {
        return Corten.memory(Device.cpu());
    }

    @AfterEach
    void nothingIsLeft() {
        Corten.setMemoryLimit(Device.cpu(), start.limitBytes());
        manager.close();
        assertEquals(start.liveBytes(), memory().liveBytes());
    }

    @Test
    void scalarsEmptyArraysAndViewsMeetTheLimit() {
        long limit = start.liveBytes() + MIB;
        Corten.setMemoryLimit(Device.cpu(), limit);
        List<Function<NDArray, NDArray>> makers =
                List.of(
                        x -> x.getManager().create(1f),
                        x -> x.getManager().zeros(new Shape(0)),
                        x -> x.add(x),
                        x -> x.reshape(2, 2),
                        NDArray::stopGradient);
        for (Function<NDArray, NDArray> maker : makers) {
            try (NDManager scope = manager.newSubManager()) {
                NDArray source = scope.arange(4f);
                assertRefused(
                        EngineException.class,
                        () -> {
                            for (int i = 0; i < 100_000; i++) {
                                maker.apply(source);
                            }
                        },
                        "the limit is " + limit);
                MemoryStatistics full = memory();
                assertTrue(full.liveBytes() > limit - MIB / 8, full::toString);
                assertTrue(full.liveBytes() <= limit, full::toString);
                assertRefused(
                        EngineException.class, () -> scope.ones(new Shape(MIB / 16)), "limit");
            }
            assertValues(manager.create(1f).add(1), 2);
        }
    }

    @Test
    void theCountIsExactWhicheverThreadCloses() throws InterruptedException {
        for (int i = 0; i < 1000; i++) {
            manager.create(i);
        }
        long before = memory().liveBytes();
        NDManager scope = manager.newSubManager();
        Thread maker =
                new Thread(
                        () -> {
                            for (int i = 0; i < 1234; i++) {
                                scope.create(i).add(1).close();
                            }
                        });
        maker.start();
        maker.join();
        assertTrue(memory().liveBytes() > before + 1234 * 64);
        scope.close();
        assertEquals(before, memory().liveBytes());
    }

    @Test
    void aCollectingManagerStaysUnderTheLimitOnScalars() {
        Corten.setMemoryLimit(Device.cpu(), start.liveBytes() + 2 * MIB);
        try (NDManager collecting = Corten.newCollectingManager()) {
            NDArray x = collecting.create(0);
            for (int i = 0; i < 20_000; i++) {
                x = x.add(collecting.create(1)).reshape(1);
            }
            assertValues(x, 20_000);
        }
    }

    private void call(Compiled<NDArray> function, long size) {
        try (NDManager scope = manager.newSubManager()) {
            assertValues(function.apply(scope.ones(new Shape(size))), size);
        }
    }

    @Test
    void newShapesDisplaceOldProgramsButNotThoseInUse() {
        AtomicInteger traces = new AtomicInteger();
        try (Compiled<NDArray> sum =
                Transforms.compile(
                        x -> {
                            traces.incrementAndGet();
                            return x.add(1).sub(1).sum();
                        })) {
            long afterSome = 0;
            for (int size = 2; size <= 1000; size++) {
                call(sum, size);
                call(sum, 1);
                afterSome = size == 300 ? memory().liveBytes() : afterSome;
            }
            assertEquals(afterSome, memory().liveBytes());
            assertEquals(1000, traces.get());
            call(sum, 900);
            assertEquals(1000, traces.get());
            call(sum, 2);
            assertEquals(1001, traces.get());
        }
    }

    @Test
    void theConstantsOfProgramsLeaveRoomUnderTheLimit() {
        Corten.setMemoryLimit(Device.cpu(), start.liveBytes() + 16 * MIB);
        try (Compiled<NDArray> sum =
                Transforms.compile(x -> x.mul(x.getManager().ones(x.getShape())).sum())) {
            for (int extra = 0; extra < 40; extra++) {
                call(sum, MIB / 4 + extra);
            }
        }
    }
}
