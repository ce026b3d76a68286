package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.bridge.Native;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;

/** DJL's rules of ownership. Every test must end with as many native arrays as it began with. */
class OwnershipTest {

    private final NDManager manager = NDManager.newBaseManager();
    private long liveAtStart;

    /** Not in the constructor, which runs before earlier tests' garbage is collected. */
    @BeforeEach
    void count() {
        liveAtStart = Native.liveArrays();
    }

    @AfterEach
    void nothingIsLeft() {
        manager.close();
        assertEquals(liveAtStart, Native.liveArrays());
    }

    @Test
    void aHandleHasALifeAndValuesOfItsOwn() {
        NDArray source = manager.create(new float[] {1, 2});
        long handle = Corten.toHandle(source);
        source.addi(1).close();
        NDArray back = Corten.fromHandle(manager, handle);
        Native.close(handle);
        assertValues(back, 1, 2);
        assertRefused(
                IllegalStateException.class, () -> Corten.fromHandle(manager, handle), "closed");
        assertRefused(IllegalStateException.class, () -> Corten.toHandle(source), "closed");
    }

    @Test
    void aManagerClosesItsArraysChildrenAndOtherResources() {
        NDManager child = manager.newSubManager();
        NDArray array = child.create(1f);
        AtomicInteger closes = new AtomicInteger();
        child.attachInternal("other", closes::incrementAndGet);
        manager.close();
        manager.close();
        assertTrue(array.isReleased());
        assertFalse(child.isOpen());
        assertEquals(1, closes.get());
        assertRefused(IllegalStateException.class, () -> child.create(1f), "manager", "closed");
        assertRefused(IllegalStateException.class, manager::newSubManager, "closed");
    }

    @Test
    void aResultBelongsToTheReceiversManagerUnlessAnotherIsNamed() {
        NDManager other = manager.newSubManager();
        NDArray array = manager.arange(4);
        assertSame(manager, array.add(other.arange(4)).getManager());
        assertSame(other, array.get(other, new NDIndex(":2")).getManager());
        assertSame(other, array.take(other, manager.create(1)).getManager());
    }

    @Test
    void closingTwiceDoesNothingAndUseNamesTheArray() {
        NDArray array = manager.arange(3);
        array.setName("steps");
        array.close();
        NDArray reusesTheSlot = manager.arange(2);
        array.close();
        assertValues(reusesTheSlot, 0, 1);
        assertRefused(IllegalStateException.class, () -> array.add(1), "'steps'", "closed");
        assertRefused(
                IllegalStateException.class, () -> reusesTheSlot.add(array), "'steps'", "closed");
        assertRefused(IllegalStateException.class, array::getShape, "closed");
        assertTrue(array.toString().contains("closed"));
        assertEquals(1, manager.getManagedArrays().size());
    }

    @Test
    void aViewOutlivesItsSourceAndWritesDoNotReachIt() {
        NDArray source = manager.arange(6f);
        NDArray view = source.reshape(2, 3).transpose();
        assertSame(source, source.addi(10));
        view.muli(2);
        assertValues(source, 10, 11, 12, 13, 14, 15);
        source.close();
        assertValues(view, 0, 6, 2, 8, 4, 10);
    }

    @Test
    void attachMovesAndDetachLeavesUnowned() {
        NDManager first = manager.newSubManager();
        NDManager second = manager.newSubManager();
        NDArray moved = first.create(1);
        NDArray detached = first.create(2);
        moved.attach(second);
        detached.detach();
        first.close();
        assertSame(second, moved.getManager());
        assertValues(moved.add(detached), 3);
        assertRefused(IllegalStateException.class, () -> moved.attach(first), "closed");
        second.close();
        assertTrue(moved.isReleased());
        assertValues(detached, 2);
        detached.close();
    }

    @Test
    void loansNestAndGoHome() {
        NDArray array = manager.create(1);
        NDManager outer = manager.newSubManager();
        NDManager inner = manager.newSubManager();
        array.tempAttach(outer);
        array.tempAttach(inner);
        NDArray derived = array.add(1);
        assertSame(inner, array.getManager());
        inner.close();
        assertTrue(derived.isReleased());
        assertSame(outer, array.getManager());
        outer.close();
        assertSame(manager, array.getManager());
        assertValues(array, 1);
    }

    @Test
    void aLoanEndsWhenItIsMovedOrClosedOrItsHomeCloses() {
        NDManager home = manager.newSubManager();
        NDManager borrower = manager.newSubManager();
        NDArray moved = home.create(1);
        NDArray closed = home.create(2);
        NDArray orphan = home.create(3);
        borrower.tempAttachAll(moved, closed, orphan);
        moved.attach(manager);
        closed.close();
        home.close();
        assertValues(orphan, 3);
        borrower.close();
        assertTrue(orphan.isReleased());
        assertSame(manager, moved.getManager());
        assertValues(moved, 1);
        assertThrows(
                IllegalStateException.class, () -> moved.tempAttach(manager.getParentManager()));
    }

    @Test
    void aCappedManagerTakesOnlyChildrenAndReturningLoans() {
        NDArray array = manager.arange(4);
        manager.cap();
        assertRefused(IllegalStateException.class, () -> array.add(1), "capped");
        assertRefused(IllegalStateException.class, () -> array.split(2), "capped");
        try (NDManager child = manager.newSubManager()) {
            assertRefused(
                    IllegalStateException.class, () -> child.create(1).attach(manager), "capped");
            array.tempAttach(child);
            assertValues(array.sum(), 6);
        }
        assertSame(manager, array.getManager());
        assertEquals(liveAtStart + 1, Native.liveArrays());
    }

    @Test
    void aScopeClosesWhatWasMadeInsideIt() {
        NDArray before = manager.create(1);
        NDArray inside;
        NDArray kept;
        try (NDScope scope = new NDScope()) {
            scope.suppressNotUsedWarning();
            inside = before.add(1);
            kept = inside.add(1);
            NDScope.unregister(kept);
        }
        assertTrue(inside.isReleased());
        assertValues(kept.add(before), 4);
    }

    @Test
    void internTakesOverContentsAndKeepsNameAndManager() {
        NDArray array = manager.arange(3);
        array.setName("kept");
        assertEquals(new Shape(3), array.getShape());
        assertEquals(DataType.INT32, array.getDataType());
        NDArray other = manager.newSubManager().ones(new Shape(1, 2));
        array.intern(other);
        array.intern(array);
        assertTrue(other.isReleased());
        assertEquals(manager.ones(new Shape(1, 2)), array);
        assertEquals(new Shape(1, 2), array.getShape());
        assertEquals("kept", array.getName());
        assertSame(manager, array.getManager());
    }

    @Test
    void closingOnAnotherThreadGivesARightResultOrAnException() throws Exception {
        ExecutorService threads = Executors.newSingleThreadExecutor();
        for (int round = 0; round < 200; round++) {
            NDManager racing = manager.newSubManager();
            NDArray array = racing.ones(new Shape(50_000));
            Future<?> reader =
                    threads.submit(
                            () ->
                                    assertThrows(
                                            IllegalStateException.class,
                                            () -> {
                                                while (true) {
                                                    assertEquals(
                                                            100_000,
                                                            array.add(array).sum().getFloat());
                                                }
                                            }));
            Thread.sleep(0, round % 2);
            racing.close();
            reader.get();
        }
        threads.shutdown();
    }
}
