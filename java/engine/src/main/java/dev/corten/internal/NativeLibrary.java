package dev.corten.internal;

import ai.djl.engine.EngineException;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** Loads the native library from inside the jar. */
final class NativeLibrary {

    private NativeLibrary() {}

    /** Each class loader gets its own copy, in a folder that only this user can write. */
    static void load() {
        String name = System.mapLibraryName("corten_native");
        try (InputStream library =
                NativeLibrary.class.getResourceAsStream(platform() + '/' + name)) {
            if (library == null) {
                throw new EngineException(
                        "this Corten jar has no native library for " + platform());
            }
            Path folder = Files.createTempDirectory("corten");
            Path file = folder.resolve(name).toAbsolutePath();
            try {
                Files.copy(library, file);
                open(file);
            } finally {
                delete(file);
                delete(folder);
            }
        } catch (IOException | UnsatisfiedLinkError e) {
            throw new EngineException(
                    "cannot load Corten's native library through "
                            + System.getProperty("java.io.tmpdir")
                            + " (java.io.tmpdir): "
                            + e,
                    e);
        }
    }

    @SuppressWarnings("restricted")
    private static void open(Path file) {
        System.load(file.toString());
    }

    private static String platform() {
        String system = System.getProperty("os.name").toLowerCase(Locale.ROOT).split(" ")[0];
        return system + '-' + System.getProperty("os.arch").replace("amd64", "x86_64");
    }

    /** Windows refuses while the library is loaded; other systems keep it mapped. */
    private static void delete(Path path) {
        if (!path.toFile().delete()) {
            path.toFile().deleteOnExit();
        }
    }
}
