package dev.corten.internal.bridge;

import ai.djl.engine.EngineException;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Loads the native library: the file that the user names, or a copy of the one in the jar. */
final class NativeLibrary {

    /**
     * Tells the library where the classes are, and what they were built from. As a literal, it is
     * also a lock for the whole JVM.
     */
    private static final String BINDING = "corten.binding";

    private final List<String> failures = new ArrayList<>();

    private NativeLibrary() {}

    /** Runs once, as {@link Native} is initialized. */
    static void start() {
        load();
        Failures.prepare();
        Settings.apply();
        NativeMemory.publishInBackground();
    }

    private static void load() {
        synchronized (BINDING) {
            System.setProperty(
                    BINDING,
                    String.join(
                            " ",
                            Codes.VERSION,
                            // Named here, so that no shrinker drops a class that the library binds.
                            NativeText.class.getPackageName(),
                            Codes.ROSTER));
            try {
                new NativeLibrary().loadOrExplain();
            } finally {
                System.clearProperty(BINDING);
            }
        }
    }

    private void loadOrExplain() {
        Optional<Path> named = Settings.get("CORTEN_LIBRARY").map(Path::of);
        try {
            if (named.isPresent()
                    ? open(named.get().toAbsolutePath()) || openCopy(LibraryFile.at(named.get()))
                    : openCopy(LibraryFile.bundled())) {
                return;
            }
        } catch (IOException | LinkageError e) {
            failures.add(
                    named.map(file -> file + " (CORTEN_LIBRARY)").orElse("the jar") + ": " + e);
        }
        throw new EngineException(
                "cannot load Corten's native library. Tried:\n  "
                        + String.join("\n  ", failures)
                        + "\n"
                        + "Set CORTEN_LIBRARY_DIR to a folder that allows writing and execution, or"
                        + " CORTEN_LIBRARY to the library of Corten "
                        + Codes.VERSION
                        + ".");
    }

    private boolean openCopy(LibraryFile library) {
        for (Map.Entry<String, Path> place : places()) {
            try {
                Path folder = PrivateFolder.in(place.getValue());
                int copy = 1;
                while (!openOrReplace(library, folder, copy)) {
                    copy++;
                }
                return true;
            } catch (IOException | LinkageError e) {
                failures.add(place.getValue() + " (" + place.getKey() + "): " + e);
            }
        }
        return false;
    }

    /** A copy is trusted on its size, so one that does not load gets a second chance. */
    private static boolean openOrReplace(LibraryFile library, Path folder, int copy)
            throws IOException {
        Path file = library.copyInto(folder, copy);
        try {
            return open(file);
        } catch (UnsatisfiedLinkError e) {
            if (library.matches(file)) {
                throw e;
            }
            Files.deleteIfExists(file);
            return open(library.copyInto(folder, copy));
        }
    }

    /** Each with the setting that it comes from. */
    private static List<Map.Entry<String, Path>> places() {
        Optional<String> named = Settings.get("CORTEN_LIBRARY_DIR");
        if (named.isPresent()) {
            return List.of(Map.entry("CORTEN_LIBRARY_DIR", Path.of(named.get())));
        }
        Map.Entry<String, Path> temporary =
                Map.entry("java.io.tmpdir", Path.of(System.getProperty("java.io.tmpdir")));
        // A user without a home has "?" for one.
        Path cache = Path.of(System.getProperty("user.home"), ".cache");
        return cache.isAbsolute()
                ? List.of(temporary, Map.entry("user.home", cache))
                : List.of(temporary);
    }

    /** Returns false if another class loader has this file, as the JVM then refuses it. */
    @SuppressWarnings("restricted")
    private static boolean open(Path file) {
        try {
            System.load(file.toString());
            return true;
        } catch (UnsatisfiedLinkError e) {
            if (String.valueOf(e.getMessage()).contains("in another classloader")) {
                return false;
            }
            throw e;
        }
    }
}
