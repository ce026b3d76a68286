package dev.corten.models.internal.hub;

import ai.djl.util.Utils;

import dev.corten.internal.files.WholeFiles;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.stream.Stream;

/**
 * Corten's own cache. A folder in {@code models} is complete unless it is hidden. {@code state} has
 * the locks, and the commit of each folder.
 */
final class ModelCache {

    private static final String PARTIAL = ".partial-";

    /** Smaller files are copied, so that editing one cannot change another cache. */
    private static final long LINKED_BYTES = 1 << 24;

    private final Path models = HubSettings.ownCache().resolve("models");
    private final Path state = models.resolveSibling("state");

    Path folder(ModelName model) {
        return models.resolve(model.folderName());
    }

    /** A commit may be here under the name of a branch or a tag. */
    Optional<Path> find(ModelName model) throws IOException {
        if (Files.isDirectory(folder(model))) {
            return Optional.of(folder(model));
        }
        for (Path folder : list(models)) {
            if (folder.getFileName().toString().split("@")[0].equals(model.cacheName())
                    && Files.isDirectory(folder)
                    && commitOf(folder).equals(Optional.of(model.revision()))) {
                return Optional.of(folder);
            }
        }
        return Optional.empty();
    }

    /** Unknown for a folder that was put here by other means. */
    Optional<String> commitOf(Path folder) throws IOException {
        Path note = commitNote(folder);
        return Files.isReadable(note)
                ? Optional.of(Files.readString(note, StandardCharsets.ISO_8859_1))
                        .filter(ModelName::mayBeCommit)
                : Optional.empty();
    }

    private Path commitNote(Path folder) {
        return state.resolve(folder.getFileName() + ".commit");
    }

    CacheLock lock(ModelName model) throws IOException {
        try {
            // Either may be a link to a folder, which some JDKs take for a file in the way.
            for (Path folder : List.of(models, state)) {
                if (!Files.isDirectory(folder)) {
                    Files.createDirectories(folder);
                }
            }
        } catch (FileSystemException e) {
            throw unwritable(e);
        }
        return CacheLock.take(state.resolve(model.cacheName() + ".lock"));
    }

    private IOException unwritable(FileSystemException cause) {
        return new IOException(
                "cannot write to " + models + ", so set CORTEN_CACHE to another folder: " + cause,
                cause);
    }

    /** Where a commit's files gather, with what earlier tries left. Null gives a new folder. */
    Path partialFolder(ModelName commit) throws IOException {
        removeAbandoned();
        try {
            return Files.createDirectories(
                    models.resolve(
                            PARTIAL + (commit == null ? UUID.randomUUID() : commit.folderName())));
        } catch (FileSystemException e) {
            throw unwritable(e);
        }
    }

    /** The commit is null if unknown. */
    Path publish(Path partial, ModelName model, String commit) throws IOException {
        Path folder = folder(model);
        byte[] note = Objects.requireNonNullElse(commit, "").getBytes(StandardCharsets.ISO_8859_1);
        try {
            if (!Files.isDirectory(folder)) {
                Files.deleteIfExists(commitNote(folder));
                WholeFiles.replace(commitNote(folder), out -> out.write(note));
                Files.move(partial, folder, StandardCopyOption.ATOMIC_MOVE);
            }
        } catch (FileSystemException e) {
            // Without locks, another process may have finished first.
            if (!Files.isDirectory(folder)) {
                throw unwritable(e);
            }
        }
        return folder;
    }

    /** For a snapshot that the Hub could not be asked about. {@link #find} passes over it. */
    Path offlineFolder(ModelName commit) {
        return models.resolve(commit.folderName() + "+offline");
    }

    /** Gives a file of another cache a second name, which outlives the first. */
    static void adopt(Path source, Path target) throws IOException {
        Files.createDirectories(target.getParent());
        if (Files.size(source) < LINKED_BYTES || !link(source, target)) {
            WholeFiles.replace(target, out -> Files.copy(source, out));
        }
        Files.deleteIfExists(Download.partialOf(target));
    }

    private static boolean link(Path source, Path target) {
        try {
            Files.createLink(target, source.toRealPath());
            return true;
        } catch (IOException | UnsupportedOperationException e) {
            return false;
        }
    }

    /** A download that can be resumed waits a week. No other live one is silent for an hour. */
    private void removeAbandoned() throws IOException {
        for (Path folder : list(models)) {
            String name = folder.getFileName().toString();
            Duration patience = name.contains("@") ? Duration.ofDays(7) : Duration.ofHours(1);
            if (name.startsWith(PARTIAL) && !changedSince(folder, Instant.now().minus(patience))) {
                Utils.deleteQuietly(folder);
            }
        }
    }

    private static boolean changedSince(Path folder, Instant time) {
        try (Stream<Path> changed =
                Files.find(
                        folder,
                        2,
                        (file, facts) -> facts.lastModifiedTime().toInstant().isAfter(time))) {
            return changed.findAny().isPresent();
        } catch (IOException | UncheckedIOException e) {
            // Its owner is moving it.
            return true;
        }
    }

    private static List<Path> list(Path folder) throws IOException {
        if (!Files.isDirectory(folder)) {
            return List.of();
        }
        try (Stream<Path> files = Files.list(folder)) {
            return files.toList();
        }
    }

    @Override
    public String toString() {
        return models.toString();
    }
}
