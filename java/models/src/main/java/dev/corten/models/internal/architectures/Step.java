package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import dev.corten.models.internal.weights.Pass;

import java.util.IdentityHashMap;
import java.util.Map;

/** What the gated layers share in one pass over sequences that lie end to end. */
final class Step {

    final Pass pass;
    final int[] lengths;

    /** The length that picks among rotary spans. */
    final long longest;

    private final NDManager manager;
    private final Map<Rotation, NDArray> spans = new IdentityHashMap<>(2);

    Step(Pass pass, NDManager manager, int[] lengths, long longest) {
        this.pass = pass;
        this.manager = manager;
        this.lengths = lengths;
        this.longest = longest;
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
}
