package dev.corten.internal.files;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.channels.AsynchronousFileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.AtomicMoveNotSupportedException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.FileSystemException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFileAttributes;
import java.util.UUID;

/** Replaces a file whole or not at all, on any file system. */
public final class WholeFiles {

    /** As in Linux. */
    private static final int MAX_LINKS = 40;

    /** Writes a file's content. It may close the stream. */
    @FunctionalInterface
    public interface Writer {
        void write(OutputStream out) throws IOException;
    }

    private interface Step {
        void run() throws IOException;
    }

    private WholeFiles() {}

    /**
     * Writes a file beside the target, and then gives it the target's name. The folder must exist.
     * A link stays a link, and an old file's permissions are kept.
     */
    public static void replace(Path target, Writer writer) throws IOException {
        Path file = behindLinks(target.toAbsolutePath());
        boolean exists = Files.exists(file);
        if (exists && !Files.isRegularFile(file)) {
            throw new FileSystemException(
                    target.toString(), null, "it is a folder or a device, not a file");
        }
        if (!Files.isDirectory(file.getParent())) {
            throw new NoSuchFileException(target.toString(), null, "its folder does not exist");
        }
        if (exists && !Files.isWritable(file)) {
            throw new AccessDeniedException(target.toString(), null, "it is read-only");
        }
        Path fresh = sibling(file);
        try {
            try (OutputStream out = new BufferedOutputStream(create(fresh, target), 1 << 16)) {
                if (exists) {
                    copyAccess(file, fresh);
                }
                writer.write(out);
            }
            sync(fresh);
            move(fresh, file);
        } finally {
            attempt(() -> Files.deleteIfExists(fresh));
        }
    }

    /**
     * Waits until a file is on the disk, so that a power cut cannot leave a later rename without
     * it. Other file systems do that as they see fit.
     */
    public static void sync(Path file) throws IOException {
        force(file, StandardOpenOption.WRITE);
    }

    private static void force(Path path, StandardOpenOption access) throws IOException {
        if (path.getFileSystem() == FileSystems.getDefault()) {
            // A FileChannel would fail on an interrupted thread, which may be saving as it stops.
            try (AsynchronousFileChannel channel = AsynchronousFileChannel.open(path, access)) {
                channel.force(true);
            }
        }
    }

    /** Unlike {@code toRealPath}, also follows a link to a file that is yet to be. */
    private static Path behindLinks(Path path) throws IOException {
        Path file = path;
        for (int links = 0; Files.isSymbolicLink(file); links++) {
            if (links == MAX_LINKS) {
                throw new FileSystemException(path.toString(), null, "its links form a loop");
            }
            file = file.resolveSibling(Files.readSymbolicLink(file));
        }
        return file;
    }

    /** Not made from the file's name, which may be as long as a name can be. */
    private static Path sibling(Path file) {
        return file.resolveSibling(".corten-" + UUID.randomUUID());
    }

    private static OutputStream create(Path fresh, Path target) throws IOException {
        try {
            return Files.newOutputStream(
                    fresh, StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE);
        } catch (AccessDeniedException e) {
            throw new AccessDeniedException(target.toString(), null, "its folder is read-only");
        }
    }

    private static void copyAccess(Path old, Path fresh) throws IOException {
        PosixFileAttributeView view =
                Files.getFileAttributeView(fresh, PosixFileAttributeView.class);
        // In an archive or a store of objects, a file appears only when it is closed.
        if (view == null || !Files.exists(fresh)) {
            return;
        }
        PosixFileAttributes access = Files.readAttributes(old, PosixFileAttributes.class);
        // Only some users may give a file away.
        attempt(() -> view.setGroup(access.group()));
        attempt(() -> view.setOwner(access.owner()));
        // Some mounts have one mode for all files, and refuse to set it.
        if (!view.readAttributes().permissions().equals(access.permissions())) {
            view.setPermissions(access.permissions());
        }
    }

    private static void move(Path fresh, Path file) throws IOException {
        try {
            Files.move(fresh, file, ATOMIC_MOVE, REPLACE_EXISTING);
        } catch (AtomicMoveNotSupportedException
                | FileAlreadyExistsException
                | UnsupportedOperationException e) {
            moveInSteps(fresh, file);
        }
        // Windows cannot open a folder.
        attempt(() -> force(file.getParent(), StandardOpenOption.READ));
    }

    /**
     * A plain replacing move deletes first, so the old file steps aside until the new one is in.
     */
    private static void moveInSteps(Path fresh, Path file) throws IOException {
        Path aside = Files.exists(file, NOFOLLOW_LINKS) ? Files.move(file, sibling(file)) : null;
        try {
            Files.move(fresh, file);
        } catch (IOException | RuntimeException e) {
            attempt(() -> Files.deleteIfExists(file));
            if (aside != null && !attempt(() -> Files.move(aside, file))) {
                throw new IOException("cannot replace " + file + ": the old file is " + aside, e);
            }
            throw e;
        }
        if (aside != null) {
            attempt(() -> Files.delete(aside));
        }
    }

    /** For a step whose failure does not spoil the save, or must not hide another's. */
    private static boolean attempt(Step step) {
        try {
            step.run();
            return true;
        } catch (IOException | UnsupportedOperationException e) {
            return false;
        }
    }
}
