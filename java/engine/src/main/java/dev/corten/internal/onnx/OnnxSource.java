package dev.corten.internal.onnx;

import ai.djl.MalformedModelException;
import ai.djl.engine.EngineException;

import dev.corten.internal.bridge.Codes.Failure;
import dev.corten.internal.bridge.Failures;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.files.NativePaths;
import dev.corten.internal.files.WholeFiles;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.CRC32C;
import java.util.zip.CheckedInputStream;

/**
 * The file that a model came from. Saved weights need its graph, and so does a change of precision.
 */
public final class OnnxSource implements AutoCloseable {

    /** Where a Hugging Face repository has its model. */
    public static final List<String> USUAL_PLACES = List.of("model.onnx", "onnx/model.onnx");

    /** A native that reads the file. */
    interface Reader {
        Object[] read(String path, boolean hasFolder);
    }

    private final Path file;
    private final boolean isOfStream;
    private final long size;
    private final FileTime modified;

    private OnnxSource(Path file, boolean isOfStream) throws IOException {
        this.file = file;
        this.isOfStream = isOfStream;
        size = Files.size(file);
        modified = Files.getLastModifiedTime(file);
    }

    public static OnnxSource of(Path file) throws IOException {
        return new OnnxSource(file, false);
    }

    /** Keeps a private copy until it is closed. */
    public static OnnxSource of(InputStream stream) throws IOException {
        Path copy = Files.createTempFile("corten-", ".onnx");
        copy.toFile().deleteOnExit();
        try {
            try (OutputStream out = Files.newOutputStream(copy)) {
                stream.transferTo(out);
            }
            return new OnnxSource(copy, true);
        } catch (IOException | RuntimeException e) {
            Files.deleteIfExists(copy);
            throw e;
        }
    }

    /** Where a file says that its external data lies, from its own folder on. */
    public static List<String> dataNamedIn(Path file) throws IOException, MalformedModelException {
        return List.of((String[]) of(file).read((path, hasFolder) -> Native.listOnnxData(path)));
    }

    Object[] read(Reader reader) throws IOException, MalformedModelException {
        checkUnchanged();
        boolean hasFolder = !isOfStream && NativePaths.hasText(file);
        try {
            return NativePaths.read(file, path -> reader.read(path, hasFolder));
        } catch (EngineException e) {
            if (Failures.is(Failure.OUT_OF_MEMORY, e)) {
                throw e;
            }
            throw new MalformedModelException(
                    isOfStream
                            ? e.getMessage().replace(file.toString(), "the stream")
                            : e.getMessage());
        }
    }

    private void checkUnchanged() throws IOException {
        if (!Files.exists(file)
                || Files.size(file) != size
                || !Files.getLastModifiedTime(file).equals(modified)) {
            throw new IOException(file + " has changed or gone since the model was loaded from it");
        }
    }

    /**
     * Sees that a folder has the file and its external data, and returns where the file is in it.
     */
    String copyInto(Path folder, List<String> dataFiles) throws IOException {
        checkUnchanged();
        Path top = folder.toAbsolutePath().normalize();
        // In a folder of its own, no new export replaces it, and no other runtime takes it for the
        // tuned model.
        String own = "graph-" + checksum(dataFiles) + '/';
        String name = isOfStream ? "model.onnx" : file.getFileName().toString();
        for (String data : dataFiles) {
            copy(file.resolveSibling(data), top.resolve(own + data));
        }
        copy(file, top.resolve(own + name));
        return own + name;
    }

    private static void copy(Path from, Path to) throws IOException {
        if (!Files.exists(to) || Files.mismatch(from, to) >= 0) {
            Files.createDirectories(to.getParent());
            WholeFiles.replace(to, out -> Files.copy(from, out));
        }
    }

    private String checksum(List<String> dataFiles) throws IOException {
        List<Path> all = new ArrayList<>(List.of(file));
        dataFiles.forEach(data -> all.add(file.resolveSibling(data)));
        CRC32C sum = new CRC32C();
        for (Path each : all) {
            try (InputStream in = new CheckedInputStream(Files.newInputStream(each), sum)) {
                in.transferTo(OutputStream.nullOutputStream());
            }
        }
        return Long.toHexString(size << Integer.SIZE | sum.getValue());
    }

    public boolean isCopyOf(Path other) throws IOException {
        return Files.exists(file) && Files.exists(other) && Files.mismatch(file, other) < 0;
    }

    @Override
    public void close() {
        if (isOfStream && !file.toFile().delete()) {
            file.toFile().deleteOnExit();
        }
    }
}
