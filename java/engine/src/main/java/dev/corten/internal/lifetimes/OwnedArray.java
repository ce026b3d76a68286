package dev.corten.internal.lifetimes;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;

import dev.corten.internal.bridge.Sites;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * DJL's ownership rules for an array.
 *
 * <p>A new array joins its manager's linked list, which needs no id. Once moved or lent it is kept
 * under its id instead, through DJL's own methods, so loans and foreign managers work as DJL
 * expects. An array's lock may be held while taking a manager's, but never the reverse.
 */
public abstract class OwnedArray implements NDArray {

    /** What closed an array. */
    public enum Ending {
        CLOSE,
        MANAGER,
        INTERN,
        SCOPE,
        TRANSFORM
    }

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

    private Ending ending;

    /** While on loan: the manager that lent it, then its borrowers in order. */
    private List<NDManager> loans;

    /** Present while no manager will close this array. */
    private Watch<OwnedArray> watch;

    /** Frees the contents. May be called more than once. */
    protected abstract void release();

    /** Frees what is native without referring to this object. */
    public Runnable releaser() {
        return () -> {};
    }

    /** Joins a first manager and the thread's scope, or is released if the manager refuses. */
    protected final void register(NDManager first) {
        manager = first;
        try {
            if (!(first instanceof OwningManager own && own.link(this))) {
                first.attachInternal(getUid(), this);
                keyed = true;
            }
        } catch (RuntimeException | Error e) {
            release();
            throw e;
        }
        NDScope.register(this);
        TraceScope.register(this);
    }

    /** Whether this belongs to a transform. */
    protected boolean isTraced() {
        return false;
    }

    final boolean isDetached() {
        return claimed && OwningManager.isRoot(manager);
    }

    /** Called when the transformed function that made this array ends. */
    final void leaveTrace(boolean rulesMayNeedIt) {
        if (isReleased()) {
            return;
        }
        if ((claimed || rulesMayNeedIt) && !isTraced()) {
            if (!claimed) {
                detach();
            }
        } else {
            close(Ending.TRANSFORM);
        }
    }

    @Override
    public final NDManager getManager() {
        return manager;
    }

    @Override
    public final synchronized void attach(NDManager target) {
        moveTo(target, () -> target.attachInternal(getUid(), this));
        loans = null;
        claimed = true;
    }

    @Override
    public final synchronized void tempAttach(NDManager borrower) {
        List<NDManager> chain = loans != null ? loans : new ArrayList<>(List.of(manager));
        // DJL closes a loan whose home has closed, so an earlier borrower must not be named as
        // that.
        NDManager home = chain.get(0).isOpen() ? chain.get(0) : manager;
        moveTo(borrower, () -> borrower.tempAttachInternal(home, getUid(), this));
        if (chain.lastIndexOf(borrower) < 1) {
            chain.add(borrower);
        }
        loans = chain;
    }

    @Override
    public final synchronized void returnResource(NDManager home) {
        if (isReleased()) {
            return;
        }
        if (loans != null) {
            loans.subList(1, loans.size()).removeIf(borrower -> !borrower.isOpen());
            for (int last = loans.size() - 1; last > 0; last--) {
                if (returnTo(loans.get(last))) {
                    return;
                }
            }
            loans = null;
        }
        if (!returnTo(home)) {
            close();
        }
    }

    /** Returns false if the manager has just closed. */
    private boolean returnTo(NDManager target) {
        try {
            moveTo(target, () -> target.attachUncappedInternal(getUid(), this));
            return true;
        } catch (IllegalStateException closed) {
            return false;
        }
    }

    @Override
    public final synchronized void detach() {
        leaveManager();
        manager = OwningManager.root();
        loans = null;
        watch();
        claimed = true;
    }

    @Override
    public final void close() {
        close(manager.isOpen() ? Ending.CLOSE : Ending.MANAGER);
    }

    public final void close(Ending cause) {
        end(cause);
        OwnedList list = listedIn;
        if (list == null || !list.remove(this)) {
            leaveManager();
        }
    }

    final void end(Ending cause) {
        if (ending == null) {
            ending = cause;
        }
        release();
    }

    /** Frees the contents once this is unreachable, since the root manager never will. */
    public final void watch() {
        watch = new Watch<>(this, releaser());
    }

    /** Joins before leaving, so that an array which is refused stays where it was. */
    private synchronized void moveTo(NDManager target, Runnable join) {
        checkOpen();
        if (target != manager) {
            join.run();
            leaveManager();
            manager = target;
            keyed = true;
            if (OwningManager.isRoot(target)) {
                watch();
            }
        }
    }

    private synchronized void leaveManager() {
        if (watch != null) {
            watch.cancel();
            watch = null;
        }
        OwnedList list = listedIn;
        if (list != null) {
            list.remove(this);
        } else if (keyed) {
            keyed = false;
            manager.detachInternal(uid);
        }
    }

    protected final void checkOpen() {
        if (isReleased()) {
            throw closedError();
        }
    }

    public final IllegalStateException closedError() {
        String message =
                describe()
                        + switch (Objects.requireNonNullElse(ending, Ending.CLOSE)) {
                            case CLOSE ->
                                    " is closed: it or its NDScope was closed, not its manager";
                            case MANAGER ->
                                    " is closed: its manager '"
                                            + manager.getName()
                                            + "' was closed";
                            case INTERN -> " is closed: intern gave its contents to another array";
                            case SCOPE ->
                                    " was closed when its scoped block ended: make it part of the"
                                            + " result, or detach it";
                            case TRANSFORM ->
                                    " has escaped from a transformed function, and was closed when"
                                            + " that returned: make it a result instead";
                        };
        Sites sites = sites();
        return sites == null ? new IllegalStateException(message) : sites.explain(message);
    }

    /** Null unless they were recorded. */
    protected Sites sites() {
        return null;
    }

    /** What is known of this array without its contents. */
    protected String describe() {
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
    public final void inheritName(String inherited) {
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
