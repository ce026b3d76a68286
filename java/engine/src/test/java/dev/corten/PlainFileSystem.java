package dev.corten;

import java.io.IOException;
import java.lang.reflect.Proxy;
import java.net.URI;
import java.nio.channels.SeekableByteChannel;
import java.nio.file.AccessMode;
import java.nio.file.AtomicMoveNotSupportedException;
import java.nio.file.CopyOption;
import java.nio.file.DirectoryStream;
import java.nio.file.FileStore;
import java.nio.file.FileSystem;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.OpenOption;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.nio.file.StandardCopyOption;
import java.nio.file.WatchService;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.FileAttributeView;
import java.nio.file.attribute.UserPrincipalLookupService;
import java.nio.file.spi.FileSystemProvider;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A folder seen as a store of objects would show it: no atomic move, and no permissions. */
final class PlainFileSystem extends FileSystem {

    private final Path folder;
    private final Provider provider = new Provider();
    private int movesUntilFailure;

    PlainFileSystem(Path folder) {
        this.folder = folder;
    }

    Path root() {
        return wrap(folder);
    }

    /** The move of this number, from now, leaves half a file. */
    void failMove(int number) {
        movesUntilFailure = number;
    }

    private Path wrap(Path real) {
        return (Path)
                Proxy.newProxyInstance(
                        getClass().getClassLoader(),
                        new Class<?>[] {Path.class},
                        (proxy, method, arguments) -> {
                            if (method.getName().equals("getFileSystem")) {
                                return this;
                            }
                            Object result = method.invoke(real, arguments);
                            return result instanceof Path path ? wrap(path) : result;
                        });
    }

    private static Path real(Path path) {
        return Path.of(path.toString());
    }

    private static <T> T lacking() {
        throw new UnsupportedOperationException();
    }

    @Override
    public FileSystemProvider provider() {
        return provider;
    }

    @Override
    public void close() {}

    @Override
    public boolean isOpen() {
        return true;
    }

    @Override
    public boolean isReadOnly() {
        return false;
    }

    @Override
    public String getSeparator() {
        return lacking();
    }

    @Override
    public Iterable<Path> getRootDirectories() {
        return lacking();
    }

    @Override
    public Iterable<FileStore> getFileStores() {
        return lacking();
    }

    @Override
    public Set<String> supportedFileAttributeViews() {
        return Set.of("basic");
    }

    @Override
    public Path getPath(String first, String... more) {
        return lacking();
    }

    @Override
    public PathMatcher getPathMatcher(String pattern) {
        return lacking();
    }

    @Override
    public UserPrincipalLookupService getUserPrincipalLookupService() {
        return lacking();
    }

    @Override
    public WatchService newWatchService() {
        return lacking();
    }

    private final class Provider extends FileSystemProvider {

        @Override
        public void move(Path from, Path to, CopyOption... options) throws IOException {
            if (List.of(options).contains(StandardCopyOption.ATOMIC_MOVE)) {
                throw new AtomicMoveNotSupportedException(from.toString(), to.toString(), null);
            }
            if (--movesUntilFailure == 0) {
                Files.writeString(real(to), "ha");
                throw new IOException("the move broke off");
            }
            Files.move(real(from), real(to), options);
        }

        @Override
        public SeekableByteChannel newByteChannel(
                Path path, Set<? extends OpenOption> options, FileAttribute<?>... attributes)
                throws IOException {
            return Files.newByteChannel(real(path), options);
        }

        @Override
        public DirectoryStream<Path> newDirectoryStream(
                Path path, DirectoryStream.Filter<? super Path> filter) throws IOException {
            return Files.newDirectoryStream(real(path));
        }

        @Override
        public void createDirectory(Path path, FileAttribute<?>... attributes) throws IOException {
            Files.createDirectory(real(path));
        }

        @Override
        public void delete(Path path) throws IOException {
            Files.delete(real(path));
        }

        @Override
        public void checkAccess(Path path, AccessMode... modes) throws IOException {
            folder.getFileSystem().provider().checkAccess(real(path), modes);
        }

        @Override
        public <A extends BasicFileAttributes> A readAttributes(
                Path path, Class<A> type, LinkOption... options) throws IOException {
            return Files.readAttributes(real(path), type, options);
        }

        @Override
        public <V extends FileAttributeView> V getFileAttributeView(
                Path path, Class<V> type, LinkOption... options) {
            return null;
        }

        @Override
        public String getScheme() {
            return "plain";
        }

        @Override
        public FileSystem newFileSystem(URI uri, Map<String, ?> settings) {
            return lacking();
        }

        @Override
        public FileSystem getFileSystem(URI uri) {
            return lacking();
        }

        @Override
        public Path getPath(URI uri) {
            return lacking();
        }

        @Override
        public void copy(Path from, Path to, CopyOption... options) {
            lacking();
        }

        @Override
        public boolean isSameFile(Path one, Path other) {
            return lacking();
        }

        @Override
        public boolean isHidden(Path path) {
            return lacking();
        }

        @Override
        public FileStore getFileStore(Path path) {
            return lacking();
        }

        @Override
        public Map<String, Object> readAttributes(Path path, String names, LinkOption... options) {
            return lacking();
        }

        @Override
        public void setAttribute(Path path, String name, Object value, LinkOption... options) {
            lacking();
        }
    }
}
