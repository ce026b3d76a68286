package dev.corten;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;

import dev.corten.internal.files.Archives;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/**
 * Reads and writes .npy, .npz and safetensors files of any size, without passing them through the
 * Java heap.
 */
public final class ArrayFiles {

    /**
     * What a file holds.
     *
     * @param arrays named, and in the order of the file
     * @param metadata empty except in safetensors files
     */
    public record Contents(NDList arrays, Map<String, String> metadata) {}

    private ArrayFiles() {}

    /** Reads a file of any of the formats, or one in DJL's own encoding, whatever its name. */
    public static Contents load(NDManager manager, Path file) throws IOException {
        Archives.Contents read = Archives.read(manager, file);
        return new Contents(read.arrays(), read.metadata());
    }

    /**
     * Writes the format that the file's extension names. An existing file is replaced only once the
     * new one is complete. Arrays without names are saved as arr_0, arr_1 and so on.
     */
    public static void save(Path file, NDList arrays) throws IOException {
        save(file, arrays, Map.of());
    }

    /** Like {@link #save(Path, NDList)}, with metadata, which only safetensors files hold. */
    public static void save(Path file, NDList arrays, Map<String, String> metadata)
            throws IOException {
        Archives.write(file, arrays, metadata);
    }
}
