package dev.corten.internal;

import ai.djl.Device;
import ai.djl.ndarray.BaseNDManager;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDResource;

import java.util.ArrayList;
import java.util.List;

/** DJL's ownership rules for a manager, with a cheap list for the arrays that it creates. */
abstract class OwningManager extends BaseNDManager {

    private OwnedArray newest;

    /** Set under the lock, unlike DJL's flag, so that nothing can join while members are closed. */
    private boolean closing;

    OwningManager(NDManager parent, Device device) {
        super(parent, device);
    }

    synchronized void link(OwnedArray array) {
        checkOpen();
        if (capped.get()) {
            throw new IllegalStateException(
                    "the manager '" + getName() + "' is capped, so it takes no new arrays");
        }
        array.listedIn = this;
        array.next = newest;
        if (newest != null) {
            newest.previous = array;
        }
        newest = array;
    }

    /** Returns whether the array was in the list. */
    final synchronized boolean unlink(OwnedArray array) {
        if (array.listedIn != this) {
            return false;
        }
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
        return true;
    }

    @Override
    public synchronized void attachUncappedInternal(String id, AutoCloseable resource) {
        checkOpen();
        super.attachUncappedInternal(id, resource);
    }

    @Override
    public synchronized void tempAttachInternal(NDManager home, String id, NDResource resource) {
        checkOpen();
        super.tempAttachInternal(home, id, resource);
    }

    @Override
    public List<NDArray> getManagedArrays() {
        List<NDArray> arrays = new ArrayList<>(super.getManagedArrays());
        // DJL goes on listing a loan after the array has been moved or closed.
        arrays.removeIf(
                array ->
                        array instanceof OwnedArray
                                && (array.isReleased() || !isAncestorOf(array.getManager())));
        synchronized (this) {
            for (OwnedArray array = newest; array != null; array = array.next) {
                arrays.add(array);
            }
        }
        return arrays;
    }

    private boolean isAncestorOf(NDManager other) {
        return other == this || other != null && isAncestorOf(other.getParentManager());
    }

    @Override
    public void close() {
        if (!(this instanceof SystemNDManager)) {
            synchronized (this) {
                closing = true;
            }
        }
        super.close();
        for (OwnedArray array = takeNewest(); array != null; array = takeNewest()) {
            array.release();
        }
    }

    private synchronized OwnedArray takeNewest() {
        OwnedArray array = newest;
        return array != null && unlink(array) ? array : null;
    }

    private void checkOpen() {
        if (closing) {
            throw new IllegalStateException("the manager '" + getName() + "' is closed");
        }
    }
}
