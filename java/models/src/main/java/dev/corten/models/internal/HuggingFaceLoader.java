package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;

import dev.corten.internal.FolderLoader;
import dev.corten.models.Precision;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/** Picks the architecture that a folder's settings name. */
public final class HuggingFaceLoader implements FolderLoader {

    /** The options that load an encoder without its head. */
    public static final Map<String, String> WITHOUT_HEAD = Map.of("head", "none");

    @Override
    public Block load(Path folder, NDManager manager, Map<String, ?> options)
            throws IOException, MalformedModelException {
        Object chosen = options.get(Precision.OPTION);
        Precision precision = chosen == null ? Precision.FLOAT32 : Precision.of(chosen.toString());
        Object head = options.get("head");
        if (head != null && !head.equals("none")) {
            throw new IllegalArgumentException(
                    "the option head can only be none, not '" + head + "'");
        }
        Block block = plan(folder, precision, head == null).build(manager);
        Shape tokens = new Shape(-1, -1);
        block.initialize(manager, DataType.FLOAT32, tokens, tokens, tokens);
        return block;
    }

    /** Refuses a folder whose config Corten cannot honour. It needs no weights. */
    public static void check(Path folder) throws IOException, MalformedModelException {
        plan(folder, Precision.FLOAT32, true);
    }

    /** An architecture whose settings are read, and which waits for its weights. */
    private interface Plan {
        Block build(NDManager manager) throws IOException, MalformedModelException;
    }

    private static Plan plan(Path folder, Precision precision, boolean withHead)
            throws IOException, MalformedModelException {
        ModelConfig config = ModelConfig.read(folder.resolve(ModelConfig.FILE));
        String architecture = config.texts("architectures").stream().findFirst().orElse("");
        // Early checkpoints name only their class.
        String type =
                config.text("model_type", architecture.startsWith("Bert") ? "bert" : architecture);
        TaskHead.Task task = TaskHead.Task.of(architecture);
        if (type.equals("llama")) {
            if (task != null || !withHead) {
                throw config.refusal("Corten loads llama only with its head that predicts tokens");
            }
            LlamaSettings settings = LlamaSettings.from(config, precision);
            return manager -> {
                try (Checkpoint weights = Checkpoint.read(folder, "model.", manager)) {
                    return new LlamaDecoder(settings, weights);
                }
            };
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
        BertSettings settings = BertSettings.from(config, family, precision);
        return manager -> {
            try (Checkpoint weights = Checkpoint.read(folder, family.prefix, manager)) {
                return new BertEncoder(settings, withHead ? task : null, weights);
            }
        };
    }
}
