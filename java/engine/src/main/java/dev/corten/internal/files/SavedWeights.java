package dev.corten.internal.files;

import ai.djl.MalformedModelException;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;

/**
 * Which of a folder's {@code .params} files a call of {@code load} means.
 *
 * @param file null where it means none, or could mean several
 * @param isNamed whether the call's path, its prefix or the model's name picked the file
 * @param names those that the folder's files are saved under, unless the call declined them
 */
public record SavedWeights(Path file, boolean isNamed, Set<String> names) {

    public static final SavedWeights NONE = new SavedWeights(null, false, Set.of());

    /** These pick the weights that a Hugging Face folder came with. */
    private static final List<String> ORIGINAL = List.of("model.safetensors", "config.json");

    public static boolean areWanted(Map<String, ?> options) {
        Object wanted = options.get("hasParameter");
        return wanted == null || Boolean.parseBoolean(wanted.toString());
    }

    public static SavedWeights find(
            Path path, Path folder, String prefix, String modelName, Map<String, ?> options)
            throws IOException {
        String picked = Files.isDirectory(path) ? prefix : path.getFileName().toString();
        if (!areWanted(options)
                || picked != null && (ORIGINAL.contains(picked) || picked.endsWith(".onnx"))) {
            return NONE;
        }
        SortedMap<String, Integer> epochs = ParamsFiles.lastEpochs(folder);
        if (!Files.isDirectory(path) && picked.endsWith(".params")) {
            return new SavedWeights(path, true, epochs.keySet());
        }
        String asked = prefix == null ? modelName : prefix;
        boolean isNamed = epochs.containsKey(asked);
        Object epoch = options.get("epoch");
        if (!isNamed && epochs.size() != 1) {
            if (epoch != null) {
                throw missing(folder, asked, epochs.keySet());
            }
            return new SavedWeights(null, false, epochs.keySet());
        }
        String name = isNamed ? asked : epochs.firstKey();
        int number = epoch == null ? epochs.get(name) : Integer.parseInt(epoch.toString());
        return new SavedWeights(ParamsFiles.path(folder, name, number), isNamed, epochs.keySet());
    }

    public static FileNotFoundException missing(Path folder, String name, Set<String> others) {
        return new FileNotFoundException(
                folder
                        + " has no .params file saved as '"
                        + name
                        + (others.isEmpty() ? "'" : "', but has " + others));
    }

    /** A path or a prefix that names neither saved weights nor the folder cannot be honoured. */
    public void checkPicksSomething(Path path, Path folder, String prefix, String modelName)
            throws MalformedModelException {
        String picked = Files.isDirectory(path) ? prefix : path.getFileName().toString();
        if (picked != null
                && !isNamed
                && !ORIGINAL.contains(picked)
                && !List.of(modelName, "model", String.valueOf(folder.getFileName()))
                        .contains(picked)) {
            throw new MalformedModelException(
                    "cannot pick '"
                            + picked
                            + "' in "
                            + folder
                            + ": a Hugging Face folder is read from model.safetensors, or from"
                            + " the .params files saved in it, which are "
                            + names);
        }
    }
}
