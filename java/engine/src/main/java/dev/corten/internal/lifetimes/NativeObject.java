package dev.corten.internal.lifetimes;

import java.lang.ref.Reference;
import java.util.function.LongFunction;

/** A handle on something other than an array. It is freed when closed, or else once unreachable. */
public final class NativeObject implements AutoCloseable {

    private final String description;
    private final HandleRecord record;
    private final Watch<NativeObject> watch;

    public NativeObject(String description, long handle) {
        this.description = description;
        record = new HandleRecord(handle);
        watch = new Watch<>(this, record::free);
    }

    public <T> T use(LongFunction<T> call) {
        if (record.isFreed()) {
            throw new IllegalStateException(description + " is closed");
        }
        try {
            return call.apply(record.handle);
        } finally {
            Reference.reachabilityFence(this);
        }
    }

    @Override
    public void close() {
        watch.reclaim();
    }
}
