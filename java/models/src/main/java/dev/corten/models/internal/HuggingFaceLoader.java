package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.FolderLoader;
import dev.corten.internal.FolderModel;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/** Picks the architecture that a folder's settings name. */
public final class HuggingFaceLoader implements FolderLoader {

    /** Makes a block from the weights. */
    private interface Builder {
        TokenModel build(Checkpoint weights) throws MalformedModelException;
    }

    /** An architecture whose settings are read, with the prefix of its weights. */
    private record Plan(String prefix, Builder builder) {}

    @Override
    public FolderModel load(Path path, NDManager manager, Map<String, ?> given, boolean hasParams)
            throws IOException, MalformedModelException {
        LoadOptions options = LoadOptions.from(given);
        ModelFolder folder = ModelFolder.read(path);
        Plan plan = plan(folder, options);
        Path encoder = folder.encoderFolder();
        boolean hasWeights = !hasParams || Checkpoint.isIn(encoder);
        TokenModel block;
        try (Checkpoint weights =
                hasWeights
                        ? Checkpoint.read(encoder, plan.prefix, manager)
                        : Checkpoint.blank(encoder, manager)) {
            block = plan.builder.build(weights);
        }
        Shape tokens = new Shape(-1, -1);
        block.initialize(manager, DataType.FLOAT32, tokens, tokens, tokens);
        return new Pretrained(folder, block, options, hasWeights, manager);
    }

    /** Refuses a folder whose config Corten cannot honour. It needs no weights. */
    public static void check(Path folder) throws IOException, MalformedModelException {
        plan(ModelFolder.read(folder), LoadOptions.NONE);
    }

    /**
     * The most tokens that a folder's model reads. A tokenizer may come with any model, or none.
     */
    public static int maxTokens(ModelFolder folder) throws MalformedModelException {
        ModelConfig config = folder.encoderSettings(ModelConfig.FILE);
        Family family = Family.of(config.text("model_type", ""));
        return family == null
                ? config.size("max_position_embeddings", 1 << 24)
                : BertSettings.limits(config, family).maxTokens();
    }

    private static Plan plan(ModelFolder folder, LoadOptions options)
            throws IOException, MalformedModelException {
        ModelConfig config = folder.config();
        String architecture = config.texts("architectures").stream().findFirst().orElse("");
        // Early checkpoints name only their class.
        String type =
                config.text("model_type", architecture.startsWith("Bert") ? "bert" : architecture);
        if (type.equals("llama")) {
            if (!Task.ofClass(architecture).givesStates() || !options.structure().isEmpty()) {
                throw config.refusal("Corten loads llama only with its head that predicts tokens");
            }
            LlamaSettings settings = LlamaSettings.from(config, options);
            return new Plan("model.", weights -> new LlamaDecoder(settings, weights));
        }
        Family family = Family.of(type);
        if (family == null) {
            throw config.refusal(
                    type.isEmpty()
                            ? "no model_type names the architecture"
                            : "the architecture '"
                                    + type
                                    + "' is unknown: Corten loads bert, roberta, xlm-roberta,"
                                    + " distilbert, mpnet and llama");
        }
        BertSettings settings = BertSettings.from(config, family, options);
        return new Plan(
                family.prefix,
                weights ->
                        new BertEncoder(
                                settings,
                                HeadChoice.of(folder, config, settings, options, weights),
                                weights));
    }
}
