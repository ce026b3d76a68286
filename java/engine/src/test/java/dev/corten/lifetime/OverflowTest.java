package dev.corten.lifetime;

import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.GradientCollector;

import dev.corten.internal.lifetimes.TraceScope;

import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * Overflows the stack at each depth of a call, and then uses what the call was using. It takes a
 * process of its own, since an overflow in a class's initializer would spoil later tests.
 */
class OverflowTest {

    @Test
    void noOverflowLeavesALockHeldOrAListBroken() throws Exception {
        new Jvm(OverflowTest.class).expect(0, "survived");
    }

    public static void main(String[] arguments) throws Exception {
        FutureTask<String> rounds = new FutureTask<>(OverflowTest::rounds, "survived");
        Thread thread = new Thread(null, rounds, "overflowing", 256 << 10);
        thread.setDaemon(true);
        thread.start();
        System.out.println(rounds.get(2, TimeUnit.MINUTES));
    }

    /** They meet the code both interpreted and compiled. */
    private static void rounds() {
        closeFamily(Runnable::run);
        for (int round = 0; round < 10; round++) {
            // Without a native call before it, joining is the deepest part.
            survives(manager -> manager.create("text").close());
            survives(NDManager::getManagedArrays);
            survives(manager -> manager.create(1f).neg().close());
            survives(manager -> manager.create(1f).detach());
            survives(manager -> manager.newSubManager(Device.of("vcpu", 0)).ones(new Shape(2)));
            survives(manager -> TraceScope.keeping(() -> manager.create(1f).neg(), List::of));
            survives(OverflowTest::differentiate);
            closeFamily(OverflowTest::atEveryDepth);
        }
    }

    /** Tries the work at the end of the stack, and a frame higher each time that it fails. */
    private static void atEveryDepth(Runnable work) {
        try {
            atEveryDepth(work);
        } catch (StackOverflowError e) {
            work.run();
        }
    }

    private static void survives(Consumer<NDManager> work) {
        List<NDArray> arrays;
        try (NDManager manager = NDManager.newBaseManager()) {
            work.accept(manager);
            atEveryDepth(() -> work.accept(manager));
            work.accept(manager);
            NDArray later = manager.arange(2f);
            assertValues(later.add(later), 0, 2);
            atEveryDepth(later::close);
            NDArray last = manager.arange(2f);
            arrays = manager.getManagedArrays();
            assertTrue(arrays.stream().anyMatch(array -> array == last));
        }
        assertTrue(arrays.stream().allMatch(NDArray::isReleased));
    }

    private static void differentiate(NDManager manager) {
        NDArray x = manager.create(3f);
        x.setRequiresGradient(true);
        try (GradientCollector collector = manager.getEngine().newGradientCollector()) {
            collector.backward(x.square());
        }
        assertEquals(6, x.getGradient().getFloat());
    }

    /** A manager that failed to close does so the next time. */
    private static void closeFamily(Consumer<Runnable> attempts) {
        NDManager parent = NDManager.newBaseManager();
        NDManager child = parent.newSubManager();
        List<NDArray> arrays = List.of(parent.create(1f), child.create(2f), child.create(3f));
        arrays.get(2).attach(parent);
        attempts.accept(parent::close);
        assertTrue(arrays.stream().allMatch(NDArray::isReleased));
    }
}
