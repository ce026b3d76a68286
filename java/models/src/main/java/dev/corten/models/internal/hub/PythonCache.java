package dev.corten.models.internal.hub;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.checkpoints.ModelConfig;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** What huggingface_hub has cached of one repository. Corten only reads it. */
final class PythonCache {

    private final Path root;

    PythonCache(ModelName model) {
        root = HubSettings.pythonCache().resolve("models--" + model.flatRepository());
    }

    /** The commit that a revision last meant, if some of its files are here. */
    Optional<String> commit(String revision) throws IOException {
        Path ref = root.resolve("refs").resolve(revision);
        String commit =
                isReadable(ref)
                        ? Files.readString(ref, StandardCharsets.ISO_8859_1).strip()
                        : revision;
        return Optional.of(commit)
                .filter(ModelName::mayBeCommit)
                .filter(known -> Files.isDirectory(snapshot(known)));
    }

    /** It holds only the files that someone asked for. */
    Path snapshot(String commit) {
        return root.resolve("snapshots").resolve(commit);
    }

    boolean hasBlobs() {
        return Files.isDirectory(root.resolve("blobs"));
    }

    /** A file of any commit, by its content. */
    Optional<Path> blob(Checksum checksum) {
        return Optional.of(checksum.tag())
                .filter(tag -> tag.matches("[\\w-]{1,128}"))
                .map(root.resolve("blobs")::resolve)
                .filter(PythonCache::isReadable);
    }

    /** Whether the Hub has a file, where huggingface_hub has noted that. */
    Optional<Boolean> hubHas(String commit, String file) throws IOException {
        if (Files.exists(root.resolve(".no_exist").resolve(commit).resolve(file))) {
            return Optional.of(false);
        }
        Path listing = root.resolve("trees").resolve(commit + ".json");
        try {
            ModelConfig tree = isReadable(listing) ? ModelConfig.read(listing) : null;
            return tree != null && tree.text("format_version", "").equals("1") && tree.has("files")
                    ? Optional.of(tree.section("files").has(file))
                    : Optional.empty();
        } catch (MalformedModelException e) {
            return Optional.empty();
        }
    }

    static boolean isReadable(Path file) {
        return Files.isRegularFile(file) && Files.isReadable(file);
    }
}
