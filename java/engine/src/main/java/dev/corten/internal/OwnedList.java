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

    private final AtomicInteger lock = new AtomicInteger();
    private OwnedArray newest;
    private boolean closed;

    /** Returns false once the list is closed. */
    boolean add(OwnedArray array) {
        lock();
        try {
            if (closed) {
                return false;
            }
            array.listedIn = this;
            array.next = newest;
            if (newest != null) {
                newest.previous = array;
            }
            newest = array;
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
            for (OwnedArray array = newest; array != null; array = array.next) {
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
            OwnedArray array = newest;
            if (array != null) {
                unlink(array);
            }
            return array;
        } finally {
            unlock();
        }
    }

    private void unlink(OwnedArray array) {
        if (array.previous == null) {
            newest = array.next;
        } else {
            array.previous.next = array.next;
        }
        if (array.next != null) {
            array.next.previous = array.previous;
        }
        array.listedIn = null;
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
