package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.training.GradientCollector;

import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.VirtualThreads;
import dev.corten.internal.lifetimes.NativeObject;

import java.lang.ref.WeakReference;
import java.util.function.Supplier;

/**
 * Records the thread that opened it, until it is closed or unreachable. A trainer's also records
 * guests: other threads, from their forward pass to their backward pass.
 */
public final class CortenGradientCollector implements GradientCollector {

    private static final ThreadLocal<WeakReference<CortenGradientCollector>> JOINED =
            new ThreadLocal<>();

    private final long opener = Thread.currentThread().getId();
    private final long handle = Native.openCollector(opener);
    private final NativeObject collector = new NativeObject("the gradient collector", handle);
    private final boolean takesGuests;

    /** Set before any call, so that no error can keep the thread from opening another. */
    private volatile boolean closed;

    private CortenGradientCollector(boolean takesGuests) {
        this.takesGuests = takesGuests;
    }

    public static CortenGradientCollector open(boolean takesGuests) {
        if (hasOwn()) {
            throw new IllegalStateException(
                    "this thread already has an open gradient collector: close it first");
        }
        CortenGradientCollector opened = new CortenGradientCollector(takesGuests);
        try {
            opened.join();
        } catch (Error e) {
            opened.closed = true;
            throw e;
        }
        return opened;
    }

    /** The open collector that records this thread, or null. */
    private static CortenGradientCollector joined() {
        WeakReference<CortenGradientCollector> reference = JOINED.get();
        CortenGradientCollector joined = reference == null ? null : reference.get();
        return joined == null || joined.closed ? null : joined;
    }

    private static boolean hasOwn() {
        CortenGradientCollector joined = joined();
        return joined != null && joined.opener == Thread.currentThread().getId();
    }

    /** The collector that each native must be told of with {@link #during}, or null. */
    static CortenGradientCollector ofVirtualThread() {
        return VirtualThreads.isCurrent() ? joined() : null;
    }

    <T> T during(Supplier<T> call) {
        return VirtualThreads.inside(work -> Native.withCollector(handle, work), call);
    }

    private void join() {
        JOINED.set(new WeakReference<>(this));
        if (!VirtualThreads.isCurrent()) {
            Native.joinCollector(handle);
        }
    }

    /** Records this thread as a guest if it is free to be one, and returns whether it is. */
    public boolean admit() {
        boolean isGuest = takesGuests && !closed && !hasOwn() && Native.canJoinCollector();
        if (isGuest) {
            join();
        }
        return isGuest;
    }

    /** Stops recording this thread, which is a guest. */
    public static void dismiss() {
        JOINED.remove();
        if (!VirtualThreads.isCurrent()) {
            Native.leaveCollector();
        }
    }

    @Override
    public void backward(NDArray target) {
        boolean isGuest = admit();
        try {
            collector.use(own -> Calls.update(h -> Native.backward(own, h[0]), target));
        } finally {
            if (isGuest) {
                dismiss();
            }
        }
    }

    @Override
    public void zeroGradients() {
        Native.zeroGradients(opener);
    }

    @Override
    public void close() {
        closed = true;
        collector.close();
    }
}
