package dev.corten.models;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.HuggingFaceLoader;
import dev.corten.models.internal.ModelConfig;
import dev.corten.models.internal.SentenceModules;
import dev.corten.models.internal.TextModel;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;

/**
 * Turns text into vectors, with a sentence-transformers model's own pooling, normalization and
 * length limit. Many threads may use one.
 */
public final class Embedder implements AutoCloseable {

    private final TextModel model;
    private final SentenceModules modules;
    private final String prompt;
    private final boolean lowercase;
    private final int maxTokens;

    private Embedder(Path folder, TextModel model) throws IOException, MalformedModelException {
        this.model = model;
        ModelConfig whole =
                ModelConfig.readIfPresent(folder.resolve(SentenceModules.MODEL_SETTINGS));
        ModelConfig encoder =
                ModelConfig.readIfPresent(
                        SentenceModules.encoderFolder(folder)
                                .resolve(SentenceModules.ENCODER_SETTINGS));
        prompt = whole.section("prompts").text(whole.text("default_prompt_name", ""), "");
        lowercase = encoder.flag("do_lower_case", false);
        modules =
                new SentenceModules(
                        folder, model.block().width(), !prompt.isEmpty(), model.manager());
        maxTokens = model.openCuttingTokenizer(encoder);
    }

    /** Loads a model such as "sentence-transformers/all-MiniLM-L6-v2" through {@link Hub}. */
    public static Embedder load(String name) throws IOException, MalformedModelException {
        return load(name, Precision.FLOAT32);
    }

    public static Embedder load(String name, Precision precision)
            throws IOException, MalformedModelException {
        return load(Hub.fetch(name), precision);
    }

    public static Embedder load(Path folder) throws IOException, MalformedModelException {
        return load(folder, Precision.FLOAT32);
    }

    public static Embedder load(Path folder, Precision precision)
            throws IOException, MalformedModelException {
        return TextModel.load(
                SentenceModules.encoderFolder(folder),
                precision,
                HuggingFaceLoader.WITHOUT_HEAD,
                model -> new Embedder(folder, model));
    }

    /** Returns the size of an embedding. */
    public int dimension() {
        return modules.width();
    }

    /** Returns the number of tokens at which text is cut. */
    public int maxTokens() {
        return maxTokens;
    }

    public float[] embed(String text) {
        return embed(List.of(text))[0];
    }

    /** Returns the embeddings in the order of the texts, of which there may be any number. */
    public float[][] embed(List<String> texts) {
        return model.run(
                texts,
                some ->
                        model.withTokenizer(
                                tokenizer ->
                                        tokenizer.batchEncode(
                                                some.stream().map(this::prepared).toList())),
                modules::embed);
    }

    private String prepared(String text) {
        String whole = TextModel.wellFormed(prompt.concat(text).strip());
        return lowercase ? whole.toLowerCase(Locale.ROOT) : whole;
    }

    @Override
    public void close() {
        model.close();
    }
}
