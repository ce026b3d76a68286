package dev.corten.testing;

import ai.djl.engine.Engine;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** The counters and switches of the stand-in for NVIDIA's libraries, as shim.h explains them. */
public enum Shim {
    LAUNCHES,
    WAITS,
    MODULES,
    NARROW_PRODUCTS,
    WIDE_PRODUCTS,
    FAILING_SEARCHES,
    FAILING_ALGORITHMS,
    SHORTAGE,
    CRASH,
    IS_HOLLOW,
    CAPABILITY;

    private static final LongBuffer PANEL = map();

    /** False with a real GPU, or with none. */
    public static boolean isPresent() {
        return PANEL != null;
    }

    public long get() {
        return PANEL.get(ordinal());
    }

    public void set(long value) {
        PANEL.put(ordinal(), value);
    }

    /** Returns by how much some work raises this counter. */
    public long during(Runnable work) {
        long before = get();
        work.run();
        return get() - before;
    }

    /** Sets this switch for some work. */
    public void with(long value, Runnable work) {
        set(value);
        try {
            work.run();
        } finally {
            set(0);
        }
    }

    private static LongBuffer map() {
        Path open = Path.of("/proc/self/fd");
        if (Engine.getInstance().getGpuCount() == 0 || !Files.exists(open)) {
            return null;
        }
        try (DirectoryStream<Path> files = Files.newDirectoryStream(open)) {
            for (Path file : files) {
                if (isPanel(file)) {
                    try (FileChannel panel =
                            FileChannel.open(
                                    file, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
                        return panel.map(FileChannel.MapMode.READ_WRITE, 0, panel.size())
                                .order(ByteOrder.nativeOrder())
                                .asLongBuffer();
                    }
                }
            }
            return null;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static boolean isPanel(Path file) throws IOException {
        try {
            return Files.readSymbolicLink(file).toString().contains("corten-shim");
        } catch (NoSuchFileException closedMeanwhile) {
            return false;
        }
    }
}
