package dev.corten.models.internal.hub;

import ai.djl.MalformedModelException;

import dev.corten.internal.WholeFiles;
import dev.corten.models.internal.Checkpoint;
import dev.corten.models.internal.HuggingFaceLoader;
import dev.corten.models.internal.ModelConfig;
import dev.corten.models.internal.SentenceModules;
import dev.corten.models.internal.WordPiece;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;

/** Which of a repository's files a model needs. */
final class ModelFiles {

    /** A repository that holds a model has at least one of these. */
    static final List<String> SIGNS = List.of(ModelConfig.FILE, SentenceModules.FILE);

    /** What tokenizers, pooling and generation read beside the weights. A model may lack any. */
    private static final List<String> OPTIONAL =
            List.of(
                    "tokenizer.json",
                    "tokenizer_config.json",
                    "special_tokens_map.json",
                    "added_tokens.json",
                    "vocab.txt",
                    "vocab.json",
                    "merges.txt",
                    "chat_template.jinja",
                    "generation_config.json",
                    SentenceModules.ENCODER_SETTINGS);

    interface Source {
        /** Puts a file into the folder, or returns false if the model has none of that name. */
        boolean bring(String file) throws IOException;
    }

    private ModelFiles() {}

    /** The weights come last, and only for a config that Corten can honour. */
    static void gather(Source source, Path folder) throws IOException, MalformedModelException {
        for (String file : SIGNS) {
            source.bring(file);
        }
        Path encoder = SentenceModules.encoderFolder(folder);
        String inside = encoder.equals(folder) ? "" : encoder.getFileName() + "/";
        require(source, inside + ModelConfig.FILE);
        HuggingFaceLoader.check(encoder);
        for (String file : OPTIONAL) {
            source.bring(inside + file);
        }
        source.bring(SentenceModules.MODEL_SETTINGS);
        for (String file : SentenceModules.files(folder)) {
            source.bring(file);
        }
        if (source.bring(inside + Checkpoint.SINGLE_FILE)) {
            return;
        }
        if (!source.bring(inside + Checkpoint.INDEX_FILE)) {
            throw new FileNotFoundException("it has no safetensors weights");
        }
        for (String shard : Checkpoint.shardNames(encoder)) {
            require(source, inside + shard);
        }
    }

    /** Writes what Corten adds to a folder of its own. */
    static void complete(Path folder) throws IOException, MalformedModelException {
        Path encoder = SentenceModules.encoderFolder(folder);
        if (WordPiece.isNeeded(encoder)) {
            byte[] tokenizer = WordPiece.describe(encoder).getBytes(StandardCharsets.UTF_8);
            WholeFiles.replace(encoder.resolve("tokenizer.json"), out -> out.write(tokenizer));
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
