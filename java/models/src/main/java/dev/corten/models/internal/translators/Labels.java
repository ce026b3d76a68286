package dev.corten.models.internal.translators;

import ai.djl.modality.Classifications;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import dev.corten.models.internal.architectures.EncoderOutputs;
import dev.corten.models.internal.text.RowTask;
import dev.corten.models.internal.text.TextTokenizer;
import dev.corten.models.internal.text.Tokens;
import dev.corten.models.internal.translators.TokensTranslator.Batch;

import java.util.ArrayList;
import java.util.List;
import java.util.function.LongFunction;
import java.util.stream.IntStream;

/** The tasks whose result is a ranked list of names. */
final class Labels {

    private Labels() {}

    /** The best names of each row of scores, from the best on. */
    static List<Classifications> ranked(NDArray scores, int most, LongFunction<String> name) {
        int count = (int) Math.min(most, scores.size(1));
        NDList best = scores.topK(count, 1);
        long[] indices = best.get(1).toLongArray();
        List<Classifications> results = new ArrayList<>();
        for (float[] row : RowTask.rows(best.get(0))) {
            int first = results.size() * count;
            results.add(
                    new Classifications(
                            IntStream.range(first, first + count)
                                    .mapToObj(at -> name.apply(indices[at]))
                                    .toList(),
                            IntStream.range(0, count).mapToObj(at -> (double) row[at]).toList()));
        }
        return results;
    }

    /** Finds the likeliest tokens for the one mask in each text. */
    static Batch<Classifications> fillMasks(
            TextTokenizer tokenizer, long mask, int most, List<Tokens> rows) {
        long width = rows.stream().mapToInt(Tokens::length).max().orElse(0);
        long[] places = new long[rows.size()];
        for (int row = 0; row < places.length; row++) {
            long[] ids = rows.get(row).ids();
            int[] found = IntStream.range(0, ids.length).filter(at -> ids[at] == mask).toArray();
            if (found.length != 1) {
                throw new IllegalArgumentException(
                        "fill-mask needs one "
                                + tokenizer.piece(mask)
                                + " within the model's length, but text "
                                + row
                                + " has "
                                + found.length);
            }
            places[row] = row * width + found[0];
        }
        return new Batch<>(
                rows,
                (outputs, unused) -> {
                    NDArray chances = ((EncoderOutputs) outputs).wordLogitsAt(places).softmax(1);
                    List<Classifications> results =
                            ranked(
                                    chances,
                                    most,
                                    id -> tokenizer.decode(new long[] {id}, false).strip());
                    results.forEach(result -> result.setTopK(most));
                    return results;
                });
    }
}
