package dev.corten.models;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.RowBatches;
import dev.corten.models.internal.TextModel;
import dev.corten.models.internal.text.RowTask;
import dev.corten.models.internal.text.SentenceModules;
import dev.corten.models.internal.text.TextSettings;
import dev.corten.models.internal.text.TextTokenizer;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * Turns text into vectors, with a sentence-transformers model's own pooling, prompts and length
 * limit. Many threads may use one.
 */
public final class Embedder implements AutoCloseable {

    /** The part that a text has in a search. */
    public enum Role {
        ANY,
        QUERY,
        DOCUMENT
    }

    /** The embeddings of some texts, and the number of tokens that the model read for them. */
    public record Result(float[][] vectors, long tokens) {}

    private static final Map<String, String> WITHOUT_HEAD = Map.of("head", "none");

    private final TextModel model;
    private final SentenceModules modules;
    private final TextSettings settings;
    private final TextTokenizer tokenizer;

    private Embedder(TextModel model) throws IOException, MalformedModelException {
        this.model = model;
        modules = model.pretrained().modules();
        settings = model.pretrained().settings();
        tokenizer = model.pretrained().tokenizer();
    }

    /** Loads a model such as "sentence-transformers/all-MiniLM-L6-v2" through {@link Hub}. */
    public static Embedder load(String name) throws IOException, MalformedModelException {
        return load(Hub.fetchToLoad(name));
    }

    public static Embedder load(String name, Precision precision)
            throws IOException, MalformedModelException {
        return load(Hub.fetchToLoad(name), precision);
    }

    /** Weights that {@code Model.save} wrote into the folder are read, in their own precision. */
    public static Embedder load(Path folder) throws IOException, MalformedModelException {
        return TextModel.loadEncoder(folder, null, WITHOUT_HEAD, Embedder::new);
    }

    public static Embedder load(Path folder, Precision precision)
            throws IOException, MalformedModelException {
        return TextModel.loadEncoder(
                folder,
                Objects.requireNonNull(precision, "precision"),
                WITHOUT_HEAD,
                Embedder::new);
    }

    /** Returns the size of an embedding. */
    public int dimension() {
        return modules.width();
    }

    /** Returns the number of tokens at which text is cut. */
    public int maxTokens() {
        return settings.standard().maxTokens();
    }

    public float[] embed(String text) {
        return embed(List.of(text))[0];
    }

    /**
     * Returns the embeddings in the order of the texts, of which there may be any number. They get
     * the model's default prompt, if it has one.
     */
    public float[][] embed(List<String> texts) {
        return embed(texts, settings.standard());
    }

    /** Puts one of the model's {@link #prompts} before each text. */
    public float[][] embed(List<String> texts, String promptName) {
        return embed(texts, settings.named(promptName));
    }

    /** Embeds a search's question, with the model's prompt for queries if it has one. */
    public float[] embedQuery(String text) {
        return embedQueries(List.of(text))[0];
    }

    public float[][] embedQueries(List<String> texts) {
        return embed(texts, settings.query());
    }

    /** Embeds what is searched, with the model's prompt for documents or passages if it has one. */
    public float[] embedDocument(String text) {
        return embedDocuments(List.of(text))[0];
    }

    public float[][] embedDocuments(List<String> texts) {
        return embed(texts, settings.document());
    }

    /** Returns the model's prompts by their names. */
    public Map<String, String> prompts() {
        return settings.prompts();
    }

    /**
     * Also counts the tokens. A model without prompts for search gives all text its default one.
     */
    public Result embedAndCount(List<String> texts, Role role) {
        boolean hasRoles =
                Stream.of("query", "document", "passage", "corpus")
                        .anyMatch(key -> !prompts().getOrDefault(key, "").isEmpty());
        TextSettings.Prompt prompt =
                switch (hasRoles ? role : Role.ANY) {
                    case ANY -> settings.standard();
                    case QUERY -> settings.query();
                    case DOCUMENT -> settings.document();
                };
        RowBatches.Rows rows = run(texts, prompt);
        return new Result(rows.values(), rows.tokens());
    }

    private float[][] embed(List<String> texts, TextSettings.Prompt prompt) {
        return run(texts, prompt).values();
    }

    private RowBatches.Rows run(List<String> texts, TextSettings.Prompt prompt) {
        TextTokenizer.checkPresent(texts);
        return model.batches().run(new RowTask.Embedding(tokenizer, prompt, modules), texts);
    }

    @Override
    public void close() {
        model.close();
    }
}
