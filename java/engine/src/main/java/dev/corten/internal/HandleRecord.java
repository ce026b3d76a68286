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

    void free() {
        if (freed) {
            return;
        }
        if (sites != null || Sites.isRecording()) {
            sites = Sites.ofClosed(handle, sites);
        }
        freed = true;
        long left = Native.close(handle);
        if (left != Remains.NONE) {
            remains = left;
        }
    }
}
