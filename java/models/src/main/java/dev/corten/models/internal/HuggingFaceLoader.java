package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;

import dev.corten.internal.FolderLoader;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

import java.io.IOException;
import java.nio.file.Path;

/** Picks the architecture that a folder's settings name. */
public final class HuggingFaceLoader implements FolderLoader {

    private static final Logger LOGGER = LoggerFactory.getLogger(HuggingFaceLoader.class);

    @Override
    public Block load(Path folder, NDManager manager) throws IOException, MalformedModelException {
        ModelConfig config = ModelConfig.read(folder.resolve(ModelConfig.FILE));
        String architecture = config.texts("architectures").stream().findFirst().orElse("");
        // Early checkpoints name only their class.
        String type =
                config.text("model_type", architecture.startsWith("Bert") ? "bert" : architecture);
        if (!type.equals("bert")) {
            throw config.refusal(
                    type.isEmpty()
                            ? "no model_type names the architecture"
                            : "the architecture '" + type + "' is unknown: Corten loads bert");
        }
        if (architecture.endsWith("Classification") || architecture.endsWith("Answering")) {
            LOGGER.warn(
                    "{} is a {}, but only its encoder is loaded: the output is hidden states, not"
                            + " logits",
                    folder,
                    architecture);
        }
        BertSettings settings = BertSettings.from(config);
        try (Checkpoint weights = Checkpoint.read(folder, type + '.', manager)) {
            Block encoder = new BertEncoder(settings, weights);
            Shape tokens = new Shape(-1, -1);
            encoder.initialize(manager, DataType.FLOAT32, tokens, tokens, tokens);
            return encoder;
        }
    }
}
