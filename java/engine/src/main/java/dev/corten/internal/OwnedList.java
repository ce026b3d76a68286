package dev.corten.internal;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * The arrays that a manager created, linked through their own fields.
 *
 * <p>Every operation adds one and every close removes one. A monitor costs two atomic instructions
 * each time, and this spin lock, held for a few writes, costs one.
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

    private final AtomicInteger lock = new AtomicInteger();
    private Front front = new Front();
    private boolean closed;

    /** Returns false once the list is closed. */
    boolean add(OwnedArray array) {
        lock();
        try {
            if (closed) {
                return false;
            }
            linkWaiting();
            if (++front.uses == FRONT_USES) {
                Front young = new Front();
                young.newest = front.newest;
                front = young;
            }
            array.listedIn = this;
            front.waiting = array;
            return true;
        } finally {
            unlock();
        }
    }

    /** Returns whether the array was in the list. */
    boolean remove(OwnedArray array) {
        lock();
        try {
            if (array.listedIn != this) {
                return false;
            }
            unlink(array);
            return true;
        } finally {
            unlock();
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
            unlock();
        }
    }

    /** Releases every member, outside the lock. */
    void close() {
        for (OwnedArray array = closeAndTake(); array != null; array = closeAndTake()) {
            array.end(OwnedArray.Ending.MANAGER);
        }
    }

    private OwnedArray closeAndTake() {
        lock();
        try {
            closed = true;
            linkWaiting();
            OwnedArray array = front.newest;
            if (array != null) {
                unlink(array);
            }
            return array;
        } finally {
            unlock();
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
        while (!lock.compareAndSet(0, 1)) {
            Thread.yield();
        }
    }

    private void unlock() {
        lock.setRelease(0);
    }
}
