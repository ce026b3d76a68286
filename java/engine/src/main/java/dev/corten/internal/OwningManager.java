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

    private final OwnedList created = new OwnedList();

    /** Set under the lock, unlike DJL's flag, so that nothing can join while members are closed. */
    private boolean closing;

    /**
     * Whether an error stopped DJL's closing part of the way, which it would never take up again.
     */
    private volatile boolean isHalfClosed;

    OwningManager(NDManager parent, Device device) {
        super(parent, device);
    }

    /** Takes a new array, or returns false if it is to be attached under its id instead. */
    boolean link(OwnedArray array) {
        checkNotCapped();
        if (!created.add(array)) {
            throw closedError();
        }
        return true;
    }

    final void checkNotCapped() {
        if (capped.get()) {
            throw new IllegalStateException(
                    "the manager '" + getName() + "' is capped, so it takes no new arrays");
        }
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
        arrays.addAll(created.snapshot());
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
        if (isHalfClosed) {
            closed.set(false);
            isHalfClosed = false;
        }
        try {
            super.close();
        } catch (Error e) {
            isHalfClosed = true;
            throw e;
        }
        created.close();
    }

    final void checkOpen() {
        if (closing) {
            throw closedError();
        }
    }

    private IllegalStateException closedError() {
        return new IllegalStateException("the manager '" + getName() + "' is closed");
    }
}
