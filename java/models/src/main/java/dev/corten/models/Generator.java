package dev.corten.models;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.TextModel;
import dev.corten.models.internal.architectures.Decoder;
import dev.corten.models.internal.architectures.KeyValueCache;
import dev.corten.models.internal.chat.ChatTemplate;
import dev.corten.models.internal.chat.Schemas;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.TextTokenizer;
import dev.corten.models.internal.text.Tokens;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;

/**
 * Continues text and holds conversations with a decoder, such as Llama. Many threads may use one.
 */
public final class Generator implements AutoCloseable {

    /** Why a model stopped writing. */
    public enum Finish {
        /** It ended its text. */
        END,
        /** It ended its text, which calls tools. */
        TOOL_CALLS,
        /** The text reached a stop string. */
        STOP,
        /** The sampling's limit of tokens cut the text. */
        LENGTH,
        /** The model's context is full. */
        CONTEXT,
        /** The conversation was cancelled, or the thread interrupted. It stays so. */
        CANCELLED
    }

    /**
     * What a model wrote.
     *
     * @param text without a stop string or the calls of tools
     * @param tokens the ids of all that it wrote, but for an end token
     * @param reusedTokens those of the prompt's tokens that an earlier turn had read
     * @param reading the time that the prompt took
     * @param writing the time from then on
     */
    public record Result(
            String text,
            List<Long> tokens,
            Finish finish,
            List<ToolCall> calls,
            int promptTokens,
            int reusedTokens,
            Duration reading,
            Duration writing) {

        /** Returns whether the text is whole: no limit or cancellation cut it. */
        public boolean isFinished() {
            return finish == Finish.END || finish == Finish.TOOL_CALLS || finish == Finish.STOP;
        }

        /**
         * Returns the rate of writing. The first token comes with the prompt, so it does not count.
         */
        public double tokensPerSecond() {
            int steps =
                    tokens.size() - (finish == Finish.END || finish == Finish.TOOL_CALLS ? 0 : 1);
            return steps > 0 ? steps * 1e9 / writing.toNanos() : 0;
        }
    }

    private final TextModel model;
    private final Decoder decoder;
    private final TextTokenizer tokenizer;
    private final ModelConfig settings;
    private final ChatTemplate template;
    private final Writer writer;

    private Generator(TextModel model) throws IOException, MalformedModelException {
        ModelFolder folder = model.pretrained().folder();
        if (!(model.pretrained().block() instanceof Decoder block && block.generates())) {
            throw new MalformedModelException(
                    folder.path() + " holds an encoder or an embedder, which cannot generate text");
        }
        this.model = model;
        decoder = block;
        tokenizer = model.pretrained().tokenizer();
        settings = folder.encoderSettings(ModelFolder.GENERATION_SETTINGS);
        template = ChatTemplate.read(folder, tokenizer, decoder.maxTokens());
        String key = "eos_token_id";
        Set<Long> ends =
                new LinkedHashSet<>((settings.has(key) ? settings : folder.config()).ids(key));
        // A chat model that was tuned from another often names the end of its turns only here.
        if (template.exists()) {
            ends.add(tokenizer.specialId("eos_token"));
        }
        ends.removeIf(token -> token < 0 || token >= decoder.vocabulary());
        Schemas schemas =
                new Schemas(tokenizer, decoder.vocabulary(), ends.stream().findFirst().orElse(-1L));
        writer =
                new Writer(
                        decoder,
                        tokenizer,
                        Set.copyOf(ends),
                        schemas,
                        decoder.keepsRowsApart() ? Writer.sharedSteps(decoder) : null,
                        new AtomicBoolean());
    }

    /** Loads a model such as "HuggingFaceTB/SmolLM2-135M-Instruct" through {@link Hub}. */
    public static Generator load(String name) throws IOException, MalformedModelException {
        return load(fetch(name));
    }

    public static Generator load(String name, Precision precision)
            throws IOException, MalformedModelException {
        return load(fetch(name), precision);
    }

    private static Path fetch(String name) throws IOException, MalformedModelException {
        if (name.endsWith(".gguf")) {
            throw new IllegalArgumentException(
                    "'" + name + "' names a file: give its Path, or that from Hub.fetchFile");
        }
        return Hub.fetchToLoad(name, TextModel::checkArchitecture);
    }

    /**
     * Loads a folder or a GGUF file. Such a file's weights keep their precision, and so do those
     * that {@code Model.save} wrote into a folder.
     */
    public static Generator load(Path folder) throws IOException, MalformedModelException {
        return TextModel.load(folder, null, Map.of(), Generator::new);
    }

    public static Generator load(Path folder, Precision precision)
            throws IOException, MalformedModelException {
        return TextModel.load(
                folder, Objects.requireNonNull(precision, "precision"), Map.of(), Generator::new);
    }

    /**
     * Returns the sampling that the model's {@code generation_config.json} sets. It writes until
     * the context is full, unless that file has a limit.
     *
     * @throws IllegalStateException if Corten cannot honour one of the settings
     */
    public Sampling defaults() {
        try {
            return Sampling.from(settings);
        } catch (MalformedModelException e) {
            throw new IllegalStateException(e.getMessage(), e);
        }
    }

    /**
     * Begins a conversation, which must be closed.
     *
     * @throws IllegalStateException if the model has no chat template
     */
    public Conversation chat() {
        if (!template.exists()) {
            throw new IllegalStateException(
                    model.pretrained().folder().path()
                            + " has no chat template, so the model can only continue text: use"
                            + " generate");
        }
        return new Conversation(this, writer, template, decoder.newCache(model.manager()));
    }

    public Result generate(String prompt, Sampling sampling) {
        return generate(prompt, sampling, piece -> {});
    }

    /**
     * Writes until the model ends its text, or the sampling's limit or the model's context is
     * reached, or the thread is interrupted. Special tokens in the prompt count as such, so what
     * users write belongs in a {@link #chat}.
     *
     * @param listener gets each piece of text as it is written, and may throw to stop the writing
     */
    public Result generate(String prompt, Sampling sampling, Consumer<String> listener) {
        if (sampling.values.mustCall) {
            throw new IllegalArgumentException(
                    "a call is required, but only a conversation has tools");
        }
        Writer.Job job =
                new Writer.Job(encode(prompt), sampling, Set.of(), true, listener, () -> false);
        try (KeyValueCache cache = decoder.newCache(model.manager())) {
            return writer.write(job, cache);
        }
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
        writer.isClosed().set(true);
        writer.schemas().close();
        model.close();
    }
}
