package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.Shape;

import dev.corten.Ops;

import java.util.HashMap;
import java.util.Map;

/**
 * The keys and values of one sequence so far, each (heads, capacity, width) and written in place.
 */
public final class KeyValueCache implements AutoCloseable {

    private static final int FIRST_CAPACITY = 64;

    private final NDManager manager;
    private final Map<Integer, NDArray> slots = new HashMap<>();
    private int length;
    private NDIndex newest;
    private NDIndex filled;

    public KeyValueCache(NDManager owner) {
        manager = owner.newSubManager();
    }

    NDManager manager() {
        return manager;
    }

    public int length() {
        return length;
    }

    /** Begins a step in which each slot gets this many tokens. */
    void advance(int tokens) {
        newest = new NDIndex().addAllDim().addSliceDim(length, length + tokens);
        length += tokens;
        filled = new NDIndex().addAllDim().addSliceDim(0, length);
    }

    /**
     * Returns a view of all the slot's tokens. While that is open, the next step would have to copy
     * them.
     */
    NDArray append(int slot, NDArray tokens) {
        NDArray store = slots.get(slot);
        if (store == null || store.size(1) < length) {
            long capacity = Math.max(FIRST_CAPACITY, 2L * Integer.highestOneBit(length - 1));
            try (NDArray old = store) {
                store =
                        old == null
                                ? manager.zeros(new Shape(tokens.size(0), capacity, tokens.size(2)))
                                : Ops.pad(
                                        old,
                                        new long[][] {{0, 0}, {0, capacity - old.size(1)}, {0, 0}},
                                        0);
            }
            slots.put(slot, store);
        }
        store.set(newest, tokens);
        return store.get(tokens.getManager(), filled);
    }

    @Override
    public void close() {
        manager.close();
    }
}
