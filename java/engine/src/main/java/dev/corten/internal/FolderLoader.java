package dev.corten.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.ServiceLoader;

/** Reads a Hugging Face model folder. The engine finds one with {@link ServiceLoader}. */
public interface FolderLoader {

    /**
     * Returns a model whose weights belong to the manager. If this throws, the caller closes them.
     *
     * @param hasParams whether a {@code .params} file follows, so the folder may lack weights
     */
    FolderModel load(Path folder, NDManager manager, Map<String, ?> options, boolean hasParams)
            throws IOException, MalformedModelException;
}
