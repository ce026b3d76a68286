package dev.corten.models.internal.hub;

import ai.djl.MalformedModelException;
import ai.djl.engine.Engine;

import dev.corten.Corten;
import dev.corten.internal.files.WholeFiles;
import dev.corten.internal.onnx.OnnxSource;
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

    /**
     * The weights come last: safetensors for a config that Corten can honour, or else an ONNX file.
     */
    static void gather(ModelName model, Source source, Path folder, ModelFetch.Check check)
            throws IOException, MalformedModelException {
        if (model.file() != null) {
            requireWithData(source, folder, model.file());
            return;
        }
        for (String file : ModelFolder.SIGNS) {
            source.bring(file);
        }
        List<ModelFolder.Module> modules = ModelFolder.modules(folder);
        String inside = ModelFolder.encoderPath(modules);
        require(source, inside + ModelConfig.FILE);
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
        ModelConfig config = ModelFolder.read(folder).config();
        if (Architecture.canRead(config) && bringCheckpoint(source, folder, inside)) {
            return;
        }
        for (String graph : OnnxSource.USUAL_PLACES) {
            if (source.bring(inside + graph)) {
                requireWithData(source, folder, inside + graph);
                return;
            }
        }
        Architecture.read(config, LoadOptions.NONE);
        throw new FileNotFoundException("it has no safetensors weights, and no ONNX file");
    }

    private static void requireWithData(Source source, Path folder, String file)
            throws IOException, MalformedModelException {
        require(source, file);
        if (file.endsWith(".onnx")) {
            Engine.getEngine(Corten.ENGINE_NAME);
            for (String data : OnnxSource.dataNamedIn(folder.resolve(file))) {
                String place = data.replaceFirst("^(\\./)+", "");
                if (!ModelName.isInside(place)) {
                    throw new MalformedModelException(
                            "the external data '"
                                    + data
                                    + "' of "
                                    + file
                                    + " lies outside its folder");
                }
                require(source, file.substring(0, file.lastIndexOf('/') + 1) + place);
            }
        }
    }

    private static boolean bringCheckpoint(Source source, Path folder, String inside)
            throws IOException, MalformedModelException {
        if (source.bring(inside + Checkpoint.SINGLE_FILE)) {
            return true;
        }
        if (!source.bring(inside + Checkpoint.INDEX_FILE)) {
            return false;
        }
        for (String shard : Checkpoint.shardNames(folder.resolve(inside))) {
            require(source, inside + shard);
        }
        return true;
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
