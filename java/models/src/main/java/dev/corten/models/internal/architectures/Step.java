package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import dev.corten.models.internal.weights.Pass;

import java.util.Arrays;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;

/** What the gated layers share in one pass over sequences that lie end to end. */
final class Step {

    final Pass pass;
    final int[] lengths;

    /** The length that picks among rotary spans. */
    final long longest;

    /** One for each sequence, or null where there are no earlier tokens. */
    final List<KeyValueCache> caches;

    private final NDManager manager;
    private final Map<Rotation, NDArray> spans = new IdentityHashMap<>(2);

    Step(Pass pass, NDManager manager, int[] lengths, long longest, List<KeyValueCache> caches) {
        this.pass = pass;
        this.manager = manager;
        this.lengths = lengths;
        this.longest = longest;
        this.caches = caches;
    }

    NDArray spansOf(Rotation rotation) {
        return rotation == null
                ? null
                : spans.computeIfAbsent(
                        rotation,
                        own ->
                                manager.create(
                                        longest > own.shortTokens()
                                                ? own.longSpans()
                                                : own.spans()));
    }

    long[] positions() {
        long[] positions = new long[lengths.length];
        Arrays.setAll(positions, at -> caches.get(at).length());
        return positions;
    }

    long[] counts() {
        long[] counts = new long[lengths.length];
        Arrays.setAll(counts, at -> lengths[at]);
        return counts;
    }
}
