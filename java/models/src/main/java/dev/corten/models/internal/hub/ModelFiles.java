package dev.corten.models.internal.hub;

import ai.djl.MalformedModelException;

import dev.corten.internal.files.WholeFiles;
import dev.corten.models.internal.architectures.Architecture;
import dev.corten.models.internal.architectures.LoadOptions;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.TextTokenizer;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/** Which of a repository's files a model needs. */
final class ModelFiles {

    interface Source {
        /** Puts a file into the folder, or returns false if the model has none of that name. */
        boolean bring(String file) throws IOException;
    }

    private ModelFiles() {}

    /** The weights come last, and only for a config that Corten can honour. */
    static void gather(Source source, Path folder, ModelFetch.Check check)
            throws IOException, MalformedModelException {
        for (String file : ModelFolder.SIGNS) {
            source.bring(file);
        }
        List<ModelFolder.Module> modules = ModelFolder.modules(folder);
        String inside = ModelFolder.encoderPath(modules);
        require(source, inside + ModelConfig.FILE);
        Architecture.read(ModelFolder.read(folder).config(), LoadOptions.NONE);
        for (String file : ModelFolder.ENCODER_FILES) {
            source.bring(inside + file);
        }
        for (String file : ModelFolder.ENCODER_SETTINGS) {
            if (source.bring(inside + file) || modules.isEmpty()) {
                break;
            }
        }
        source.bring(ModelFolder.SENTENCE_SETTINGS);
        for (ModelFolder.Module module : modules) {
            for (String file : module.files()) {
                source.bring(file);
            }
        }
        check.accept(folder);
        if (source.bring(inside + Checkpoint.SINGLE_FILE)) {
            return;
        }
        if (!source.bring(inside + Checkpoint.INDEX_FILE)) {
            throw new FileNotFoundException("it has no safetensors weights");
        }
        for (String shard : Checkpoint.shardNames(folder.resolve(inside))) {
            require(source, inside + shard);
        }
    }

    /** Early checkpoints have only a vocabulary, and DJL's translators read only tokenizer.json. */
    static void complete(Path folder) throws IOException, MalformedModelException {
        ModelFolder files = ModelFolder.read(folder);
        Optional<String> missing = TextTokenizer.missingDescription(files);
        if (missing.isPresent()) {
            WholeFiles.replace(
                    files.encoderFolder().resolve(ModelFolder.TOKENIZER),
                    out -> out.write(missing.get().getBytes(StandardCharsets.UTF_8)));
        }
    }

    /** Whether a model would load without the file, but might then give other results. */
    static boolean holdsSettings(String file) {
        return file.endsWith(".json")
                && !file.endsWith("vocab.json")
                && !file.endsWith("tokenizer.json");
    }

    private static void require(Source source, String file) throws IOException {
        if (!source.bring(file)) {
            throw new FileNotFoundException("it has no " + file);
        }
    }
}
