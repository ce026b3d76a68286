package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;

import dev.corten.ArrayFiles;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.Pretrained;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Writes a loaded model back as a Hugging Face folder. */
public final class Export {

    private Export() {}

    /** The model's files, with its settings as they are now. */
    private static ModelFolder described(Pretrained model) throws IOException {
        JsonObject config;
        try {
            config = model.folder().config().json();
        } catch (MalformedModelException e) {
            throw new IllegalStateException("the model was built from these settings", e);
        }
        boolean keepsModules = model.block().describe(config);
        config.remove("torch_dtype");
        config.addProperty("dtype", "float32");
        String text =
                new GsonBuilder()
                        .setPrettyPrinting()
                        .serializeNulls()
                        .disableHtmlEscaping()
                        .create()
                        .toJson(config);
        return model.folder().with((text + '\n').getBytes(StandardCharsets.UTF_8), keepsModules);
    }

    /** Adds everything but the weights to a folder that has no model's settings. */
    static void describe(Pretrained model, Path target) throws IOException {
        if (!ModelFolder.isOne(target)) {
            described(model).writeTo(target, false);
        }
    }

    public static void write(Pretrained model, Path target) throws IOException {
        ModelFolder files = described(model);
        Path encoder = files.encoderFolderIn(target);
        ModelFolder.createFolder(encoder);
        List<String> strangers = new ArrayList<>(files.strangersIn(target));
        try (Stream<Path> present = Files.list(target)) {
            present.map(file -> file.getFileName().toString())
                    .filter(name -> name.endsWith(".params"))
                    .sorted()
                    .forEach(strangers::add);
        }
        if (!strangers.isEmpty()) {
            throw new FileAlreadyExistsException(
                    target.toString(),
                    null,
                    "it holds "
                            + strangers
                            + ", which would be read in place of the export or along with it:"
                            + " export to another folder");
        }
        Map<String, NDArray> weights = model.block().export();
        try (NDList arrays = new NDList(weights.values())) {
            weights.forEach((name, array) -> array.setName(name));
            ArrayFiles.save(
                    encoder.resolve(Checkpoint.SINGLE_FILE), arrays, Map.of("format", "pt"));
        }
        files.writeTo(target, true);
    }
}
