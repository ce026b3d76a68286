package dev.corten.internal.lifetimes;

import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Frees something native once its Java owner is unreachable. */
public class Watch<T> extends WeakReference<T> {

    private static final ReferenceQueue<Object> UNREACHABLE = new ReferenceQueue<>();

    /** A reference that is itself unreachable would never be queued. */
    private static final Set<Watch<?>> ACTIVE = ConcurrentHashMap.newKeySet();

    private static volatile boolean hasReclaimer;

    private final Runnable free;

    /** The action must not refer to the owner, or wait for a lock. */
    public Watch(T owner, Runnable free) {
        super(owner, UNREACHABLE);
        this.free = free;
        if (!hasReclaimer) {
            startReclaimer();
        }
        ACTIVE.add(this);
        Reference.reachabilityFence(owner);
    }

    private static synchronized void startReclaimer() {
        if (!hasReclaimer) {
            Thread thread = new Thread(null, Watch::reclaimForever, "Corten reclaimer", 0, false);
            thread.setContextClassLoader(null);
            thread.setDaemon(true);
            thread.start();
            hasReclaimer = true;
        }
    }

    static int count() {
        return ACTIVE.size();
    }

    /** Runs the garbage collector, and returns when all that it found has been freed. */
    public static void collect() {
        if (!ACTIVE.isEmpty()) {
            System.gc();
            ACTIVE.stream().filter(watch -> watch.refersTo(null)).forEach(Watch::reclaim);
        }
    }

    private static void reclaimForever() {
        while (true) {
            try {
                ((Watch<?>) UNREACHABLE.remove()).reclaim();
            } catch (InterruptedException containerIsStopping) {
                return;
            } catch (VirtualMachineError e) {
                // The watch is still active, so the next call of collect tries it again.
                continue;
            }
        }
    }

    public final void cancel() {
        ACTIVE.remove(this);
    }

    /** Stays active until it is done, so that {@link #collect} waits for it. */
    public final synchronized void reclaim() {
        if (ACTIVE.contains(this)) {
            free.run();
            cancel();
        }
    }
}
