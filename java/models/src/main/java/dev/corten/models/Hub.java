package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.training.util.ProgressBar;
import ai.djl.util.Progress;
import ai.djl.util.Utils;

import dev.corten.models.internal.Checkpoint;
import dev.corten.models.internal.ModelConfig;
import dev.corten.models.internal.SentenceModules;
import dev.corten.models.internal.WordPiece;

import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Fetches models from the Hugging Face Hub into a local cache.
 *
 * <p>The cache is {@code CORTEN_CACHE}, or {@code .cache/corten} in the user's home folder. {@code
 * HF_ENDPOINT} names a mirror, and {@code HF_TOKEN} gives access to private models. Each is an
 * environment variable or a system property.
 */
public final class Hub {

    private static final Pattern NAME = Pattern.compile("(\\w[\\w.-]*/)?\\w[\\w.-]*");

    /**
     * The files beside the weights that tokenizers, pooling and generation read. A model may lack
     * any.
     */
    private static final List<String> OPTIONAL =
            List.of(
                    WordPiece.TOKENIZER,
                    "tokenizer_config.json",
                    "special_tokens_map.json",
                    WordPiece.VOCABULARY,
                    WordPiece.ADDED_TOKENS,
                    "vocab.json",
                    "merges.txt",
                    SentenceModules.FILE,
                    SentenceModules.ENCODER_SETTINGS,
                    SentenceModules.MODEL_SETTINGS,
                    Generator.SETTINGS);

    private static final String PARTIAL = ".partial-";

    private Hub() {}

    /**
     * Returns the folder of a model such as "sentence-transformers/all-MiniLM-L6-v2", showing a
     * progress bar if it has to be downloaded.
     */
    public static Path fetch(String name) throws IOException {
        return fetch(name, new ProgressBar());
    }

    /**
     * Returns the folder of a model. A cached one needs no network; delete its folder to fetch it
     * anew. The folder appears only once it is complete, so several processes may fetch at once.
     *
     * @param progress told of each file's bytes, or null for silence
     */
    public static Path fetch(String name, Progress progress) throws IOException {
        if (!NAME.matcher(name).matches()) {
            throw new IllegalArgumentException(
                    "'"
                            + name
                            + "' is not a model's name, such as"
                            + " sentence-transformers/all-MiniLM-L6-v2. Give a folder as a Path.");
        }
        String home = Path.of(System.getProperty("user.home"), ".cache", "corten").toString();
        Path models = Path.of(Utils.getEnvOrSystemProperty("CORTEN_CACHE", home), "models");
        Path folder = models.resolve(name.replace("/", "--"));
        if (Files.isDirectory(folder)) {
            return folder;
        }
        if (Utils.isOfflineMode()
                || Set.of("1", "true")
                        .contains(Utils.getEnvOrSystemProperty("HF_HUB_OFFLINE", ""))) {
            throw new FileNotFoundException(
                    name + " is not in " + models + ", and offline mode is on");
        }
        HubRepository repository = HubRepository.open(name, progress);
        Path partial = newPartialFolder(models);
        try {
            download(repository, partial);
            Files.move(partial, folder, StandardCopyOption.ATOMIC_MOVE);
        } catch (MalformedModelException e) {
            throw new IOException("cannot fetch " + name + ": " + e.getMessage(), e);
        } catch (FileSystemException e) {
            // Another process may have finished first.
            if (!Files.isDirectory(folder)) {
                throw e;
            }
        } finally {
            Utils.deleteQuietly(partial);
        }
        return folder;
    }

    private static Path newPartialFolder(Path models) throws IOException {
        try {
            removeAbandoned(Files.createDirectories(models));
            return Files.createDirectory(models.resolve(PARTIAL + UUID.randomUUID()));
        } catch (FileSystemException e) {
            throw new IOException(
                    "cannot write to " + models + ", so set CORTEN_CACHE to another folder: " + e,
                    e);
        }
    }

    /** A process that was killed leaves its download behind. No live one is silent for an hour. */
    private static void removeAbandoned(Path models) throws IOException {
        long limit = System.currentTimeMillis() - TimeUnit.HOURS.toMillis(1);
        try (Stream<Path> folders = Files.list(models)) {
            for (Path folder :
                    folders.filter(path -> path.getFileName().toString().startsWith(PARTIAL))
                            .toList()) {
                File[] files = folder.toFile().listFiles(file -> file.lastModified() > limit);
                if (files != null && files.length == 0 && folder.toFile().lastModified() < limit) {
                    Utils.deleteQuietly(folder);
                }
            }
        }
    }

    private static void download(HubRepository repository, Path folder)
            throws IOException, MalformedModelException {
        repository.download(ModelConfig.FILE, folder);
        // A sign-in page in place of the files would otherwise stay in the cache.
        ModelConfig.read(folder.resolve(ModelConfig.FILE));
        for (String file : OPTIONAL) {
            repository.downloadIfPresent(file, folder);
        }
        for (String file : SentenceModules.files(folder)) {
            repository.downloadIfPresent(file, folder);
        }
        if (WordPiece.isNeeded(folder)) {
            Files.writeString(
                    folder.resolve(WordPiece.TOKENIZER),
                    WordPiece.describe(folder),
                    StandardOpenOption.CREATE_NEW,
                    StandardOpenOption.SYNC);
        }
        if (repository.downloadIfPresent(Checkpoint.SINGLE_FILE, folder)) {
            return;
        }
        if (!repository.downloadIfPresent(Checkpoint.INDEX_FILE, folder)) {
            throw new FileNotFoundException(repository + " has no safetensors weights");
        }
        for (String shard : Checkpoint.shardNames(folder)) {
            repository.download(shard, folder);
        }
    }
}
