package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Ops;
import dev.corten.models.internal.weights.Pass;

import java.util.Arrays;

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
        NDList padded = new NDList();
        for (NDArray part : parts) {
            long sharing = queries.size(0) / part.size(0);
            padded.add(Ops.take(sharing == 1 ? part : part.repeat(0, sharing), index, 1));
        }
        NDArray added = manager.create(hidden, new Shape(filled.length, 1, longest));
        if (causal) {
            Shape square = new Shape(longest, longest);
            added = added.add(Ops.triu(manager.full(square, Float.NEGATIVE_INFINITY), 1));
        }
        if (reach >= 0) {
            // The lowest number, and no infinity, so that a row of padding sees some key.
            NDArray far = manager.full(new Shape(longest, longest), -Float.MAX_VALUE);
            added = added.add(Ops.triu(far, reach + 1).add(Ops.tril(far, -reach - 1)));
        }
        if (bias != null) {
            added = added.add(bias.expandDims(1));
        }
        NDArray scaled =
                padded.get(0).toType(DataType.FLOAT32, false).div(Math.sqrt(queries.size(2)));
        NDArray scores = scaled.matMul(padded.get(1).swapAxes(2, 3)).add(added);
        NDArray mixed = pass.dropout(scores.softmax(-1), rate).matMul(padded.get(2));
        return Ops.take(
                mixed.reshape(queries.size(0), tokens.length, -1), manager.create(places), 1);
    }
}
