package dev.corten.models.internal.hub;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.checkpoints.ModelFolder;

import org.slf4j.LoggerFactory;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashSet;
import java.util.Optional;
import java.util.Set;

/** One commit in huggingface_hub's cache, as the model itself when the Hub cannot be asked. */
final class Snapshot {

    private final ModelName commit;
    private final PythonCache python;
    private final Path folder;
    private final Set<String> files = new LinkedHashSet<>();
    private boolean mayLackModules;

    Snapshot(ModelName commit, PythonCache python) {
        this.commit = commit;
        this.python = python;
        folder = python.snapshot(commit.revision());
    }

    /** Looks for the model's files, and returns why they will not do, or null. */
    String lack() {
        try {
            ModelFiles.gather(commit, this::has, folder, ModelFetch.Check.NONE);
            return null;
        } catch (IOException | MalformedModelException e) {
            return "The files in " + folder + " will not do: " + e.getMessage();
        }
    }

    /** Whether only the Hub can tell how the model pools. */
    boolean mayLackModules() {
        return mayLackModules;
    }

    private boolean has(String file) throws IOException {
        if (PythonCache.isReadable(folder.resolve(file))) {
            files.add(file);
            return true;
        }
        Optional<Boolean> isOnHub = python.hubHas(commit.revision(), file);
        // It has the length at which text is cut, and hardly a model with modules lacks it.
        boolean isLikely =
                file.endsWith(ModelFolder.ENCODER_SETTINGS.get(0))
                        && files.contains(ModelFolder.MODULES);
        if (isOnHub.orElse(isLikely) && ModelFiles.holdsSettings(file)) {
            throw new FileNotFoundException(file + " was not downloaded");
        }
        mayLackModules |= isOnHub.isEmpty() && file.equals(ModelFolder.MODULES);
        return false;
    }

    /**
     * Returns a folder of Corten's with these files, or where none can be written, the snapshot.
     */
    @SuppressWarnings("try")
    Path adoptedInto(ModelCache cache) throws IOException, MalformedModelException {
        if (mayLackModules) {
            LoggerFactory.getLogger(Snapshot.class)
                    .warn(
                            "Using {} without the Hub. It has no {}, so an embedding is the mean of"
                                    + " the tokens.",
                            folder,
                            ModelFolder.MODULES);
        }
        Path own = cache.offlineFolder(commit);
        try (CacheLock lock = cache.lock(commit)) {
            for (String file : files) {
                if (!Files.exists(own.resolve(file))) {
                    ModelCache.adopt(folder.resolve(file), own.resolve(file));
                }
            }
            ModelFiles.complete(own);
            return own;
        } catch (InterruptedIOException e) {
            throw e;
        } catch (IOException e) {
            return folder;
        }
    }
}
