package dev.corten.internal.lifetimes;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.ndarray.BaseNDManager;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDResource;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** DJL's ownership rules for a manager, with a cheap list for the arrays that it creates. */
public abstract class OwningManager extends BaseNDManager {

    private static volatile RootManager root;

    private final OwnedList created = new OwnedList();

    /** Set under the lock, unlike DJL's flag, so that nothing can join while members are closed. */
    private boolean closing;

    /**
     * Whether an error stopped DJL's closing part of the way, which it would never take up again.
     */
    private volatile boolean isHalfClosed;

    /** For each device that arrays have moved to, their manager. Null until one moves. */
    private Map<Device, OwningManager> branches;

    /** The manager that this is a branch of, so that moving back and forth nests no deeper. */
    private volatile OwningManager trunk = this;

    protected OwningManager(NDManager parent, Device device) {
        super(parent, device);
    }

    protected static <T extends RootManager> T installRoot(T manager) {
        root = manager;
        return manager;
    }

    public static RootManager root() {
        if (root == null) {
            // Only other engines' managers have held arrays so far. Corten's first brings the root.
            Engine.getEngine(RootManager.ENGINE_NAME).newBaseManager(Device.cpu()).close();
        }
        return root;
    }

    static boolean isRoot(NDManager manager) {
        return manager == root;
    }

    /** DJL's blocks make arrays with an array's manager, and expect them on that array's device. */
    final OwningManager on(Device other) {
        if (other.equals(device) || isRoot(this)) {
            return this;
        }
        return trunk == this ? branch(other) : trunk.on(other);
    }

    private synchronized OwningManager branch(Device other) {
        if (branches == null) {
            branches = new HashMap<>();
        }
        OwningManager branch = branches.get(other);
        if (branch == null || !branch.isOpen()) {
            branch = (OwningManager) newSubManager(other);
            branch.trunk = this;
            branches.put(other, branch);
        }
        return branch;
    }

    /** Takes a new array, or returns false if it is to be attached under its id instead. */
    protected boolean link(OwnedArray array) {
        checkNotCapped();
        if (!created.add(array)) {
            throw closedError();
        }
        return true;
    }

    protected final void checkNotCapped() {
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

    /**
     * Closes the arrays that it has created and still holds. That costs less than a new manager
     * would.
     */
    public final void closeCreated() {
        for (OwnedArray array : created.snapshot()) {
            array.close();
        }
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

    protected final void checkOpen() {
        if (closing) {
            throw closedError();
        }
    }

    private IllegalStateException closedError() {
        return new IllegalStateException("the manager '" + getName() + "' is closed");
    }
}
