package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.Ops;
import dev.corten.models.internal.weights.Weight;
import dev.corten.models.internal.weights.WeightPath;

import java.util.Arrays;

/** What MPNet adds to an attention score for the distance between its two tokens. */
final class RelativeBias {

    /** Half for each direction. */
    private static final int BUCKETS = 32;

    private static final int EXACT = BUCKETS / 4;

    private RelativeBias() {}

    static Weight table(WeightPath path, int heads) throws MalformedModelException {
        return path.matrix(
                "relativeBias", "encoder.relative_attention_bias.weight", BUCKETS, heads);
    }

    /** Returns (heads, tokens, tokens) for each sequence, from a table of (buckets, heads). */
    static NDList of(NDArray table, PackedTokens tokens, NDManager owner) {
        long width = tokens.padded().tail();
        int[][] sequences = new int[tokens.lengths().length][];
        int span = 0;
        for (int row = 0, first = 0; row < sequences.length; first += tokens.lengths()[row++]) {
            long start = tokens.lengths()[row] == 0 ? 0 : tokens.places()[first] % width;
            sequences[row] =
                    Arrays.stream(tokens.places(), first, first + tokens.lengths()[row])
                            .mapToInt(place -> (int) (place % width - start))
                            .toArray();
            span = Math.max(span, Arrays.stream(sequences[row]).max().orElse(0) + 1);
        }
        NDArray byHead = table.transpose();
        byHead.attach(owner);
        NDArray all = Ops.take(byHead, owner.create(buckets(span), new Shape(span, span)), 1);
        NDList biases = new NDList();
        for (int[] columns : sequences) {
            int count = columns.length;
            if (count == 0 || columns[count - 1] == count - 1) {
                biases.add(all.get(":, :{}, :{}", count, count));
            } else {
                NDArray kept = owner.create(columns);
                biases.add(Ops.take(Ops.take(all, kept, 1), kept, 2));
            }
        }
        return biases;
    }

    /** Near distances have a bucket each. From there on, two buckets cover each doubling. */
    private static int[] buckets(int span) {
        int[] buckets = new int[Math.multiplyExact(span, span)];
        Arrays.setAll(
                buckets,
                at -> {
                    int ahead = at % span - at / span;
                    int distance = Math.abs(ahead);
                    int far =
                            EXACT
                                    + 63
                                    - Long.numberOfLeadingZeros(
                                            (long) distance * distance / (EXACT * EXACT));
                    return (ahead > 0 ? BUCKETS / 2 : 0)
                            + (distance < EXACT ? distance : Math.min(far, BUCKETS / 2 - 1));
                });
        return buckets;
    }
}
