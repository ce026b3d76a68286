package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.FolderLoader;
import dev.corten.internal.FolderModel;
import dev.corten.models.internal.architectures.Architecture;
import dev.corten.models.internal.architectures.LoadOptions;
import dev.corten.models.internal.architectures.TokenModel;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.translators.DjlTranslators;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/** Builds the architecture that a Hugging Face folder's settings name. */
public final class HuggingFaceLoader implements FolderLoader {

    @Override
    public boolean accepts(Path folder) {
        return ModelFolder.isOne(folder);
    }

    @Override
    public FolderModel load(Path path, NDManager manager, Map<String, ?> given, boolean hasParams)
            throws IOException, MalformedModelException {
        LoadOptions options = LoadOptions.from(given);
        ModelFolder folder = ModelFolder.read(path);
        Architecture.Settings settings = Architecture.read(folder.config(), options);
        Path encoder = folder.encoderFolder();
        boolean hasWeights = !hasParams || Checkpoint.isIn(encoder);
        TokenModel block;
        try (Checkpoint weights =
                hasWeights
                        ? Checkpoint.read(encoder, settings.architecture().weightPrefix(), manager)
                        : Checkpoint.blank(encoder, manager)) {
            block = settings.build(folder, weights);
        }
        Shape tokens = new Shape(-1, -1);
        block.initialize(manager, DataType.FLOAT32, tokens, tokens, tokens);
        Pretrained model = new Pretrained(folder, block, manager);
        return new LoadedFolder(model, new DjlTranslators(model), options.structure(), hasWeights);
    }

    @Override
    public String wants() {
        return ModelConfig.FILE + " is missing";
    }
}
