package dev.corten;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;

import dev.corten.internal.files.WholeFiles;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** A save replaces a file whole or not at all, wherever the path leads. */
class WholeFilesTest extends WithManager {

    @TempDir Path disk;
    private FileSystem zip;

    @AfterEach
    void closeZip() throws IOException {
        if (zip != null) {
            zip.close();
        }
    }

    private Path folder(String kind) throws IOException {
        if (kind.equals("zip")) {
            zip = FileSystems.newFileSystem(disk.resolve("all.zip"), Map.of("create", "true"));
            return zip.getPath("/");
        }
        return kind.equals("disk") ? disk : new PlainFileSystem(disk).root();
    }

    private static void write(Path file, String text) throws IOException {
        WholeFiles.replace(file, out -> out.write(text.getBytes(StandardCharsets.UTF_8)));
    }

    private static List<String> names(Path folder) throws IOException {
        try (Stream<Path> files = Files.list(folder)) {
            return files.map(file -> file.getFileName().toString()).sorted().toList();
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"disk", "zip", "plain"})
    void theOldFileStaysUntilTheNewOneIsWhole(String kind) throws IOException {
        Path folder = folder(kind);
        String name = "n".repeat(255);
        Path file = folder.resolve(name);
        write(file, "old");
        WholeFiles.Writer failing =
                out -> {
                    out.write(new byte[1 << 20]);
                    assertEquals("old", Files.readString(file));
                    throw new IOException("No space left on device");
                };
        assertRefused(IOException.class, () -> WholeFiles.replace(file, failing), "No space");
        assertEquals("old", Files.readString(file));
        assertEquals(List.of(name), names(folder));
        WholeFiles.replace(
                file,
                out -> {
                    out.write('a');
                    out.close();
                });
        assertEquals("a", Files.readString(file));
        assertEquals(List.of(name), names(folder));
    }

    @Test
    void aMoveThatFailsHalfwayPutsTheOldFileBack() throws IOException {
        PlainFileSystem plain = new PlainFileSystem(disk);
        Path file = plain.root().resolve("kept");
        write(file, "old");
        plain.failMove(2);
        assertRefused(IOException.class, () -> write(file, "new"), "the move broke off");
        assertEquals("old", Files.readString(file));
        assertEquals(List.of("kept"), names(disk));
    }

    @ParameterizedTest
    @ValueSource(strings = {"disk", "zip", "plain"})
    void aFolderIsNotReplacedOrMade(String kind) throws IOException {
        Path root = folder(kind);
        Path folder = Files.createDirectory(root.resolve("empty.npy"));
        assertRefused(IOException.class, () -> write(folder, ""), "empty.npy", "a folder");
        assertRefused(
                IOException.class,
                () -> ArrayFiles.save(folder, new NDList(manager.create(1))),
                "empty.npy");
        assertRefused(IOException.class, () -> write(root.resolve("no/x"), ""), "does not exist");
        assertTrue(Files.isDirectory(folder));
        assertEquals(List.of("empty.npy"), names(root));
    }

    @Test
    @DisabledOnOs(OS.WINDOWS)
    void linksAndPermissionsAreKept() throws IOException {
        Path file = disk.resolve("file");
        Path link = Files.createSymbolicLink(disk.resolve("link"), Path.of("file"));
        write(link, "first");
        assertEquals(
                Files.getPosixFilePermissions(Files.createFile(disk.resolve("ordinary"))),
                Files.getPosixFilePermissions(file));
        Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rw-rw----"));
        write(link, "second");
        assertTrue(Files.isSymbolicLink(link));
        assertEquals("second", Files.readString(file));
        assertEquals(
                "rw-rw----", PosixFilePermissions.toString(Files.getPosixFilePermissions(file)));
        Path loop = Files.createSymbolicLink(disk.resolve("loop"), Path.of("loop"));
        assertRefused(IOException.class, () -> write(loop, ""), "form a loop");
    }

    @Test
    @DisabledOnOs(OS.WINDOWS)
    void arraysAreSavedThroughLinksToo() throws IOException {
        NDList arrays = new NDList(manager.arange(3));
        Path link = Files.createSymbolicLink(disk.resolve("link.npy"), Path.of("yet-to-be"));
        ArrayFiles.save(link, arrays);
        assertEquals(arrays, manager.load(disk.resolve("yet-to-be")));
        Path loop = Files.createSymbolicLink(disk.resolve("loop.npy"), Path.of("loop.npy"));
        assertRefused(IOException.class, () -> ArrayFiles.save(loop, arrays), "form a loop");
        assertTrue(Files.isSymbolicLink(link) && Files.isSymbolicLink(loop));
    }

    @Test
    void aReadOnlyFileIsRefused() throws IOException {
        Path file = Files.writeString(disk.resolve("best.npy"), "old");
        assertTrue(file.toFile().setReadOnly());
        assumeFalse(Files.isWritable(file), "this user may write anything");
        NDList arrays = new NDList(manager.arange(3));
        assertRefused(IOException.class, () -> write(file, "new"), "read-only");
        assertRefused(IOException.class, () -> ArrayFiles.save(file, arrays), "read-only");
        assertEquals("old", Files.readString(file));
    }

    @Test
    void anInterruptedThreadCanStillSave() throws IOException {
        Thread.currentThread().interrupt();
        try {
            write(disk.resolve("last"), "words");
        } finally {
            assertTrue(Thread.interrupted());
        }
        assertEquals("words", Files.readString(disk.resolve("last")));
    }

    @ParameterizedTest
    @ValueSource(strings = {"a.npy", "a.b.NPZ", "a.safetensors"})
    void arraysInAZipLeaveTheFileOfThatNameOnDiskAlone(String name) throws IOException {
        NDList onDisk = new NDList(manager.arange(3));
        NDList zipped = new NDList(manager.arange(5f));
        ArrayFiles.save(disk.resolve(name), onDisk);
        Path inZip = folder("zip").resolve(disk.toUri().getPath()).resolve(name);
        Files.createDirectories(inZip.getParent());
        ArrayFiles.save(inZip, onDisk);
        ArrayFiles.save(inZip, zipped);
        zip.close();
        inZip = folder("zip").resolve(inZip.toString());
        assertEquals(zipped, manager.load(inZip));
        assertEquals(zipped, ArrayFiles.load(manager, inZip).arrays());
        assertEquals(List.of(name), names(inZip.getParent()));
        assertEquals(onDisk, manager.load(disk.resolve(name)));
    }

    @ParameterizedTest
    @ValueSource(strings = {"zip", "plain"})
    void refusalsNameThePathThatWasGiven(String kind) throws IOException {
        Path folder = folder(kind);
        Path file = Files.writeString(folder.resolve("kept.npz"), "not an archive");
        NDList arrays = new NDList(manager.create(1f).toType(DataType.BFLOAT16, false));
        assertRefused(IOException.class, () -> ArrayFiles.load(manager, file), "kept.npz");
        assertRefused(
                IOException.class, () -> ArrayFiles.save(file, arrays), "kept.npz", "bfloat16");
        assertRefused(
                IllegalArgumentException.class,
                () -> ArrayFiles.save(folder.resolve("bare"), arrays),
                "bare must end in");
        assertEquals("not an archive", Files.readString(file));
        assertEquals(List.of("kept.npz"), names(folder));
    }

    @Test
    @EnabledOnOs(OS.LINUX)
    void aNameThatNoTextSpellsIsStillThatFile() throws IOException {
        Path file = Path.of(URI.create(disk.toUri() + "caf%E9.npy"));
        NDList arrays = new NDList(manager.arange(3));
        ArrayFiles.save(file, arrays);
        assertTrue(Files.exists(file));
        assertEquals(arrays, manager.load(file));
        assertEquals(1, names(disk).size());
    }
}
