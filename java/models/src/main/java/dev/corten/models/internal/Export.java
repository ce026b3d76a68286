package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import com.google.gson.JsonObject;

import dev.corten.ArrayFiles;
import dev.corten.Corten;
import dev.corten.models.internal.architectures.TokenModel;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.text.TextSettings;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Writes a loaded model back as a Hugging Face folder. */
public final class Export {

    private Export() {}

    /** Marks the settings that Corten wrote, which a later export may replace. */
    private static final String MARK = "exported_by";

    private static final Pattern OWN_SETTINGS = Pattern.compile("(settings-\\p{XDigit}+)?");

    /** Returns the same folder if the head is its own, and else one that describes the new head. */
    static ModelFolder forHeadOf(TokenModel block, ModelFolder folder)
            throws IOException, MalformedModelException {
        JsonObject config = folder.config().json();
        if (block.describe(config)) {
            return folder;
        }
        // The modules go, but the text must be split as it was in training.
        JsonObject tokenizer = new TextSettings(folder, block.maxTokens()).tokenizerSettings();
        return folder.withoutModules()
                .with(ModelFolder.TOKENIZER_SETTINGS, tokenizer)
                .with(ModelConfig.FILE, config);
    }

    private static JsonObject config(ModelFolder folder) throws IOException {
        try {
            return folder.config().json();
        } catch (MalformedModelException e) {
            throw new IllegalStateException("the model was built from these settings", e);
        }
    }

    /** The model's files, with its settings as they are now. */
    static ModelFolder described(Pretrained<TokenModel> model) throws IOException {
        JsonObject config = config(model.folder());
        model.block().describe(config);
        config.remove("torch_dtype");
        config.addProperty("dtype", "float32");
        config.addProperty(MARK, Corten.ENGINE_NAME);
        return model.folder().with(ModelConfig.FILE, config);
    }

    /** Whether a folder's files would give this model. */
    static boolean isDescribedIn(Pretrained<TokenModel> model, Path folder) throws IOException {
        ModelFolder files = described(model);
        String head = "architectures";
        return files.isIn(folder)
                || Objects.equals(config(files).get(head), config(model.folder()).get(head))
                        && model.folder().isIn(folder);
    }

    /**
     * Gives a folder everything but the weights, and returns where. Another model's files stay as
     * they are, and these go into a folder within.
     */
    static String describe(Pretrained<TokenModel> model, Path target) throws IOException {
        ModelFolder files = described(model);
        if (!ModelFolder.isOne(target)) {
            files.writeTo(target, false);
        }
        if (isDescribedIn(model, target)) {
            return "";
        }
        String own = "settings-" + files.digest();
        files.writeTo(target.resolve(own), false);
        return own;
    }

    /** The place that {@link #describe} returned. */
    static Path settingsIn(Path folder, String place) throws MalformedModelException {
        if (!OWN_SETTINGS.matcher(place).matches()) {
            throw new MalformedModelException(
                    "a .params file in "
                            + folder
                            + " is damaged: its settings cannot be at '"
                            + place
                            + "'");
        }
        return folder.resolve(place);
    }

    private static boolean holdsAnotherModel(Path folder) throws IOException {
        try {
            return ModelFolder.isOne(folder) && !ModelFolder.read(folder).config().has(MARK);
        } catch (MalformedModelException | FileNotFoundException e) {
            return true;
        }
    }

    public static void write(Pretrained<TokenModel> model, Path target) throws IOException {
        ModelFolder files = described(model);
        if (holdsAnotherModel(target)) {
            throw new FileAlreadyExistsException(
                    target.toString(),
                    null,
                    "it holds a model that is no earlier export: export to another folder");
        }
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
