package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;

import dev.corten.models.internal.TextModel;
import dev.corten.models.internal.architectures.Decoder;
import dev.corten.models.internal.architectures.KeyValueCache;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.TextTokenizer;
import dev.corten.models.internal.text.Tokens;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;

/** Continues text with a decoder, such as Llama. Many threads may use one. */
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

    private final TextModel model;
    private final Decoder decoder;
    private final TextTokenizer tokenizer;
    private final List<Long> endTokens;

    private Generator(TextModel model) throws IOException, MalformedModelException {
        ModelFolder folder = model.pretrained().folder();
        if (!(model.pretrained().block() instanceof Decoder block)) {
            throw new MalformedModelException(
                    folder.path() + " holds an encoder, which cannot generate text");
        }
        this.model = model;
        decoder = block;
        ModelConfig own = folder.encoderSettings(ModelFolder.GENERATION_SETTINGS);
        String key = "eos_token_id";
        endTokens = (own.has(key) ? own : folder.config()).ids(key);
        tokenizer = model.pretrained().tokenizer();
    }

    /** Loads a model such as "HuggingFaceTB/SmolLM2-135M-Instruct" through {@link Hub}. */
    public static Generator load(String name) throws IOException, MalformedModelException {
        return load(Hub.fetchToLoad(name, TextModel::checkArchitecture));
    }

    public static Generator load(String name, Precision precision)
            throws IOException, MalformedModelException {
        return load(Hub.fetchToLoad(name, TextModel::checkArchitecture), precision);
    }

    /** Weights that {@code Model.save} wrote into the folder are read, in their own precision. */
    public static Generator load(Path folder) throws IOException, MalformedModelException {
        return TextModel.load(folder, null, Map.of(), Generator::new);
    }

    public static Generator load(Path folder, Precision precision)
            throws IOException, MalformedModelException {
        return TextModel.load(
                folder, Objects.requireNonNull(precision, "precision"), Map.of(), Generator::new);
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
        long[] ids = encode(prompt);
        TextStream stream = new TextStream(ids, some -> tokenizer.decode(some, true), listener);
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

    private long[] encode(String prompt) {
        // With room for a second start token, and for one that shows that the prompt is too long.
        Tokens tokens = tokenizer.encode(prompt, decoder.maxTokens() + 2);
        long[] ids = tokens.ids();
        if (ids.length > 1 && tokens.texts()[0] < 0 && tokens.texts()[1] == 0 && ids[0] == ids[1]) {
            ids = Arrays.copyOfRange(ids, 1, ids.length);
        }
        if (ids.length == 0 || ids.length > decoder.maxTokens()) {
            throw new IllegalArgumentException(
                    "the prompt has "
                            + (ids.length == 0 ? "0" : "at least " + ids.length)
                            + " tokens, but the model reads from 1 to "
                            + decoder.maxTokens());
        }
        return ids;
    }

    @Override
    public void close() {
        model.close();
    }
}
