package dev.corten.internal.lifetimes;

import dev.corten.internal.bridge.Codes;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Remains;
import dev.corten.internal.bridge.Sites;

/** What is needed to free a native array. It is apart from the Java array so it can outlive it. */
public final class HandleRecord {

    public final long handle;

    /**
     * Only for good messages: a race on these ends in the registry, which refuses a stale handle.
     */
    private boolean freed;

    private long remains = Codes.NO_REMAINS;
    private Sites sites;

    /** What takes an optimizer's steps for a 16-bit weight. It is freed with the weight. */
    private HandleRecord float32Copy;

    public HandleRecord(long handle) {
        this.handle = handle;
        if (Sites.isRecording()) {
            sites = Sites.ofNew(handle);
        }
    }

    public boolean isFreed() {
        return freed;
    }

    public Remains remains() {
        return new Remains(remains);
    }

    /** Null unless recording was on at creation or at close. */
    public Sites sites() {
        return sites;
    }

    /** Null if there is none. */
    public HandleRecord float32Copy() {
        return float32Copy;
    }

    /** Frees the earlier one. */
    public void setFloat32Copy(HandleRecord copy) {
        if (float32Copy != null) {
            float32Copy.free();
        }
        float32Copy = copy;
        if (freed && copy != null) {
            copy.free();
        }
    }

    public void free() {
        if (freed) {
            return;
        }
        if (sites != null || Sites.isRecording()) {
            sites = Sites.ofClosed(handle, sites);
        }
        freed = true;
        try {
            long left = Native.close(handle);
            if (left != Codes.NO_REMAINS) {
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
