package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;

import java.io.IOException;
import java.util.List;
import java.util.Optional;

/**
 * A row of the table of what Corten loads.
 *
 * @param type the {@code model_type} of its settings
 * @param classPrefix how the names of its classes begin in transformers
 * @param weightPrefix what a checkpoint with a head puts before the other weights
 */
public record Architecture(String type, String classPrefix, String weightPrefix, Reader reader) {

    private static final List<Architecture> ALL =
            List.of(
                    new Architecture("bert", "Bert", "bert.", Family.BERT),
                    new Architecture("roberta", "Roberta", "roberta.", Family.ROBERTA),
                    new Architecture("xlm-roberta", "XLMRoberta", "roberta.", Family.ROBERTA),
                    new Architecture("distilbert", "DistilBert", "distilbert.", Family.DISTILBERT),
                    new Architecture("mpnet", "MPNet", "mpnet.", Family.MPNET),
                    new Architecture("modernbert", "ModernBert", "model.", Family.MODERNBERT),
                    new Architecture("llama", "Llama", "model.", DecoderFamily.LLAMA),
                    new Architecture("mistral", "Mistral", "model.", DecoderFamily.MISTRAL),
                    new Architecture("qwen2", "Qwen2", "model.", DecoderFamily.QWEN2),
                    new Architecture("qwen3", "Qwen3", "model.", DecoderFamily.QWEN3),
                    new Architecture("gemma3_text", "Gemma3", "model.", DecoderFamily.GEMMA3),
                    new Architecture("gemma3", "Gemma3", "model.", DecoderFamily.GEMMA3::readText),
                    new Architecture("phi3", "Phi3", "model.", DecoderFamily.PHI3),
                    new Architecture("smollm3", "SmolLM3", "model.", DecoderFamily.SMOLLM3));

    /** Reads an architecture's settings, and refuses those that it cannot honour. */
    interface Reader {
        Settings read(Architecture architecture, ModelConfig config, LoadOptions options)
                throws MalformedModelException;
    }

    /** All that a block needs but its weights. */
    public interface Settings {

        Architecture architecture();

        TokenLimits limits();

        /** Whether the options ask for the model without its head. */
        default boolean leavesOutHead() {
            return false;
        }

        TokenModel build(ModelFolder folder, Checkpoint weights)
                throws IOException, MalformedModelException;
    }

    /** Early checkpoints name only their class. */
    private static String typeIn(ModelConfig config) throws MalformedModelException {
        String name = config.className();
        return config.text("model_type", name.startsWith("Bert") ? "bert" : name);
    }

    private static Optional<Architecture> find(String type) {
        return ALL.stream().filter(row -> row.type.equals(type)).findFirst();
    }

    public static Settings read(ModelConfig config, LoadOptions options)
            throws MalformedModelException {
        String type = typeIn(config);
        Architecture row = find(type).orElse(null);
        if (row == null) {
            throw config.refusal(
                    type.isEmpty()
                            ? "no model_type names the architecture"
                            : "the architecture '"
                                    + type
                                    + "' is unknown: Corten loads "
                                    + String.join(
                                            ", ", ALL.stream().map(Architecture::type).toList()));
        }
        return row.reader.read(row, config, options);
    }

    /** Whether Corten has the architecture, with these settings. */
    public static boolean canRead(ModelConfig config) {
        try {
            read(config, LoadOptions.NONE);
            return true;
        } catch (MalformedModelException e) {
            return false;
        }
    }

    /** The most tokens that a model reads. A tokenizer may come with any model, or with none. */
    public static int maxTokens(ModelConfig config) throws MalformedModelException {
        try {
            return read(config, LoadOptions.NONE).limits().maxTokens();
        } catch (MalformedModelException e) {
            int positions =
                    config.size(
                            "max_position_embeddings",
                            config.size("n_positions", ModelConfig.MAX_SIZE));
            // Their positions start after the padding token's.
            return typeIn(config).matches(".*roberta.*|camembert|mpnet")
                    ? Math.max(1, positions - 2)
                    : positions;
        }
    }

    /** The class of transformers that has a head. */
    String className(Task task) {
        return classPrefix + task.suffixes.get(0);
    }
}
