package dev.corten.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Block;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.ServiceLoader;

/**
 * Builds a block from a Hugging Face model folder. The engine finds one with {@link ServiceLoader}.
 */
public interface FolderLoader {

    /**
     * Returns a block whose weights belong to the manager. If this throws, the caller closes them.
     */
    Block load(Path folder, NDManager manager, Map<String, ?> options)
            throws IOException, MalformedModelException;
}
