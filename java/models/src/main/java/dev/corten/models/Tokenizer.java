package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;

import dev.corten.models.internal.architectures.Architecture;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.TextSettings;
import dev.corten.models.internal.text.TextTokenizer;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/**
 * Turns text into the token ids that transformers gives for a model's folder, with the special
 * tokens and without a prompt. Many threads may use one.
 */
public final class Tokenizer implements AutoCloseable {

    private final TextTokenizer tokenizer;
    private final int maxTokens;

    private Tokenizer(TextSettings settings) throws IOException, MalformedModelException {
        tokenizer = settings.readTokenizer();
        maxTokens = settings.standard().maxTokens();
    }

    /** Loads the tokenizer of a model that {@link Hub} fetches. */
    public static Tokenizer load(String name) throws IOException, MalformedModelException {
        return load(Hub.fetchToLoad(name));
    }

    public static Tokenizer load(Path folder) throws IOException, MalformedModelException {
        ModelFolder files = ModelFolder.read(folder);
        return new Tokenizer(
                new TextSettings(
                        files, Architecture.maxTokens(files.encoderSettings(ModelConfig.FILE))));
    }

    /** Returns the model's limit, at which {@code batch} and {@code batchPairs} cut. */
    public int maxTokens() {
        return maxTokens;
    }

    /** Returns the ids of a whole text, however long. */
    public long[] encode(String text) {
        return tokenizer.encode(text, Integer.MAX_VALUE).ids();
    }

    /**
     * Returns a model's inputs: {@code input_ids}, {@code attention_mask} and {@code
     * token_type_ids}, each (texts, tokens) and padded at the tokenizer's side.
     */
    public NDList batch(NDManager manager, List<String> texts) {
        return tokenizer.batchAsSet(manager, tokenizer.encode(texts, null, maxTokens));
    }

    /** As {@link #batch}. A pair that is too long loses tokens of its longer text. */
    public NDList batchPairs(NDManager manager, List<String> firsts, List<String> seconds) {
        if (firsts.size() != seconds.size()) {
            throw new IllegalArgumentException(
                    "cannot pair " + firsts.size() + " texts with " + seconds.size());
        }
        return tokenizer.batchAsSet(manager, tokenizer.encode(firsts, seconds, maxTokens));
    }

    /** Returns the text of some ids, without special tokens. */
    public String decode(long... ids) {
        return tokenizer.decode(ids, true);
    }

    @Override
    public void close() {
        tokenizer.close();
    }
}
