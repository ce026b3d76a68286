package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Ops;
import dev.corten.models.internal.weights.Pass;

import java.util.Arrays;
import java.util.function.UnaryOperator;

/**
 * Attention with dropout on its probabilities, which the fused kernel never stores.
 *
 * @param lengths those of the sequences, which lie end to end
 * @param reach how many positions away a query sees, or -1
 * @param bias added to the scores of a lone sequence, or null
 */
record DroppedAttention(double rate, int[] lengths, boolean causal, int reach, NDArray bias) {

    /**
     * Takes queries, keys and values of (heads, tokens, width), and leaves temporaries in the
     * manager of the queries.
     */
    NDArray apply(Pass pass, NDList parts) {
        NDArray queries = parts.head();
        NDManager manager = queries.getManager();
        int[] filled = Arrays.stream(lengths).filter(length -> length > 0).toArray();
        int longest = Arrays.stream(filled).max().orElse(0);
        if (longest == 0) {
            return queries;
        }
        NDList terms = masks(manager, longest);
        if (filled.length * (long) longest == queries.size(1)) {
            return mix(
                    pass,
                    parts,
                    part -> part.reshape(part.size(0), filled.length, longest, -1),
                    terms);
        }
        // The sequences are padded to one length, with copies of the first token that get no
        // weight.
        long[] tokens = new long[filled.length * longest];
        float[] hidden = new float[tokens.length];
        Arrays.fill(hidden, Float.NEGATIVE_INFINITY);
        long[] places = new long[(int) queries.size(1)];
        for (int row = 0, token = 0; row < filled.length; row++) {
            for (int place = row * longest; place < row * longest + filled[row]; place++) {
                hidden[place] = 0;
                tokens[place] = token;
                places[token++] = place;
            }
        }
        NDArray index = manager.create(tokens, new Shape(filled.length, longest));
        terms.add(0, manager.create(hidden, new Shape(filled.length, 1, longest)));
        NDArray mixed = mix(pass, parts, part -> Ops.take(part, index, 1), terms);
        return Ops.take(mixed, manager.create(places), 1);
    }

    /** What is added to the scores of every sequence. */
    private NDList masks(NDManager manager, int longest) {
        NDList terms = new NDList();
        Shape square = new Shape(longest, longest);
        if (causal) {
            terms.add(Ops.triu(manager.full(square, Float.NEGATIVE_INFINITY), 1));
        }
        if (reach >= 0) {
            // The lowest number, and no infinity, so that a row of padding sees some key.
            NDArray far = manager.full(square, -Float.MAX_VALUE);
            terms.add(Ops.triu(far, reach + 1).add(Ops.tril(far, -reach - 1)));
        }
        if (bias != null) {
            terms.add(bias.expandDims(1));
        }
        return terms;
    }

    /** {@code bySequence} makes a part (heads, sequences, tokens, width). */
    private NDArray mix(Pass pass, NDList parts, UnaryOperator<NDArray> bySequence, NDList terms) {
        long heads = parts.head().size(0);
        NDList own = new NDList();
        for (NDArray part : parts) {
            long sharing = heads / part.size(0);
            own.add(bySequence.apply(sharing == 1 ? part : part.repeat(0, sharing)));
        }
        NDArray scaled =
                own.head().toType(DataType.FLOAT32, false).div(Math.sqrt(own.head().size(3)));
        NDArray scores = scaled.matMul(own.get(1).swapAxes(2, 3));
        scores = terms.stream().reduce(NDArray::add).map(scores::add).orElse(scores);
        NDArray mixed = pass.dropout(scores.softmax(-1), rate).matMul(own.get(2));
        return mixed.reshape(heads, -1, mixed.size(3));
    }
}
