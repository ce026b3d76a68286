package dev.corten.internal;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDResource;

import dev.corten.internal.bridge.Devices;
import dev.corten.internal.lifetimes.OwnedArray;
import dev.corten.internal.lifetimes.Pressure;
import dev.corten.internal.lifetimes.Watch;

import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Holds its arrays and sub-managers weakly, and frees those that become unreachable. */
public final class CollectingManager extends CortenNDManager {

    /**
     * Those with a loan, or a resource that only closing can free, which their parents must not
     * lose.
     */
    private static final Set<CollectingManager> PINNED = ConcurrentHashMap.newKeySet();

    private static final class Member extends Watch<AutoCloseable> implements AutoCloseable {

        Member(AutoCloseable resource, Runnable free) {
            super(resource, free);
        }

        @Override
        public void close() {
            AutoCloseable resource = get();
            if (resource instanceof NDArray array) {
                array.close();
            } else if (resource instanceof NDManager child) {
                child.close();
            }
            reclaim();
        }
    }

    private CollectingManager(NDManager parent, Device device) {
        super(parent, Devices.checked(device));
    }

    public static NDManager create(Device device) {
        return new CollectingManager(ROOT, device);
    }

    /** See {@link Corten#collect}. */
    public static void collect() {
        Watch.collect();
    }

    @Override
    public NDManager newSubManager(Device device) {
        Pressure.relieve();
        CollectingManager child = new CollectingManager(this, device);
        attachUncappedInternal(child.uid, child);
        return child;
    }

    @Override
    protected boolean link(OwnedArray array) {
        checkNotCapped();
        Pressure.relieve();
        return false;
    }

    @Override
    public synchronized void attachUncappedInternal(String id, AutoCloseable resource) {
        checkOpen();
        if (tempResources.containsKey(id)) {
            super.attachUncappedInternal(id, resource);
        } else if (resource instanceof OwnedArray array) {
            holdWeakly(id, array, array.releaser());
        } else if (resource instanceof CollectingManager) {
            holdWeakly(id, resource, () -> {});
        } else {
            PINNED.add(this);
            super.attachUncappedInternal(id, resource);
        }
    }

    @Override
    public synchronized void tempAttachInternal(NDManager home, String id, NDResource resource) {
        super.tempAttachInternal(home, id, resource);
        PINNED.add(this);
    }

    private void holdWeakly(String id, AutoCloseable resource, Runnable release) {
        Runnable free =
                () -> {
                    release.run();
                    resources.remove(id);
                };
        if (resources.put(id, new Member(resource, free)) instanceof Member earlier) {
            earlier.cancel();
        }
    }

    /** Unlike DJL's, this also works while closing, so that an array that moves out is spared. */
    @Override
    public synchronized void detachInternal(String id) {
        if (resources.get(id) instanceof Member member) {
            member.cancel();
            resources.remove(id);
        }
        super.detachInternal(id);
    }

    @Override
    public List<NDArray> getManagedArrays() {
        List<NDArray> arrays = super.getManagedArrays();
        for (AutoCloseable held : resources.values()) {
            AutoCloseable resource = held instanceof Member member ? member.get() : null;
            if (resource instanceof NDArray array) {
                arrays.add(array);
            } else if (resource instanceof NDManager child) {
                arrays.addAll(child.getManagedArrays());
            }
        }
        return arrays;
    }

    @Override
    public void close() {
        super.close();
        PINNED.remove(this);
    }
}
