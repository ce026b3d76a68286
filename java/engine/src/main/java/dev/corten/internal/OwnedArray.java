package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;

/**
 * DJL's ownership rules for an array.
 *
 * <p>A new array joins its manager's linked list, which needs no id. Once moved or lent it is kept
 * under its id instead, through DJL's own methods, so loans and foreign managers work as DJL
 * expects. An array's lock may be held while taking a manager's, but never the reverse.
 */
abstract class OwnedArray implements NDArray {

    /** The list that holds this array, and the neighbours there. Guarded by its lock. */
    OwnedList listedIn;

    OwnedArray previous;
    OwnedArray next;

    private NDManager manager;
    private boolean keyed;
    private String uid;
    private String name;

    /**
     * Whether its user has named or placed it, and so may want it after a transformed function
     * returns.
     */
    private boolean claimed;

    private boolean closedByTrace;

    /** Frees the contents. May be called more than once. */
    abstract void release();

    /** Joins a first manager and the thread's scope, or is released if the manager refuses. */
    final void register(NDManager first) {
        manager = first;
        try {
            if (first instanceof OwningManager own) {
                own.link(this);
            } else {
                first.attachInternal(getUid(), this);
                keyed = true;
            }
        } catch (RuntimeException e) {
            release();
            throw e;
        }
        NDScope.register(this);
        TraceScope.register(this);
    }

    /** Whether this belongs to a transform. */
    boolean isTraced() {
        return false;
    }

    /** Called when the transformed function that made this array ends. */
    final void leaveTrace() {
        if (!isReleased() && (!claimed || isTraced())) {
            closedByTrace = true;
            close();
        }
    }

    @Override
    public final NDManager getManager() {
        return manager;
    }

    @Override
    public final void attach(NDManager target) {
        moveTo(target, () -> target.attachInternal(getUid(), this));
        claimed = true;
    }

    @Override
    public final void tempAttach(NDManager borrower) {
        moveTo(borrower, () -> borrower.tempAttachInternal(manager, getUid(), this));
    }

    @Override
    public final synchronized void returnResource(NDManager home) {
        if (isReleased()) {
            return;
        }
        try {
            moveTo(home, () -> home.attachUncappedInternal(getUid(), this));
        } catch (IllegalStateException homeHasJustClosed) {
            close();
        }
    }

    @Override
    public final synchronized void detach() {
        leaveManager();
        manager = CortenNDManager.ROOT;
        claimed = true;
    }

    @Override
    public final void close() {
        release();
        OwnedList list = listedIn;
        if (list == null || !list.remove(this)) {
            leaveManager();
        }
    }

    /** Joins before leaving, so that an array which is refused stays where it was. */
    private synchronized void moveTo(NDManager target, Runnable join) {
        checkOpen();
        if (target != manager) {
            join.run();
            leaveManager();
            manager = target;
            keyed = true;
        }
    }

    private synchronized void leaveManager() {
        OwnedList list = listedIn;
        if (list != null) {
            list.remove(this);
        } else if (keyed) {
            keyed = false;
            manager.detachInternal(uid);
        }
    }

    final void checkOpen() {
        if (closedByTrace) {
            throw new IllegalStateException(
                    describe()
                            + " has escaped from a transformed function, and was closed when that"
                            + " returned: make it a result instead");
        }
        if (isReleased()) {
            throw new IllegalStateException(
                    describe()
                            + " is closed"
                            + (manager.isOpen() ? "" : ", and so is its manager"));
        }
    }

    /** What is known of this array without its contents. */
    String describe() {
        return name == null ? "the array" : "the array '" + name + "'";
    }

    @Override
    public final synchronized String getUid() {
        if (uid == null) {
            uid = NDManager.nextUid();
        }
        return uid;
    }

    @Override
    public final String getName() {
        return name;
    }

    @Override
    public final void setName(String name) {
        this.name = name;
        claimed |= name != null;
    }

    /** Takes the name of the array that this one was made from. */
    final void inheritName(String inherited) {
        name = inherited;
    }

    /** Compares shape, data type and contents. */
    @Override
    public final boolean equals(Object other) {
        if (other == this) {
            return true;
        }
        return other instanceof NDArray array
                && !isReleased()
                && !array.isReleased()
                && contentEquals(array);
    }

    /** Constant, because everything that {@link #equals} compares can change. */
    @Override
    public final int hashCode() {
        return 0;
    }

    @Override
    public final String toString() {
        return toDebugString();
    }
}
