package dev.corten.internal.lifetimes;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/**
 * The arrays that a manager created, linked through their own fields.
 *
 * <p>Every operation adds one and every close removes one. A monitor costs two atomic instructions
 * each time, and this spin lock, held for a few writes, costs one.
 *
 * <p>Any call may overflow the stack, even {@link #unlock}. So a failure frees the lock with a
 * plain assignment, and the methods that change links call nothing.
 */
final class OwnedList {

    /**
     * The garbage collector charges a fence for each reference that is stored in an old object. So
     * the newest array, which is often closed at once, waits unlinked in an object that is kept
     * young.
     */
    private static final class Front {
        private OwnedArray waiting;
        private OwnedArray newest;
        private int uses;
    }

    private static final int FRONT_USES = 1024;

    private static final int SPINS = 100;
    private static final long PAUSE_NANOS = 10_000;
    private static final VarHandle LOCKED;

    static {
        try {
            LOCKED = MethodHandles.lookup().findVarHandle(OwnedList.class, "locked", int.class);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    private volatile int locked;
    private Front front = new Front();
    private boolean closed;

    /** Returns false once the list is closed. */
    boolean add(OwnedArray array) {
        lock();
        try {
            boolean isOpen = !closed;
            if (isOpen) {
                linkWaiting();
                if (++front.uses >= FRONT_USES) {
                    Front young = new Front();
                    young.newest = front.newest;
                    front = young;
                }
                array.listedIn = this;
                front.waiting = array;
            }
            unlock();
            return isOpen;
        } catch (Error e) {
            locked = 0;
            throw e;
        }
    }

    /** Returns whether the array was in the list. */
    boolean remove(OwnedArray array) {
        lock();
        try {
            boolean isListed = array.listedIn == this;
            if (isListed) {
                unlink(array);
            }
            unlock();
            return isListed;
        } catch (Error e) {
            locked = 0;
            throw e;
        }
    }

    List<OwnedArray> snapshot() {
        List<OwnedArray> arrays = new ArrayList<>();
        lock();
        try {
            linkWaiting();
            for (OwnedArray array = front.newest; array != null; array = array.next) {
                arrays.add(array);
            }
            return arrays;
        } finally {
            locked = 0;
        }
    }

    /** Releases every member, outside the lock. Each is listed until then, in case that fails. */
    void close() {
        for (OwnedArray array = closeAfter(null); array != null; array = closeAfter(array)) {
            array.end(OwnedArray.Ending.MANAGER);
        }
    }

    /** Returns the next array to release. */
    private OwnedArray closeAfter(OwnedArray released) {
        lock();
        try {
            closed = true;
            linkWaiting();
            if (released != null && released.listedIn == this) {
                unlink(released);
            }
            OwnedArray array = front.newest;
            unlock();
            return array;
        } catch (Error e) {
            locked = 0;
            throw e;
        }
    }

    private void linkWaiting() {
        OwnedArray array = front.waiting;
        if (array != null) {
            array.next = front.newest;
            if (front.newest != null) {
                front.newest.previous = array;
            }
            front.newest = array;
            front.waiting = null;
        }
    }

    private void unlink(OwnedArray array) {
        array.listedIn = null;
        if (array == front.waiting) {
            front.waiting = null;
            return;
        }
        if (array.previous == null) {
            front.newest = array.next;
        } else {
            array.previous.next = array.next;
        }
        if (array.next != null) {
            array.next.previous = array.previous;
        }
        array.previous = null;
        array.next = null;
    }

    private void lock() {
        if (!LOCKED.compareAndSet(this, 0, 1)) {
            awaitLock();
        }
    }

    /** Parks, because yielding does nothing on a virtual thread that is inside a native call. */
    private void awaitLock() {
        for (int tries = 0; locked != 0 || !LOCKED.compareAndSet(this, 0, 1); tries++) {
            if (tries < SPINS) {
                Thread.onSpinWait();
            } else {
                LockSupport.parkNanos(PAUSE_NANOS);
            }
        }
    }

    private void unlock() {
        LOCKED.setRelease(this, 0);
    }
}
