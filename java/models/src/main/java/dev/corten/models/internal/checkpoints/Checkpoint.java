package dev.corten.models.internal.checkpoints;

import ai.djl.MalformedModelException;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Ops;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** The weights of a model folder by name. Closing frees those that were not taken. */
public final class Checkpoint implements AutoCloseable {

    public static final String SINGLE_FILE = "model.safetensors";
    public static final String INDEX_FILE = "model.safetensors.index.json";

    static final Pattern PLAIN_FILE_NAME = Pattern.compile("\\w[\\w.-]*");

    private final Path folder;
    private final NDManager loaded;
    private final Map<String, NDArray> weights = new TreeMap<>();

    /** Gives zeros for every name, which the weights of a {@code .params} file then replace. */
    private boolean isBlank;

    /** How many more zeros that file can account for. */
    private long room;

    private Checkpoint(Path folder, NDManager owner) {
        this.folder = folder;
        loaded = owner.newSubManager();
    }

    /**
     * Reads every weight, dropping the architecture's prefix, such as "bert.", from the names that
     * have it.
     */
    public static Checkpoint read(Path folder, String prefix, NDManager owner)
            throws IOException, MalformedModelException {
        Checkpoint checkpoint = new Checkpoint(folder, owner);
        for (Path file : files(folder)) {
            try {
                for (NDArray weight : checkpoint.loaded.load(file)) {
                    checkpoint.weights.put(currentName(weight.getName(), prefix), weight);
                }
            } catch (EngineException e) {
                throw new MalformedModelException(e.getMessage(), e);
            }
        }
        return checkpoint;
    }

    /** Takes over named arrays. */
    public static Checkpoint of(
            Path folder, String prefix, Map<String, NDArray> named, NDManager owner) {
        Checkpoint checkpoint = new Checkpoint(folder, owner);
        named.values().forEach(weight -> weight.attach(checkpoint.loaded));
        named.forEach((name, weight) -> checkpoint.weights.put(currentName(name, prefix), weight));
        return checkpoint;
    }

    public static Checkpoint blank(Path folder, long savedBytes, NDManager owner) {
        Checkpoint checkpoint = new Checkpoint(folder, owner);
        checkpoint.isBlank = true;
        // An element takes half a byte or more, and the file may lack a head.
        checkpoint.room = 4 * savedBytes;
        return checkpoint;
    }

    public static boolean isIn(Path folder) {
        return Files.exists(folder.resolve(SINGLE_FILE))
                || Files.exists(folder.resolve(INDEX_FILE));
    }

    /** Early checkpoints call a layer norm's parameters gamma and beta. */
    private static String currentName(String stored, String prefix) {
        return stored.substring(stored.startsWith(prefix) ? prefix.length() : 0)
                .replace("LayerNorm.gamma", "LayerNorm.weight")
                .replace("LayerNorm.beta", "LayerNorm.bias");
    }

    private static List<Path> files(Path folder) throws IOException, MalformedModelException {
        if (Files.exists(folder.resolve(SINGLE_FILE))) {
            return List.of(folder.resolve(SINGLE_FILE));
        }
        if (!Files.exists(folder.resolve(INDEX_FILE))) {
            String advice =
                    Files.exists(folder.resolve("pytorch_model.bin"))
                            ? ": pytorch_model.bin is a pickle, so save the model again as"
                                    + " safetensors"
                            : "";
            throw new FileNotFoundException(folder + " has no " + SINGLE_FILE + advice);
        }
        List<Path> shards = shardNames(folder).stream().map(folder::resolve).toList();
        for (Path shard : shards) {
            if (!Files.exists(shard)) {
                throw new FileNotFoundException(
                        shard + " is missing, but " + INDEX_FILE + " lists it");
            }
        }
        return shards;
    }

    /** The files that the folder's index lists, none of which can lie outside the folder. */
    public static Set<String> shardNames(Path folder) throws IOException, MalformedModelException {
        ModelConfig index = ModelConfig.read(folder.resolve(INDEX_FILE));
        Set<String> names = new TreeSet<>(index.texts("weight_map"));
        if (names.isEmpty()) {
            throw index.refusal("weight_map lists no files");
        }
        for (String name : names) {
            if (!PLAIN_FILE_NAME.matcher(name).matches()) {
                throw index.refusal("'" + name + "' is not the name of a file in this folder");
            }
        }
        return names;
    }

    private NDArray find(String name) throws MalformedModelException {
        NDArray stored = weights.get(name);
        if (stored == null) {
            throw new MalformedModelException(folder + " has no weight named " + name);
        }
        return stored;
    }

    public boolean isBlank() {
        return isBlank;
    }

    public boolean has(String name) {
        return weights.containsKey(name);
    }

    /** The names of the weights that were not taken. */
    public Set<String> names() {
        return weights.keySet();
    }

    /** Lets a weight be stored under another name, which then comes first. */
    public void prefer(String other, String name) {
        if (has(other)) {
            weights.put(name, weights.remove(other));
        }
    }

    /**
     * Settles two weights that the settings tie, as transformers does: either may stand for both,
     * and they stay apart if both are stored and differ. Returns whether they do.
     */
    public boolean staysApart(String first, String second) {
        if (!has(first)) {
            prefer(second, first);
        }
        if (has(second) && Ops.arrayEqual(weights.get(first), weights.get(second), true)) {
            weights.remove(second).close();
        }
        return has(second);
    }

    /** Starts a linear layer anew, from a normal distribution and with no bias. */
    public void renew(String layer, int outputs, int inputs, float deviation) {
        Shape shape = new Shape(outputs, inputs);
        weights.put(layer + ".weight", loaded.randomNormal(0, deviation, shape, DataType.FLOAT32));
        weights.put(layer + ".bias", loaded.zeros(new Shape(outputs)));
    }

    /** Hands over weights that no block computes with, as they are stored. */
    public Map<String, NDArray> takeAll(Predicate<String> names) {
        Map<String, NDArray> taken = new TreeMap<>(weights);
        taken.keySet().removeIf(names.negate());
        taken.values().forEach(weight -> weight.attach(loaded.getParentManager()));
        weights.keySet().removeAll(taken.keySet());
        return taken;
    }

    public int rows(String name) throws MalformedModelException {
        Shape shape = find(name).getShape();
        return shape.isScalar() ? 1 : (int) shape.head();
    }

    /** Returns a weight in float32. It must have the shape that the settings imply. */
    public NDArray take(String name, long... shape) throws MalformedModelException {
        if (isBlank && !has(name)) {
            room -= new Shape(shape).size();
            if (room < 0) {
                throw new MalformedModelException(
                        folder
                                + ": "
                                + ModelConfig.FILE
                                + " implies more weights than the .params file can hold, by "
                                + name);
            }
            return loaded.getParentManager().zeros(new Shape(shape));
        }
        NDArray stored = find(name);
        weights.remove(name);
        if (!stored.getShape().equals(new Shape(shape))) {
            throw new MalformedModelException(
                    folder
                            + ": "
                            + name
                            + " has shape "
                            + stored.getShape()
                            + ", but "
                            + ModelConfig.FILE
                            + " implies "
                            + new Shape(shape));
        }
        if (!stored.getDataType().isFloating()) {
            throw new MalformedModelException(
                    folder
                            + ": "
                            + name
                            + " is "
                            + stored.getDataType()
                            + ", but must be floating-point");
        }
        NDArray weight = stored.toType(DataType.FLOAT32, false);
        weight.attach(loaded.getParentManager());
        if (weight != stored) {
            stored.close();
        }
        return weight;
    }

    @Override
    public void close() {
        loaded.close();
    }
}
