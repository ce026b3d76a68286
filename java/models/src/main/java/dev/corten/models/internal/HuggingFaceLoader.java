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
import dev.corten.models.internal.checkpoints.GgufFile;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.translators.DjlTranslators;
import dev.corten.models.internal.weights.PretrainedBlock;

import java.io.DataInputStream;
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
    public boolean acceptsFile(Path file) {
        return GgufFile.isOne(file);
    }

    @Override
    public boolean recognizes(DataInputStream parameters) throws IOException {
        return TokenModel.FIRST_WEIGHTS.contains(PretrainedBlock.firstNameIn(parameters));
    }

    @Override
    public FolderModel load(Path path, NDManager manager, Map<String, ?> given, Saved saved)
            throws IOException, MalformedModelException {
        LoadOptions options = LoadOptions.from(given);
        if (GgufFile.isOne(path)) {
            GgufFile file = GgufFile.read(path);
            ModelFolder folder = file.folder();
            return build(
                    folder,
                    Architecture.read(folder.config(), options),
                    file.weights(manager),
                    manager);
        }
        if (saved == null || !options.namesHead()) {
            return read(path, manager, options, saved);
        }
        // The saved model is the checkpoint that the head is put on.
        try (NDManager first = manager.newSubManager()) {
            Pretrained<TokenModel> base = read(path, first, options.withOwnHead(), saved).model();
            ModelFolder folder = Export.described(base);
            Architecture.Settings settings = Architecture.read(folder.config(), options);
            String prefix = settings.architecture().weightPrefix();
            return build(
                    folder,
                    settings,
                    Checkpoint.of(path, prefix, base.block().export(), manager),
                    manager);
        }
    }

    private static LoadedFolder read(Path path, NDManager manager, LoadOptions options, Saved saved)
            throws IOException, MalformedModelException {
        boolean hasPlace = saved != null && saved.settings() != null;
        ModelFolder folder =
                ModelFolder.read(hasPlace ? Export.settingsIn(path, saved.settings()) : path);
        Architecture.Settings settings = Architecture.read(folder.config(), options);
        Path encoder = folder.encoderFolder();
        Checkpoint weights =
                saved == null || Checkpoint.isIn(encoder)
                        ? Checkpoint.read(encoder, settings.architecture().weightPrefix(), manager)
                        : Checkpoint.blank(encoder, saved.bytes(), manager);
        LoadedFolder loaded = build(folder, settings, weights, manager);
        if (saved != null) {
            saved.readInto(loaded);
        }
        return loaded;
    }

    /** Closes the checkpoint. */
    private static LoadedFolder build(
            ModelFolder folder,
            Architecture.Settings settings,
            Checkpoint weights,
            NDManager manager)
            throws IOException, MalformedModelException {
        TokenModel block;
        try (weights) {
            block = settings.build(folder, weights);
        }
        Shape tokens = new Shape(-1, -1);
        block.initialize(manager, DataType.FLOAT32, tokens, tokens, tokens);
        Pretrained<TokenModel> model =
                new Pretrained<>(Export.forHeadOf(block, folder), block, manager);
        return new LoadedFolder(
                model, new DjlTranslators(model), manager, settings.leavesOutHead());
    }

    @Override
    public String wants() {
        return ModelConfig.FILE + " is missing";
    }
}
