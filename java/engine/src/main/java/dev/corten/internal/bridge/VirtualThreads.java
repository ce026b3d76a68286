package dev.corten.internal.bridge;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * The native library sees only the carrier of a virtual thread, which may be another at each call.
 * So a virtual thread leaves nothing there between calls: a native sets the state, calls back, and
 * removes it. The thread cannot move while that native is on its stack.
 */
public final class VirtualThreads {

    /** Null on a JDK that has none. */
    private static final MethodHandle IS_VIRTUAL = findIsVirtual();

    private VirtualThreads() {}

    private static MethodHandle findIsVirtual() {
        try {
            return MethodHandles.publicLookup()
                    .findVirtual(Thread.class, "isVirtual", MethodType.methodType(boolean.class));
        } catch (ReflectiveOperationException absent) {
            return null;
        }
    }

    public static boolean isCurrent() {
        try {
            return IS_VIRTUAL != null && (boolean) IS_VIRTUAL.invokeExact(Thread.currentThread());
        } catch (Error e) {
            throw e;
        } catch (Throwable impossible) {
            throw new AssertionError(impossible);
        }
    }

    /** Does some work inside a native that calls back once. */
    public static <T> T inside(Consumer<Runnable> call, Supplier<T> work) {
        List<T> result = new ArrayList<>(1);
        call.accept(() -> result.add(work.get()));
        return result.get(0);
    }
}
