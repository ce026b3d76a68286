package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.util.StringPair;

import dev.corten.models.internal.RowBatches;
import dev.corten.models.internal.TextModel;
import dev.corten.models.internal.architectures.Task;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.text.RowTask;
import dev.corten.models.internal.text.TextTokenizer;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;

/** Scores how well passages answer a query, with a cross-encoder. Many threads may use one. */
public final class Reranker implements AutoCloseable {

    /** A passage, with its index among those given. */
    public record Match(int index, String passage, float score) {}

    /** The scores of some passages, and the number of tokens that the model read for them. */
    public record Result(float[] scores, long tokens) {}

    private final TextModel model;
    private final RowTask.Scoring scoring;

    private Reranker(TextModel model) throws IOException, MalformedModelException {
        this.model = model;
        Pretrained<?> loaded = model.pretrained();
        if (loaded.block().task() != Task.SEQUENCES || loaded.block().labels().size() != 1) {
            throw new MalformedModelException(
                    loaded.folder().path()
                            + " is not a cross-encoder: it needs a sequence-classification head"
                            + " with one label");
        }
        scoring =
                new RowTask.Scoring(
                        loaded.tokenizer(),
                        loaded.settings().standard(),
                        loaded.settings().scoring(1));
    }

    /** Loads a model such as "cross-encoder/ms-marco-MiniLM-L6-v2" through {@link Hub}. */
    public static Reranker load(String name) throws IOException, MalformedModelException {
        return load(Hub.fetchToLoad(name));
    }

    public static Reranker load(String name, Precision precision)
            throws IOException, MalformedModelException {
        return load(Hub.fetchToLoad(name), precision);
    }

    /** Weights that {@code Model.save} wrote into the folder are read, in their own precision. */
    public static Reranker load(Path folder) throws IOException, MalformedModelException {
        return TextModel.loadEncoder(folder, null, Map.of(), Reranker::new);
    }

    public static Reranker load(Path folder, Precision precision)
            throws IOException, MalformedModelException {
        return TextModel.loadEncoder(
                folder, Objects.requireNonNull(precision, "precision"), Map.of(), Reranker::new);
    }

    /**
     * Returns the scores in the order of the passages. A pair that is too long loses the end of its
     * longer text.
     */
    public float[] score(String query, List<String> passages) {
        return scoreAndCount(query, passages).scores();
    }

    /** Also counts the tokens. */
    public Result scoreAndCount(String query, List<String> passages) {
        Objects.requireNonNull(query, "query");
        TextTokenizer.checkPresent(passages);
        RowBatches.Rows rows =
                model.batches()
                        .run(
                                scoring,
                                passages.stream()
                                        .map(passage -> new StringPair(query, passage))
                                        .toList());
        float[] scores = new float[passages.size()];
        for (int at = 0; at < scores.length; at++) {
            scores[at] = rows.values()[at][0];
        }
        return new Result(scores, rows.tokens());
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
