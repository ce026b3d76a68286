package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.Model;

import dev.corten.models.internal.Export;
import dev.corten.models.internal.LoadedFolder;
import dev.corten.models.internal.architectures.TokenModel;
import dev.corten.models.internal.text.Pretrained;

import java.io.IOException;
import java.nio.file.Path;

/** Hands models back to Hugging Face's libraries. */
public final class HuggingFace {

    private HuggingFace() {}

    /**
     * Writes a loaded model, with its present weights in float32, as a folder that transformers,
     * sentence-transformers and Corten load. Each file is replaced whole or not at all.
     *
     * @throws java.nio.file.FileAlreadyExistsException if the folder holds {@code .params} files or
     *     another model's settings, which would be read too
     */
    public static void export(Model model, Path folder) throws IOException {
        Pretrained<TokenModel> pretrained;
        try {
            pretrained = LoadedFolder.in(model);
        } catch (MalformedModelException e) {
            throw new IllegalStateException(e.getMessage(), e);
        }
        if (pretrained == null) {
            throw new IllegalArgumentException(
                    "only the block that Corten read from a Hugging Face folder can be exported:"
                            + " add a head with the options head and labels, or setBlock with the"
                            + " encoder alone");
        }
        Export.write(pretrained, folder);
    }
}
