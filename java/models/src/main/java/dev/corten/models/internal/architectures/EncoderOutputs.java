package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import java.util.HashMap;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Hidden states, with further outputs that are computed only when they are asked for by name. A
 * model that serves as the base of another never pays for the logits of its whole vocabulary.
 */
public final class EncoderOutputs extends NDList {

    private static final long serialVersionUID = 1L;

    private final transient Map<String, Supplier<NDArray>> offered = new HashMap<>();
    private final transient Map<String, NDArray> computed = new HashMap<>();
    private final transient Function<long[], NDArray> wordLogits;

    EncoderOutputs(NDArray states, Function<long[], NDArray> wordLogits) {
        super(states);
        this.wordLogits = wordLogits;
    }

    void offer(String name, Supplier<NDArray> output) {
        offered.put(name, output);
    }

    /** The (places, vocabulary) logits at row-major places of the batch. */
    public NDArray wordLogitsAt(long[] places) {
        return wordLogits.apply(places);
    }

    @Override
    public NDArray get(String name) {
        if (!offered.containsKey(name)) {
            return super.get(name);
        }
        NDArray output = computed.computeIfAbsent(name, key -> offered.get(key).get());
        output.setName(name);
        return output;
    }

    @Override
    public boolean contains(String name) {
        return offered.containsKey(name) || super.contains(name);
    }

    @Override
    public void close() {
        computed.values().forEach(NDArray::close);
        super.close();
    }
}
