package dev.corten.models.internal.hub;

import ai.djl.MalformedModelException;
import ai.djl.util.Progress;
import ai.djl.util.Utils;

import dev.corten.models.internal.checkpoints.ModelFolder;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** Finds one model: in Corten's cache, else on the Hub, else in huggingface_hub's cache. */
public final class ModelFetch {

    private final ModelName model;
    private final Progress progress;
    private final Retries.Sleep sleep;
    private final ModelCache cache = new ModelCache();
    private final PythonCache python;
    private Optional<Token> token = Optional.empty();
    private HubClient client;
    private Check check = Check.NONE;

    /** May refuse a folder that has everything but its weights. */
    public interface Check {
        Check NONE = folder -> {};

        void accept(Path folder) throws IOException, MalformedModelException;
    }

    private interface Work<T> {
        T run() throws IOException, MalformedModelException;
    }

    /** The progress may be null. */
    public ModelFetch(String name, Progress progress) {
        this(name, progress, Thread::sleep);
    }

    ModelFetch(String name, Progress progress, Retries.Sleep sleep) {
        this(ModelName.parse(name), progress, sleep);
    }

    private ModelFetch(ModelName model, Progress progress, Retries.Sleep sleep) {
        this.model = model;
        python = new PythonCache(model);
        this.progress = progress;
        this.sleep = sleep;
    }

    public Path folder(Check beforeWeights) throws IOException {
        check = beforeWeights;
        return folder();
    }

    /** One file of the repository, in a folder of its own. */
    public Path file(String file) throws IOException {
        return new ModelFetch(model.only(file), progress, sleep).folder().resolve(file);
    }

    public Path folder() throws IOException {
        return explained(this::findOrFetch);
    }

    /** The name with its commit, or as it is where nothing tells the commit. */
    public String pinnedName() throws IOException {
        return explained(
                () -> Optional.ofNullable(knownCommit()).map(model::at).orElse(model).toString());
    }

    private String knownCommit() throws IOException {
        Optional<Path> cached = cache.find(model);
        Optional<String> noted =
                cached.isPresent() ? cache.commitOf(cached.get()) : Optional.empty();
        if (model.namesCommit() || noted.isPresent()) {
            return noted.orElse(model.revision());
        }
        Optional<String> inPython = python.commit(model.revision());
        try {
            return askForCommit(cached.isPresent() || inPython.isPresent());
        } catch (IOException e) {
            if (!mayUseCaches(e) || cached.isEmpty() && inPython.isEmpty()) {
                throw e;
            }
            return cached.isPresent() ? null : inPython.get();
        }
    }

    private Path findOrFetch() throws IOException, MalformedModelException {
        Optional<Path> cached = cache.find(model);
        if (cached.isPresent()) {
            return cached.get();
        }
        Optional<Snapshot> snapshot =
                python.commit(model.revision())
                        .map(commit -> new Snapshot(model.at(commit), python));
        String lack = snapshot.isPresent() ? snapshot.get().lack() : null;
        boolean hasFallback = snapshot.isPresent() && lack == null;
        String commit;
        try {
            commit = askForCommit(hasFallback && !snapshot.get().mayLackModules());
        } catch (IOException e) {
            if (hasFallback && mayUseCaches(e)) {
                return snapshot.get().adoptedInto(cache);
            }
            throw lack == null ? e : withMessage(e, e.getMessage() + ". " + lack);
        }
        try (CacheLock lock = cache.lock(model)) {
            cached = cache.find(model);
            return cached.isPresent() ? cached.get() : fetch(commit, lock.excludesProcesses());
        }
    }

    /** Not after an interrupt, or after the Hub has said that the model is gone. */
    private static boolean mayUseCaches(IOException failure) {
        return HubSettings.isOffline()
                || !(failure instanceof InterruptedIOException
                        || failure instanceof FileNotFoundException);
    }

    /** Null if a mirror does not tell. With a fallback, a Hub that is silent is asked only once. */
    private String askForCommit(boolean hasFallback) throws IOException {
        if (HubSettings.isOffline()) {
            throw new FileNotFoundException("it is not in " + cache + ", and offline mode is on");
        }
        token = Token.find();
        client = new HubClient(token);
        Retries retries = new Retries(sleep);
        return retries.run(
                () -> {
                    try {
                        return commitOnHub(retries);
                    } catch (PassingFault e) {
                        throw hasFallback && e.wait == null ? new IOException(e.getMessage()) : e;
                    }
                });
    }

    private String commitOnHub(Retries retries) throws IOException {
        String code = null;
        List<String> signs = model.file() == null ? ModelFolder.SIGNS : List.of(model.file());
        for (String file : signs) {
            try (HubClient.Answer answer = client.head(model, file, retries)) {
                if (!answer.isMissing()) {
                    return checked(answer.commit());
                }
                code = answer.exchange().header("X-Error-Code");
            }
        }
        throw new FileNotFoundException(
                switch (String.valueOf(code)) {
                    case "RevisionNotFound" -> "it has no revision " + model.revision();
                    case "EntryNotFound" -> "it has no " + signs.get(0);
                    default -> "the Hub has no model named " + model;
                });
    }

    private String checked(String commit) throws IOException {
        if (commit == null) {
            return model.namesCommit() ? model.revision() : null;
        }
        if (!ModelName.mayBeCommit(commit)
                || model.namesCommit() && !commit.equals(model.revision())) {
            throw new IOException("the Hub answered with a commit that is not the one asked for");
        }
        return commit;
    }

    private Path fetch(String commit, boolean isAlone) throws IOException, MalformedModelException {
        ModelName pinned = commit == null ? model : model.at(commit);
        // Without a commit, nothing says that earlier files belong with later ones.
        boolean isResumable = commit != null && isAlone;
        Path partial = cache.partialFolder(isResumable ? pinned : null);
        List<Path> others = new ArrayList<>();
        if (commit != null) {
            cache.find(pinned).ifPresent(others::add);
            others.add(python.snapshot(commit));
        }
        Set<String> asked = new LinkedHashSet<>();
        try {
            ModelFiles.gather(
                    model,
                    file ->
                            Files.exists(partial.resolve(file))
                                    || asked.add(file) && bring(pinned, file, others, partial),
                    partial,
                    check);
            ModelFiles.complete(partial);
            Path folder = cache.publish(partial, model, commit);
            isResumable = false;
            return folder;
        } catch (MalformedModelException | FileNotFoundException e) {
            // A missing shard may be a mirror's passing gap. A refused model is worth nothing.
            isResumable &= e instanceof FileNotFoundException;
            throw e;
        } finally {
            if (!isResumable) {
                Utils.deleteQuietly(partial);
            }
        }
    }

    private boolean bring(ModelName pinned, String file, List<Path> others, Path folder)
            throws IOException {
        Optional<Path> local =
                others.stream()
                        .map(other -> other.resolve(file))
                        .filter(PythonCache::isReadable)
                        .findFirst();
        if (local.isEmpty()
                && python.hubHas(pinned.encodedRevision(), file).equals(Optional.of(false))) {
            return false;
        }
        // Most commits leave the weights as they were.
        if (local.isEmpty() && file.matches(".*\\.(safetensors|onnx.*)") && python.hasBlobs()) {
            Retries retries = new Retries(sleep);
            try (HubClient.Answer answer = retries.run(() -> client.head(pinned, file, retries))) {
                local = python.blob(answer.checksum());
            }
        }
        if (local.isEmpty()) {
            return new Download(client, pinned, file, folder, new Retries(sleep), progress).run();
        }
        ModelCache.adopt(local.get(), folder.resolve(file));
        return true;
    }

    private <T> T explained(Work<T> work) throws IOException {
        try {
            return work.run();
        } catch (IOException | MalformedModelException e) {
            IOException failure = withMessage(e, "cannot fetch " + model + ": " + e.getMessage());
            throw token.map(secret -> secret.hiddenIn(failure)).orElse(failure);
        }
    }

    /** Keeps the kinds of failure that callers tell apart. */
    private static IOException withMessage(Exception cause, String message) {
        IOException failure =
                cause instanceof FileNotFoundException
                        ? new FileNotFoundException(message)
                        : cause instanceof InterruptedIOException
                                ? new InterruptedIOException(message)
                                : new IOException(message);
        failure.initCause(cause);
        return failure;
    }
}
