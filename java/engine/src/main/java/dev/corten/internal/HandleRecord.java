package dev.corten.internal;

/** What is needed to free a native array. It is apart from the Java array so it can outlive it. */
final class HandleRecord {

    final long handle;

    /** Only for good messages: a race on it ends in the registry, which refuses a stale handle. */
    private boolean freed;

    HandleRecord(long handle) {
        this.handle = handle;
    }

    boolean isFreed() {
        return freed;
    }

    void free() {
        if (!freed) {
            freed = true;
            Native.close(handle);
        }
    }
}
