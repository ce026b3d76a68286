package dev.corten.internal;

/** What is needed to free a native array. It is apart from the Java array so it can outlive it. */
final class HandleRecord {

    final long handle;

    /**
     * Only for good messages: a race on these ends in the registry, which refuses a stale handle.
     */
    private boolean freed;

    private long remains = Remains.NONE;
    private Sites sites;

    /** What takes an optimizer's steps for a 16-bit weight. It is freed with the weight. */
    private HandleRecord float32Copy;

    HandleRecord(long handle) {
        this.handle = handle;
        if (Sites.isRecording()) {
            sites = Sites.ofNew(handle);
        }
    }

    boolean isFreed() {
        return freed;
    }

    Remains remains() {
        return new Remains(remains);
    }

    /** Null unless recording was on at creation or at close. */
    Sites sites() {
        return sites;
    }

    /** Null if there is none. */
    HandleRecord float32Copy() {
        return float32Copy;
    }

    /** Frees the earlier one. */
    void setFloat32Copy(HandleRecord copy) {
        if (float32Copy != null) {
            float32Copy.free();
        }
        float32Copy = copy;
        if (freed && copy != null) {
            copy.free();
        }
    }

    void free() {
        if (freed) {
            return;
        }
        if (sites != null || Sites.isRecording()) {
            sites = Sites.ofClosed(handle, sites);
        }
        freed = true;
        try {
            long left = Native.close(handle);
            if (left != Remains.NONE) {
                remains = left;
            }
            if (float32Copy != null) {
                float32Copy.free();
            }
        } catch (Error e) {
            // So that its manager tries again.
            freed = false;
            throw e;
        }
    }
}
