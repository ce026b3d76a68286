package dev.corten.internal.lifetimes;

import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.concurrent.atomic.AtomicLong;

/** Lets native code keep a Java object without keeping its class loader alive. */
public final class Loan {

    /** What a loan held is found only by the collection after the one that ends it. */
    static final AtomicLong ENDED = new AtomicLong();

    private Loan() {}

    /** The value stays while the reference is reachable, and the loader is. */
    public static <T> Reference<T> of(T value) {
        Reference<T> reference = new WeakReference<>(value);
        new Watch<>(
                reference,
                () -> {
                    Reference.reachabilityFence(value);
                    ENDED.incrementAndGet();
                });
        return reference;
    }
}
