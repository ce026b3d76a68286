package dev.corten.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;

import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.ServiceLoader;

/** Reads one kind of model folder. The engine finds loaders with {@link ServiceLoader}. */
public interface FolderLoader {

    /** A {@code .params} file, whose weights replace those that the folder came with. */
    interface Saved {

        /** What {@link FolderModel#describeIn} returned at the save, or null. */
        String settings();

        long bytes() throws IOException;

        void readInto(FolderModel model) throws IOException, MalformedModelException;
    }

    /** Whether a folder is of its kind. It may still be damaged. */
    boolean accepts(Path folder);

    /**
     * Whether a file is a whole model of its kind, which {@link #load} takes in place of a folder.
     */
    default boolean acceptsFile(Path file) {
        return false;
    }

    /** Says what a folder that it does not accept lacks. */
    String wants();

    /** Whether saved parameters are of one of its blocks, and not of one built around that. */
    boolean recognizes(DataInputStream parameters) throws IOException;

    /**
     * Returns a model whose weights belong to the manager. If this throws, the caller closes them.
     *
     * @param saved null for the folder's own weights
     */
    FolderModel load(Path folder, NDManager manager, Map<String, ?> options, Saved saved)
            throws IOException, MalformedModelException;
}
