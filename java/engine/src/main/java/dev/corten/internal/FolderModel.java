package dev.corten.internal;

import ai.djl.MalformedModelException;
import ai.djl.nn.Block;
import ai.djl.translate.Translator;

import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/** A block that was read from a folder, with what else the folder says. */
public interface FolderModel {

    Block block();

    /** Takes the rest of a {@code .params} file. Nothing changes unless all of that fits. */
    void readWhole(DataInputStream parameters) throws IOException, MalformedModelException;

    /** Sees that a folder has the model's settings, and returns where they are in it. */
    String describeIn(Path folder) throws IOException;

    /** Whether the settings at such a place are this model's. */
    boolean isDescribedIn(Path folder, String settings) throws IOException, MalformedModelException;

    /** Refuses damaged files that a translator with these arguments would read. */
    void checkFor(Map<String, String> arguments) throws IOException, MalformedModelException;

    /**
     * Returns a translator that does the job of the given one, with the model's own settings.
     *
     * @param isWrapped whether the block is part of another, so that it can only refuse
     */
    <I, O> Translator<I, O> serve(
            Translator<I, O> given, Map<String, String> arguments, boolean isWrapped);
}
