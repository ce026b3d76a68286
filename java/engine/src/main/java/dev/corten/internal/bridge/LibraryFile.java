package dev.corten.internal.bridge;

import java.io.FileNotFoundException;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.Locale;
import java.util.Properties;
import java.util.UUID;

/** A native library's bytes, with a digest that names its copies. */
record LibraryFile(URL source, String digest, long size) {

    private static final String NAME = "corten_native";

    /** The build writes the digest and the size beside the library, which spares reading it all. */
    static LibraryFile bundled() throws IOException {
        String system = System.getProperty("os.name").toLowerCase(Locale.ROOT).split(" ")[0];
        String platform =
                system
                        + (system.equals("linux") && runsOnMusl() ? "-musl-" : "-")
                        + System.getProperty("os.arch").replace("amd64", "x86_64");
        String folder = '/' + Packages.INTERNAL.replace('.', '/') + '/' + platform + '/';
        URL library = LibraryFile.class.getResource(folder + System.mapLibraryName(NAME));
        try (InputStream in =
                LibraryFile.class.getResourceAsStream(folder + NAME + ".properties")) {
            if (library == null || in == null) {
                throw new FileNotFoundException("it has no native library for " + platform);
            }
            Properties facts = new Properties();
            facts.load(in);
            return new LibraryFile(
                    library,
                    facts.getProperty("sha256"),
                    Long.parseLong(facts.getProperty("size")));
        }
    }

    /** Asks of this process, since a system may have both C libraries. */
    private static boolean runsOnMusl() {
        try {
            String maps = Files.readString(Path.of("/proc/self/maps"), StandardCharsets.ISO_8859_1);
            return maps.contains("/ld-musl-") || maps.contains("-musl/libc.so");
        } catch (IOException withoutProc) {
            return false;
        }
    }

    static LibraryFile at(Path file) throws IOException {
        byte[] bytes = Files.readAllBytes(file);
        return new LibraryFile(
                file.toUri().toURL(), UUID.nameUUIDFromBytes(bytes).toString(), bytes.length);
    }

    /** A copy appears whole or not at all, so any number of processes can make it at once. */
    Path copyInto(Path folder, int copy) throws IOException {
        Path file = folder.resolve(System.mapLibraryName(NAME + '-' + digest + '-' + copy));
        if (isWhole(file)) {
            return file;
        }
        Path partial = Files.createTempFile(folder, NAME, ".partial");
        try {
            try (InputStream in = source.openStream();
                    FileOutputStream out = new FileOutputStream(partial.toFile())) {
                in.transferTo(out);
                out.getFD().sync();
            }
            // Windows cannot replace a copy that a faster process has loaded.
            if (!isWhole(file)) {
                Files.move(partial, file, StandardCopyOption.ATOMIC_MOVE);
            }
            return file;
        } finally {
            Files.deleteIfExists(partial);
        }
    }

    boolean matches(Path file) throws IOException {
        try (InputStream in = source.openStream()) {
            return Arrays.equals(in.readAllBytes(), Files.readAllBytes(file));
        }
    }

    private boolean isWhole(Path file) throws IOException {
        return Files.isRegularFile(file, LinkOption.NOFOLLOW_LINKS) && Files.size(file) == size;
    }
}
