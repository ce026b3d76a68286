package dev.corten.internal.bridge;

import ai.djl.engine.EngineException;

import dev.corten.internal.bridge.Codes.Failure;

import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;

/**
 * Makes the exceptions of natives. Their kinds are kept beside them, so users see the plain
 * classes.
 */
public final class Failures {

    private static final Map<Throwable, Failure> KINDS =
            Collections.synchronizedMap(new WeakHashMap<>());

    private Failures() {}

    /** The first real failure may come on a stack too full to initialize the classes it needs. */
    static void prepare() {
        exception(Failure.ENGINE, "");
    }

    /** Whether a native threw this exception, for an error of this kind. */
    public static boolean is(Failure kind, RuntimeException thrown) {
        return KINDS.get(thrown) == kind;
    }

    /** The native library calls this. */
    private static void raise(int code, String message) {
        Failure kind = Failure.of(code);
        RuntimeException thrown = exception(kind, message);
        KINDS.put(thrown, kind);
        throw thrown;
    }

    private static RuntimeException exception(Failure kind, String message) {
        return switch (kind) {
            case ARGUMENT -> new IllegalArgumentException(message);
            case STATE, STALE_HANDLE -> new IllegalStateException(message);
            case OUT_OF_MEMORY, ENGINE -> new EngineException(message);
        };
    }
}
