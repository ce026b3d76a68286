package dev.corten.internal;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;

/** What a transformed function has made so far, to be closed when it returns or throws. */
public final class TraceScope {

    /** Counts the scopes of all threads, so that arrays made outside any need not look for one. */
    private static final AtomicInteger OPEN = new AtomicInteger();

    private static final ThreadLocal<TraceScope> INNERMOST = new ThreadLocal<>();

    private final List<OwnedArray> arrays = new ArrayList<>();
    private final List<NativeObject> objects = new ArrayList<>();

    private final TraceScope outer;
    private boolean hasRules;

    private TraceScope(TraceScope outer) {
        this.outer = outer;
    }

    public static <T> T around(Supplier<T> body) {
        TraceScope outer = INNERMOST.get();
        TraceScope scope = new TraceScope(outer);
        INNERMOST.set(scope);
        OPEN.incrementAndGet();
        try {
            return body.get();
        } finally {
            OPEN.decrementAndGet();
            INNERMOST.set(outer);
            scope.objects.forEach(NativeObject::close);
            scope.arrays.forEach(array -> array.leaveTrace(scope.hasRules));
        }
    }

    /**
     * A rule that runs later may have captured constants of the functions that are running, so
     * those are left to the garbage collector.
     */
    static void noteRule() {
        for (TraceScope scope = INNERMOST.get(); scope != null; scope = scope.outer) {
            scope.hasRules = true;
        }
    }

    static void register(OwnedArray array) {
        TraceScope scope = OPEN.get() == 0 ? null : INNERMOST.get();
        if (scope != null) {
            scope.arrays.add(array);
        }
    }

    public static void register(NativeObject object) {
        TraceScope scope = INNERMOST.get();
        if (scope != null) {
            scope.objects.add(object);
        }
    }
}
