package dev.corten.internal;

import ai.djl.MalformedModelException;
import ai.djl.nn.Block;
import ai.djl.translate.Translator;

import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/** A block that was read from a Hugging Face folder, with what else the folder says. */
public interface FolderModel {

    Block block();

    /** False where the folder had no weights, and those of a {@code .params} file must follow. */
    boolean hasWeights();

    /** Whether these parameters are of this kind of block, and not of one built around it. */
    boolean recognizes(DataInputStream parameters) throws IOException;

    /** The options that build the same block again. */
    Map<String, String> options();

    /** Gives a folder the settings and the tokenizer, unless it has a model's already. */
    void describeIn(Path folder) throws IOException;

    /** Refuses damaged files that a translator with these arguments would read. */
    void checkFor(Map<String, String> arguments) throws IOException, MalformedModelException;

    /** Returns a translator that does the job of the given one, with the model's own settings. */
    <I, O> Translator<I, O> serve(Translator<I, O> given, Map<String, String> arguments);
}
