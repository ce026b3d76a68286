package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;

import dev.corten.models.internal.KeyValueCache;
import dev.corten.models.internal.LlamaDecoder;
import dev.corten.models.internal.ModelConfig;
import dev.corten.models.internal.TextModel;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;

/** Continues text with a Llama-architecture model. Many threads may use one. */
public final class Generator implements AutoCloseable {

    /**
     * What a model wrote.
     *
     * @param tokens the ids of the text's tokens
     * @param isFinished whether the model ended the text, and no limit did
     * @param reading the time that the prompt took
     * @param writing the time from then on
     */
    public record Result(
            String text,
            List<Long> tokens,
            boolean isFinished,
            Duration reading,
            Duration writing) {

        /**
         * Returns the rate of writing. The first token comes with the prompt, so it does not count.
         */
        public double tokensPerSecond() {
            int steps = tokens.size() - (isFinished ? 0 : 1);
            return steps > 0 ? steps * 1e9 / writing.toNanos() : 0;
        }
    }

    static final String SETTINGS = "generation_config.json";

    private final TextModel model;
    private final LlamaDecoder decoder;
    private final List<Long> endTokens;

    private Generator(Path folder, TextModel model) throws IOException, MalformedModelException {
        if (!(model.block() instanceof LlamaDecoder block)) {
            throw new MalformedModelException(
                    folder + " holds an encoder, which cannot generate text");
        }
        this.model = model;
        decoder = block;
        ModelConfig own = ModelConfig.readIfPresent(folder.resolve(SETTINGS));
        String key = "eos_token_id";
        endTokens =
                (own.has(key) ? own : ModelConfig.read(folder.resolve(ModelConfig.FILE))).ids(key);
        model.openWholeTokenizer();
    }

    /** Loads a model such as "HuggingFaceTB/SmolLM2-135M-Instruct" through {@link Hub}. */
    public static Generator load(String name) throws IOException, MalformedModelException {
        return load(name, Precision.FLOAT32);
    }

    public static Generator load(String name, Precision precision)
            throws IOException, MalformedModelException {
        return load(Hub.fetch(name), precision);
    }

    public static Generator load(Path folder) throws IOException, MalformedModelException {
        return load(folder, Precision.FLOAT32);
    }

    public static Generator load(Path folder, Precision precision)
            throws IOException, MalformedModelException {
        return TextModel.load(folder, precision, Map.of(), model -> new Generator(folder, model));
    }

    public Result generate(String prompt, Sampling sampling) {
        return generate(prompt, sampling, piece -> {});
    }

    /**
     * Writes until the model ends its text, or the sampling's limit or the model's context is
     * reached. A chat model's prompt needs that model's own markup.
     *
     * @param listener gets each piece of text as it is written, and may throw to stop the writing
     */
    public Result generate(String prompt, Sampling sampling, Consumer<String> listener) {
        long[] ids =
                model.withTokenizer(
                        tokenizer -> tokenizer.encode(TextModel.wellFormed(prompt)).getIds());
        if (ids.length == 0 || ids.length > decoder.maxTokens()) {
            throw new IllegalArgumentException(
                    "the prompt has "
                            + ids.length
                            + " tokens, but the model reads from 1 to "
                            + decoder.maxTokens());
        }
        TextStream stream =
                new TextStream(
                        ids,
                        some -> model.withTokenizer(tokenizer -> tokenizer.decode(some, true)),
                        listener);
        ToLongFunction<NDArray> picker = sampling.newPicker();
        int limit = Math.min(sampling.maxTokens, decoder.maxTokens() - ids.length + 1);
        List<Long> tokens = new ArrayList<>();
        boolean isFinished = false;
        long start = System.nanoTime();
        long read = start;
        try (KeyValueCache cache = new KeyValueCache(model.manager())) {
            for (long[] unread = ids; !isFinished && tokens.size() < limit; ) {
                try (NDArray logits = decoder.extend(cache, unread)) {
                    unread = new long[] {picker.applyAsLong(logits)};
                }
                read = tokens.isEmpty() ? System.nanoTime() : read;
                isFinished = endTokens.contains(unread[0]);
                if (!isFinished) {
                    tokens.add(unread[0]);
                    stream.add(unread[0]);
                }
            }
        }
        return new Result(
                stream.finish(),
                List.copyOf(tokens),
                isFinished,
                Duration.ofNanos(read - start),
                Duration.ofNanos(System.nanoTime() - read));
    }

    @Override
    public void close() {
        model.close();
    }
}
