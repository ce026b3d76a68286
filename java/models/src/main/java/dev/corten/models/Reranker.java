package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.huggingface.tokenizers.Encoding;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.Shape;
import ai.djl.util.PairList;

import dev.corten.models.internal.ModelConfig;
import dev.corten.models.internal.SentenceModules;
import dev.corten.models.internal.TextModel;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.function.BinaryOperator;
import java.util.stream.IntStream;

/** Scores how well passages answer a query, with a cross-encoder. Many threads may use one. */
public final class Reranker implements AutoCloseable {

    /** A passage, with its index among those given. */
    public record Match(int index, String passage, float score) {}

    private final TextModel model;
    private final BinaryOperator<NDArray> scoring;

    private Reranker(Path folder, TextModel model) throws IOException, MalformedModelException {
        this.model = model;
        Shape output = model.block().getOutputShapes(new Shape[] {new Shape(1, 2)})[0];
        if (!output.equals(new Shape(1, 1))) {
            throw new MalformedModelException(
                    folder
                            + " is not a cross-encoder: it needs a sequence-classification head"
                            + " with one label");
        }
        scoring = SentenceModules.scoring(folder);
        model.openCuttingTokenizer(
                ModelConfig.readIfPresent(folder.resolve(SentenceModules.ENCODER_SETTINGS)));
    }

    /** Loads a model such as "cross-encoder/ms-marco-MiniLM-L6-v2" through {@link Hub}. */
    public static Reranker load(String name) throws IOException, MalformedModelException {
        return load(name, Precision.FLOAT32);
    }

    public static Reranker load(String name, Precision precision)
            throws IOException, MalformedModelException {
        return load(Hub.fetch(name), precision);
    }

    public static Reranker load(Path folder) throws IOException, MalformedModelException {
        return load(folder, Precision.FLOAT32);
    }

    public static Reranker load(Path folder, Precision precision)
            throws IOException, MalformedModelException {
        return TextModel.load(folder, precision, Map.of(), model -> new Reranker(folder, model));
    }

    /**
     * Returns the scores in the order of the passages. A pair that is too long loses the end of its
     * longer text.
     */
    public float[] score(String query, List<String> passages) {
        String asked = prepared(query);
        float[][] rows = model.run(passages, some -> encode(asked, some), scoring);
        float[] scores = new float[rows.length];
        for (int at = 0; at < rows.length; at++) {
            scores[at] = rows[at][0];
        }
        return scores;
    }

    private Encoding[] encode(String query, List<String> passages) {
        PairList<String, String> pairs =
                new PairList<>(
                        Collections.nCopies(passages.size(), query),
                        passages.stream().map(Reranker::prepared).toList());
        return model.withTokenizer(tokenizer -> tokenizer.batchEncode(pairs));
    }

    private static String prepared(String text) {
        return TextModel.wellFormed(text.strip());
    }

    /** Returns the passages from best to worst. */
    public List<Match> rank(String query, List<String> passages) {
        float[] scores = score(query, passages);
        return IntStream.range(0, scores.length)
                .mapToObj(at -> new Match(at, passages.get(at), scores[at]))
                .sorted(Comparator.comparingDouble(Match::score).reversed())
                .toList();
    }

    @Override
    public void close() {
        model.close();
    }
}
