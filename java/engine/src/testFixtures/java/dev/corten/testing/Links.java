package dev.corten.testing;

import static org.junit.jupiter.api.Assumptions.assumeFalse;

import org.junit.jupiter.api.condition.OS;

import java.io.IOException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Symbolic links, which Windows gives only to some users. */
public final class Links {

    private Links() {}

    /** Skips the test for the others. */
    public static void create(Path link, Path target) throws IOException {
        try {
            Files.createSymbolicLink(link, target);
        } catch (FileSystemException e) {
            assumeFalse(OS.WINDOWS.isCurrentOs(), e::getMessage);
            throw e;
        }
    }
}
