package dev.corten.internal.lifetimes;

import ai.djl.ndarray.NDArray;

import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.Supplier;

/** What a transformed function or a scoped block has made so far, to be closed when it ends. */
public final class TraceScope {

    /** Counts the scopes of all threads, so that arrays made outside any need not look for one. */
    private static final AtomicInteger OPEN = new AtomicInteger();

    private static final ThreadLocal<TraceScope> INNERMOST = new ThreadLocal<>();

    private final List<OwnedArray> arrays = new ArrayList<>();
    private final List<NativeObject> objects = new ArrayList<>();

    private final Set<NDArray> kept = Collections.newSetFromMap(new IdentityHashMap<>(0));

    private final TraceScope outer;
    private boolean hasRules;

    /** An overflowing stack can keep a scope from taking itself off its thread. */
    private boolean hasEnded;

    private TraceScope(TraceScope outer) {
        this.outer = outer;
    }

    public static <T> T around(Supplier<T> body) {
        TraceScope scope = new TraceScope(innermost());
        try {
            return scope.run(body);
        } finally {
            scope.objects.forEach(NativeObject::close);
            scope.arrays.forEach(array -> array.leaveTrace(scope.hasRules));
        }
    }

    /**
     * Closes the arrays that a block makes, but for the detached ones and those in its result.
     * Unlike DJL's NDScope, this knows which of those it made, and passes only them to the scope
     * around it.
     */
    public static <T> T keeping(Supplier<T> block, Function<T, List<NDArray>> arraysOf) {
        TraceScope scope = new TraceScope(innermost());
        try {
            T result = scope.run(block);
            scope.kept.addAll(arraysOf.apply(result));
            return result;
        } finally {
            scope.objects.forEach(TraceScope::register);
            for (OwnedArray array : scope.arrays) {
                if (scope.kept.contains(array) || array.isDetached()) {
                    register(array);
                } else {
                    array.close(OwnedArray.Ending.SCOPE);
                }
            }
        }
    }

    private <T> T run(Supplier<T> body) {
        OPEN.incrementAndGet();
        try {
            INNERMOST.set(this);
            return body.get();
        } finally {
            hasEnded = true;
            OPEN.decrementAndGet();
            INNERMOST.set(outer);
        }
    }

    private static TraceScope innermost() {
        TraceScope scope = INNERMOST.get();
        while (scope != null && scope.hasEnded) {
            scope = scope.outer;
        }
        return scope;
    }

    /**
     * A rule that runs later may have captured constants of the functions that are running, so
     * those are left to the garbage collector.
     */
    public static void noteRule() {
        for (TraceScope scope = innermost(); scope != null; scope = scope.outer) {
            scope.hasRules = true;
        }
    }

    /** Makes an array outlive the scoped blocks that are running. */
    public static void keep(NDArray array) {
        for (TraceScope scope = innermost(); scope != null; scope = scope.outer) {
            scope.kept.add(array);
        }
    }

    static void register(OwnedArray array) {
        TraceScope scope = OPEN.get() == 0 ? null : innermost();
        if (scope != null) {
            scope.arrays.add(array);
        }
    }

    public static void register(NativeObject object) {
        TraceScope scope = innermost();
        if (scope != null) {
            scope.objects.add(object);
        }
    }
}
