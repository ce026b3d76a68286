package dev.corten.models.internal.hub;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Lets one thread of one process at a time fetch a repository. It ends with its process. */
final class CacheLock implements AutoCloseable {

    private static final int POLL_MILLIS = 50;

    /** Closing any channel to a file frees the process's lock, so only one thread may have one. */
    private static final Set<Path> TAKEN = ConcurrentHashMap.newKeySet();

    private final Path file;
    private FileChannel channel;
    private boolean excludesProcesses;

    private CacheLock(Path file) {
        this.file = file;
    }

    /** The file's folder must exist. */
    static CacheLock take(Path file) throws IOException {
        CacheLock lock = new CacheLock(file.getParent().toRealPath().resolve(file.getFileName()));
        while (!TAKEN.add(lock.file)) {
            Retries.pause(Thread::sleep, POLL_MILLIS);
        }
        try {
            while (lock.isTakenElsewhere()) {
                Retries.pause(Thread::sleep, POLL_MILLIS);
            }
            return lock;
        } catch (IOException | RuntimeException | Error e) {
            lock.close();
            throw e;
        }
    }

    private boolean isTakenElsewhere() {
        try {
            if (channel == null) {
                channel =
                        FileChannel.open(file, StandardOpenOption.CREATE, StandardOpenOption.WRITE);
            }
            excludesProcesses = channel.tryLock() != null;
            return !excludesProcesses;
        } catch (OverlappingFileLockException e) {
            // Another class loader's Corten has it.
            return true;
        } catch (IOException e) {
            return false;
        }
    }

    /** Some network file systems have no locks, and the file may be another user's. */
    boolean excludesProcesses() {
        return excludesProcesses;
    }

    @Override
    public void close() throws IOException {
        try {
            if (channel != null) {
                channel.close();
            }
        } finally {
            TAKEN.remove(file);
        }
    }
}
