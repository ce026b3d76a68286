package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.DecoderLayers;
import dev.corten.internal.ModelOps;
import dev.corten.internal.lifetimes.OwningManager;

import java.util.Arrays;
import java.util.List;

/** The tokens of one sequence so far, with each layer's keys and values for them. */
public final class KeyValueCache implements AutoCloseable {

    private static final int SPARE = 64;

    private final NDManager manager;
    private final OwningManager scratch;
    private final DataType type;
    private NDArray[] slots;
    private long[] tokens = {};
    private int length;

    /** Whether the keys were turned as those of a long sequence. */
    boolean isLong;

    /** The model's layers, which turn keys in that way. Null until they are needed. */
    DecoderLayers layers;

    KeyValueCache(NDManager owner, DataType type) {
        manager = owner.newSubManager();
        scratch = (OwningManager) manager.newSubManager();
        this.type = type;
    }

    NDManager manager() {
        return manager;
    }

    /** Closes what the last step has left, its logits too, and returns the manager for the next. */
    public NDManager clearedScratch() {
        scratch.closeCreated();
        return scratch;
    }

    public int length() {
        return length;
    }

    /** Forgets all but what another sequence begins with, and that one's last token in any case. */
    public void keepStartOf(long[] sequence) {
        int most = Math.min(length, sequence.length - 1);
        int first = Arrays.mismatch(tokens, 0, most, sequence, 0, most);
        length = first < 0 ? most : first;
    }

    /** Forgets everything, and returns the tokens with some more. */
    long[] restartWith(long[] more) {
        add(more);
        long[] all = Arrays.copyOf(tokens, length);
        length = 0;
        return all;
    }

    /** Once every layer has the tokens' keys and values. */
    void add(long... ids) {
        if (length + ids.length > tokens.length) {
            tokens = Arrays.copyOf(tokens, 2 * (length + ids.length));
        }
        System.arraycopy(ids, 0, tokens, length, ids.length);
        length += ids.length;
    }

    /**
     * Each layer's keys and values. New ones have room for a prompt, and the start of its reply.
     */
    NDArray[] slots(List<LayerPlan> plans, long prompt) {
        if (slots == null) {
            NDArray[] all = new NDArray[plans.size()];
            for (int at = 0; at < all.length; at++) {
                LayerPlan.Mixing mixing = plans.get(at).mixing();
                Shape shape = new Shape(2L * mixing.keyHeads(), prompt + SPARE, mixing.headWidth());
                all[at] = ModelOps.lastingZeros(manager, shape, type);
            }
            slots = all;
        }
        return slots;
    }

    @Override
    public void close() {
        manager.close();
    }
}
