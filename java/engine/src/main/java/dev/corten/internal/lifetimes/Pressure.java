package dev.corten.internal.lifetimes;

import ai.djl.engine.EngineException;

import dev.corten.internal.bridge.Codes;
import dev.corten.internal.bridge.Codes.Failure;
import dev.corten.internal.bridge.Failures;
import dev.corten.internal.bridge.Native;

import java.util.function.Supplier;

/** Prompts a collection when native memory grows, which the JVM cannot see for itself. */
public final class Pressure {

    private static final long USUAL_GROWTH = 128 << 20;
    private static final long LEAST_GROWTH = 1 << 20;

    /** Each also takes room on Java's heap, which its native bytes do not show. */
    private static final int USUAL_ARRAYS = 100_000;

    /** The least live bytes since the last collection. A lost update only moves the next one. */
    private static volatile long low = Long.MAX_VALUE;

    private static volatile long allowedGrowth = USUAL_GROWTH;
    private static volatile long allowedArrays = USUAL_ARRAYS;

    private Pressure() {}

    public static void relieve() {
        if (isHigh()) {
            collect();
        }
    }

    /** Runs a native that changes nothing, and once more if garbage stood in its way. */
    public static <T> T retrying(Supplier<T> call) {
        try {
            return call.get();
        } catch (EngineException e) {
            makeRoomOrThrow(e);
            return call.get();
        }
    }

    /** Returns only if the failure was a lack of memory, and a collection has freed some. */
    public static void makeRoomOrThrow(EngineException failure) {
        if (!Failures.is(Failure.OUT_OF_MEMORY, failure)) {
            throw failure;
        }
        long before = Native.allLiveBytes();
        Watch.collect();
        if (Native.allLiveBytes() >= before) {
            throw failure;
        }
    }

    private static boolean isHigh() {
        long live = Native.allLiveBytes();
        if (live < low) {
            low = live;
        }
        long growth = live - low;
        return Watch.count() > allowedArrays
                || growth > LEAST_GROWTH
                        && growth
                                > Math.min(
                                        allowedGrowth, (Native.memoryLimit(Codes.CPU) - low) / 4);
    }

    /** Other threads wait here, so that they cannot outrun the collection. */
    private static synchronized void collect() {
        if (!isHigh()) {
            return;
        }
        long before = Native.allLiveBytes();
        Watch.collect();
        long live = Native.allLiveBytes();
        // Growth that is not garbage, such as an ordinary manager's, must not prompt again and
        // again.
        long growth = before - low;
        boolean wasFutile = before - live < growth / 4;
        allowedGrowth = Math.max(USUAL_GROWTH, wasFutile ? 2 * growth : live / 2);
        allowedArrays = USUAL_ARRAYS + 2L * Watch.count();
        low = live;
    }
}
