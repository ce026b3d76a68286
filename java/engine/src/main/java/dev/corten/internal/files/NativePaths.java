package dev.corten.internal.files;

import ai.djl.engine.EngineException;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * Gives native code the name of a file. A path that no text names to the operating system, such as
 * one in a zip file, passes through a temporary copy.
 */
public final class NativePaths {

    /** Native code spells names in UTF-8, or on Windows in UTF-16. */
    private static final boolean SPELLS_ALIKE =
            "UTF-8".equalsIgnoreCase(System.getProperty("sun.jnu.encoding"))
                    || System.getProperty("os.name").startsWith("Windows");

    private NativePaths() {}

    public static <T> T read(Path path, Function<String, T> reader) throws IOException {
        if (hasText(path)) {
            return reader.apply(path.toAbsolutePath().toString());
        }
        Path copy = Files.createTempFile("corten-", "");
        try {
            try (OutputStream out = Files.newOutputStream(copy)) {
                Files.copy(path, out);
            }
            return reader.apply(copy.toString());
        } catch (EngineException e) {
            throw new EngineException(naming(path, copy, e));
        } finally {
            Files.deleteIfExists(copy);
        }
    }

    /** The writer must replace its file whole or not at all. It sees the path's extension. */
    static void write(Path path, Consumer<String> writer) throws IOException {
        if (hasText(path)) {
            writer.accept(path.toAbsolutePath().toString());
            return;
        }
        String extension =
                String.valueOf(path.getFileName()).replaceAll(".*?(\\.\\w{1,16})?$", "$1");
        Path copy = Files.createTempFile("corten-", extension);
        try {
            writer.accept(copy.toString());
            WholeFiles.replace(path, out -> Files.copy(copy, out));
        } catch (EngineException e) {
            throw new EngineException(naming(path, copy, e));
        } catch (IllegalArgumentException e) {
            throw new IllegalArgumentException(naming(path, copy, e));
        } finally {
            Files.deleteIfExists(copy);
        }
    }

    private static String naming(Path path, Path copy, RuntimeException failure) {
        return String.valueOf(failure.getMessage()).replace(copy.toString(), path.toString());
    }

    public static boolean hasText(Path path) {
        if (path.getFileSystem() != FileSystems.getDefault()) {
            return false;
        }
        Path absolute = path.toAbsolutePath();
        String text = absolute.toString();
        try {
            // A listed name may have bytes that no text spells.
            return Path.of(text).equals(absolute)
                    && (SPELLS_ALIKE || text.chars().allMatch(letter -> letter < 0x80));
        } catch (InvalidPathException e) {
            return false;
        }
    }
}
