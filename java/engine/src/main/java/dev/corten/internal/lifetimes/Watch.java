package dev.corten.internal.lifetimes;

import dev.corten.internal.bridge.Native;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Frees something native once its Java owner is unreachable. */
public class Watch<T> extends WeakReference<T> implements Runnable {

    private static final ReferenceQueue<Object> UNREACHABLE = new ReferenceQueue<>();

    /** A reference that is itself unreachable would never be queued. */
    private static final Set<Watch<?>> ACTIVE = ConcurrentHashMap.newKeySet();

    /** A loan that ends lets go of more, but other threads may end loans all the time. */
    private static final int MOST_PASSES = 3;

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
            // It ends when this class is unloaded.
            Native.startReclaimer(UNREACHABLE, new PhantomReference<>(Watch.class, UNREACHABLE));
            hasReclaimer = true;
        }
    }

    static int count() {
        return ACTIVE.size();
    }

    /** Runs the garbage collector, and returns when all that it found has been freed. */
    public static void collect() {
        for (int pass = 0; pass < MOST_PASSES && !ACTIVE.isEmpty(); pass++) {
            long loans = Loan.ENDED.get();
            System.gc();
            ACTIVE.stream().filter(watch -> watch.refersTo(null)).forEach(Watch::reclaim);
            if (Loan.ENDED.get() == loans) {
                return;
            }
        }
    }

    @Override
    public final void run() {
        reclaim();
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
