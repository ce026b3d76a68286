package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.GradientCollector;

import dev.corten.internal.lifetimes.TraceScope;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledForJreRange;
import org.junit.jupiter.api.condition.JRE;

import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import java.util.function.ObjIntConsumer;
import java.util.stream.IntStream;

/** More threads than carriers, which pause between calls. The inherited tests run on them too. */
@EnabledForJreRange(min = JRE.JAVA_21)
class VirtualThreadsTest extends SharedTrainerTest {

    private static final int THREADS = 4 * Runtime.getRuntime().availableProcessors() + 8;

    @Override
    ExecutorService newPool() {
        try {
            return (ExecutorService)
                    Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    private static <T> T pause(T passed) {
        LockSupport.parkNanos(100_000);
        return passed;
    }

    /** The work gets a manager and a number of its own, and must leave nothing behind. */
    private void onEach(ObjIntConsumer<NDManager> work) throws Exception {
        List<Long> before = Checks.usage();
        List<Callable<Object>> tasks =
                IntStream.rangeClosed(1, THREADS)
                        .mapToObj(number -> Executors.callable(() -> repeat(work, number)))
                        .toList();
        for (Future<Object> task : newPool().invokeAll(tasks)) {
            task.get();
        }
        Corten.collect();
        assertEquals(before, Checks.usage());
    }

    private void repeat(ObjIntConsumer<NDManager> work, int number) {
        for (int round = 0; round < 20; round++) {
            try (NDManager own = manager.newSubManager()) {
                work.accept(own, number);
            }
        }
    }

    private static NDArray leaf(NDManager owner, float value) {
        NDArray x = owner.create(new float[] {value});
        x.setRequiresGradient(true);
        return x;
    }

    private GradientCollector open() {
        return pause(manager.getEngine().newGradientCollector());
    }

    @Test
    void eachThreadGetsAndZeroesItsOwnGradients() throws Exception {
        onEach(
                (own, number) -> {
                    NDArray x = leaf(own, number);
                    try (GradientCollector collector = open()) {
                        NDArray square = pause(x.square());
                        NDArray sum = pause(pause(square.mul(3)).add(square));
                        collector.backward(pause(sum.addi(x)));
                        assertRefused(IllegalStateException.class, this::open, "already");
                    }
                    assertValues(pause(x).getGradient(), 8 * number + 1);
                    try (GradientCollector later = open()) {
                        later.zeroGradients();
                    }
                    assertValues(x.getGradient(), 0);
                });
    }

    @Test
    void aThreadWithoutACollectorIsNotRecordedByItsCarriersLast() throws Exception {
        onEach(
                (own, number) -> {
                    NDArray x = leaf(own, number);
                    try (GradientCollector collector = open()) {
                        collector.backward(pause(x.mul(5)));
                    }
                    // A collector that read x would clear its gradient.
                    pause(pause(x).square());
                    assertValues(x.getGradient(), 5);
                });
    }

    @Test
    void transformsAndScopesWorkInsideACollector() throws Exception {
        try (Compiled<NDArray> cube = Transforms.compile(v -> pause(v.square()).mul(v).sum())) {
            cube.apply(manager.ones(new Shape(1)));
            onEach(
                    (own, number) -> {
                        NDArray x = leaf(own, number);
                        try (GradientCollector collector = open()) {
                            NDArray slope = pause(Transforms.grad(cube).apply(x));
                            NDArray mapped =
                                    Transforms.vmap(one -> pause(one.mul(x)).sum())
                                            .apply(own.arange(3f));
                            collector.backward(
                                    TraceScope.keeping(
                                            () -> pause(mapped.sum()).add(pause(slope)), List::of));
                        }
                        assertValues(x.getGradient(), 6 * number + 3);
                        try (Pullback<NDArray> back = Transforms.vjp(NDArray::square, x)) {
                            assertValues(pause(back).apply(x.onesLike()), 2 * number);
                        }
                    });
        }
    }

    @Test
    void arraysStartOnTheirOwnManagersDevice() throws Exception {
        onEach(
                (own, number) -> {
                    Device device = number % 3 == 0 ? Device.cpu() : Device.of("vcpu", number % 3);
                    NDManager there = pause(own.newSubManager(device));
                    assertEquals(device, pause(there.randomNormal(new Shape(4))).getDevice());
                    assertEquals(device, there.eye(3).getDevice());
                });
    }

    @Test
    void threadsInsideCallbacksShareOneManager() throws Exception {
        NDArray shared = manager.ones(new Shape(4));
        onEach(
                (own, number) -> {
                    NDArray slope =
                            Transforms.grad(
                                            v -> {
                                                for (int each = 0; each < 50; each++) {
                                                    shared.add(shared).close();
                                                }
                                                return v.mul(number);
                                            })
                                    .apply(own.create(1f));
                    assertValues(slope, number);
                });
    }
}
