package dev.corten.internal.bridge;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.nio.file.attribute.UserPrincipal;
import java.util.Collections;

/** A folder that only this process's user can write, so that code can be loaded from it. */
final class PrivateFolder {

    private PrivateFolder() {}

    /** Makes the user's folder under the parent, or checks the one that is there. */
    static Path in(Path parent) throws IOException {
        if (!Files.isDirectory(parent)) {
            Files.createDirectories(parent);
        }
        UserPrincipal user = currentUser(parent);
        Path folder =
                parent.toAbsolutePath().resolve("corten-" + user.getName().replaceAll("\\W", "_"));
        boolean isPosix = folder.getFileSystem().supportedFileAttributeViews().contains("posix");
        if (isPosix) {
            Files.createDirectories(
                    folder,
                    PosixFilePermissions.asFileAttribute(
                            PosixFilePermissions.fromString("rwx------")));
        } else {
            Files.createDirectories(folder);
        }
        if (Files.isSymbolicLink(folder)) {
            throw new IOException(folder + " is a link");
        }
        UserPrincipal owner = Files.getOwner(folder, LinkOption.NOFOLLOW_LINKS);
        if (!owner.equals(user)) {
            throw new IOException(folder + " belongs to " + owner.getName());
        }
        if (isPosix
                && !Collections.disjoint(
                        Files.getPosixFilePermissions(folder),
                        PosixFilePermissions.fromString("----w--w-"))) {
            throw new IOException("other users can write to " + folder);
        }
        return folder;
    }

    /** The property user.name can be overridden, and a container's user may have no name. */
    private static UserPrincipal currentUser(Path writable) throws IOException {
        Path probe = Files.createTempFile(writable, "corten", ".owner");
        try {
            return Files.getOwner(probe);
        } finally {
            Files.delete(probe);
        }
    }
}
