package dev.corten.models.internal.checkpoints;

import ai.djl.MalformedModelException;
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

/** A model's weights by name. Those in files are read only when they are taken. */
public final class Checkpoint implements AutoCloseable {

    public static final String SINGLE_FILE = "model.safetensors";
    public static final String INDEX_FILE = "model.safetensors.index.json";

    static final Pattern PLAIN_FILE_NAME = Pattern.compile("\\w[\\w.-]*");

    private final Path folder;
    private final NDManager loaded;
    private Map<String, Stored> weights = new TreeMap<>();

    /** Whether the types of its matrices are meant to stay, and each weight must find its place. */
    private boolean isGguf;

    /** Gives zeros for every name, which the weights of a {@code .params} file then replace. */
    private boolean isBlank;

    /** How many more zeros that file can account for. */
    private long room;

    private Checkpoint(Path folder, NDManager owner) {
        this.folder = folder;
        loaded = owner.newSubManager();
    }

    /**
     * Lists every weight, dropping the architecture's prefix, such as "bert.", from the names that
     * have it.
     */
    public static Checkpoint read(Path folder, String prefix, NDManager owner)
            throws IOException, MalformedModelException {
        Checkpoint checkpoint = new Checkpoint(folder, owner);
        for (Path file : files(folder)) {
            WeightFile.read(file)
                    .parts()
                    .forEach(
                            (name, part) ->
                                    checkpoint.weights.put(currentName(name, prefix), part));
        }
        return checkpoint;
    }

    /** The map may still be filled, with arrays of the checkpoint's own manager. */
    static Checkpoint ofGguf(Path file, Map<String, Stored> weights, NDManager owner) {
        Checkpoint checkpoint = new Checkpoint(file, owner);
        checkpoint.weights = weights;
        checkpoint.isGguf = true;
        return checkpoint;
    }

    NDManager manager() {
        return loaded;
    }

    /** The manager that taken weights belong to. */
    public NDManager owner() {
        return loaded.getParentManager();
    }

    public boolean keepsTypes() {
        return isGguf;
    }

    /** Refuses a GGUF file with a weight that no layer took, but for one that may be left. */
    public void checkAllAreTaken(String optional) throws MalformedModelException {
        weights.remove(optional);
        if (isGguf && !weights.isEmpty()) {
            throw new MalformedModelException(
                    folder
                            + ": its settings have no place for the weight "
                            + names().iterator().next());
        }
    }

    /** Takes over named arrays. */
    public static Checkpoint of(
            Path folder, String prefix, Map<String, NDArray> named, NDManager owner) {
        Checkpoint checkpoint = new Checkpoint(folder, owner);
        named.values().forEach(weight -> weight.attach(checkpoint.loaded));
        named.forEach(
                (name, weight) ->
                        checkpoint.weights.put(currentName(name, prefix), new Stored.Held(weight)));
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

    /**
     * Early checkpoints call a layer norm's parameters gamma and beta. One that also sees pictures
     * has a name for its half that reads text.
     */
    private static String currentName(String stored, String prefix) {
        String name = stored.replace("language_model.", "");
        return name.substring(name.startsWith(prefix) ? prefix.length() : 0)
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

    private Stored find(String name) throws MalformedModelException {
        Stored stored = weights.get(name);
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
    public boolean staysApart(String first, String second) throws MalformedModelException {
        if (!has(first)) {
            prefer(second, first);
        }
        if (has(second) && areEqual(weights.get(first), weights.get(second))) {
            weights.remove(second);
        }
        return has(second);
    }

    private boolean areEqual(Stored a, Stored b) throws MalformedModelException {
        boolean areEqual = a.shape().equals(b.shape());
        for (long first = 0; areEqual && first < a.height(); first += a.slabRows()) {
            long count = Math.min(a.slabRows(), a.height() - first);
            try (NDArray left = a.values(loaded, first, count);
                    NDArray right = b.values(loaded, first, count)) {
                areEqual = Ops.arrayEqual(left, right, true);
            }
        }
        return areEqual;
    }

    /** Starts a linear layer anew, from a normal distribution and with no bias. */
    public void renew(String layer, int outputs, int inputs, float deviation) {
        Shape shape = new Shape(outputs, inputs);
        weights.put(
                layer + ".weight",
                new Stored.Held(loaded.randomNormal(0, deviation, shape, DataType.FLOAT32)));
        weights.put(layer + ".bias", new Stored.Held(loaded.zeros(new Shape(outputs))));
    }

    /** Starts a norm anew, as one that changes nothing more. */
    public void renewNorm(String layer, int width) {
        weights.put(layer + ".weight", new Stored.Held(loaded.ones(new Shape(width))));
        weights.put(layer + ".bias", new Stored.Held(loaded.zeros(new Shape(width))));
    }

    /** Hands over weights that no block computes with, as they are stored. */
    public Map<String, NDArray> takeAll(Predicate<String> names) throws MalformedModelException {
        Map<String, NDArray> taken = new TreeMap<>();
        for (String name : weights.keySet().stream().filter(names).toList()) {
            Stored stored = weights.get(name);
            try (NDArray rows = stored.rows(owner(), 0, stored.height())) {
                taken.put(name, rows.reshape(stored.shape()));
            }
        }
        weights.keySet().removeAll(taken.keySet());
        return taken;
    }

    public int rows(String name) throws MalformedModelException {
        Shape shape = find(name).shape();
        return shape.isScalar() ? 1 : (int) shape.head();
    }

    /** Hands over a weight of floats or codes. It must have the shape that the settings imply. */
    public Stored take(String name, long... shape) throws MalformedModelException {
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
            return new Stored.Held(loaded.create(0f).broadcast(shape));
        }
        Stored stored = find(name);
        weights.remove(name);
        if (!stored.shape().equals(new Shape(shape))) {
            throw new MalformedModelException(
                    folder
                            + ": "
                            + name
                            + " has shape "
                            + stored.shape()
                            + ", but "
                            + ModelConfig.FILE
                            + " implies "
                            + new Shape(shape));
        }
        if (stored.type() != null && !stored.type().isFloating()) {
            throw new MalformedModelException(
                    folder
                            + ": "
                            + name
                            + " is "
                            + (stored.type() == DataType.UNKNOWN ? stored.kind() : stored.type())
                            + ", but must be floating-point");
        }
        return stored;
    }

    /** As {@link #take}, read whole and in float32. */
    public NDArray takeValues(String name, long... shape) throws MalformedModelException {
        Stored stored = take(name, shape);
        try (NDArray rows = stored.values(owner(), 0, stored.height())) {
            return rows.reshape(shape);
        }
    }

    @Override
    public void close() {
        loaded.close();
    }
}
