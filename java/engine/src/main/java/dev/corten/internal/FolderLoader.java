package dev.corten.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.ServiceLoader;

/** Reads one kind of model folder. The engine finds loaders with {@link ServiceLoader}. */
public interface FolderLoader {

    /** Whether a folder is of its kind. It may still be damaged. */
    boolean accepts(Path folder);

    /** Says what a folder that it does not accept lacks. */
    String wants();

    /**
     * Returns a model whose weights belong to the manager. If this throws, the caller closes them.
     *
     * @param hasParams whether a {@code .params} file follows, so the folder may lack weights
     */
    FolderModel load(Path folder, NDManager manager, Map<String, ?> options, boolean hasParams)
            throws IOException, MalformedModelException;
}
