package dev.corten.internal.training;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;

import dev.corten.internal.files.Archives;

import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** What {@link TrainingState} wrote, with the checks that it fits a trainer. */
final class CheckpointFile {

    static final String FORMAT_KEY = "corten.checkpoint";
    static final String FORMAT = "1";

    private final Path file;
    private final Map<String, String> facts;

    /** By the parameter's name, and then by the part. */
    private final Map<String, Map<String, NDArray>> arrays = new LinkedHashMap<>();

    CheckpointFile(Path file, Archives.Contents contents) throws MalformedModelException {
        this.file = file;
        facts = contents.metadata();
        if (!has(FORMAT_KEY)) {
            throw refusal("it is not a checkpoint of a trainer");
        }
        if (!facts.get(FORMAT_KEY).equals(FORMAT)) {
            throw refusal(
                    "its format is %s, and this release of Corten reads %s",
                    facts.get(FORMAT_KEY), FORMAT);
        }
        for (NDArray array : contents.arrays()) {
            String[] partAndName = String.valueOf(array.getName()).split("/", 2);
            if (partAndName.length < 2) {
                throw refusal("its array '%s' belongs to no parameter", array.getName());
            }
            arrays.computeIfAbsent(partAndName[1], name -> new TreeMap<>())
                    .put(partAndName[0], array);
        }
    }

    void checkKind(String optimizer) throws MalformedModelException {
        if (!optimizer.equals(facts.get("optimizer"))) {
            throw refusal(
                    "its optimizer is %s, and the trainer's is %s",
                    facts.get("optimizer"), optimizer);
        }
    }

    void checkNames(Set<String> parameters) throws MalformedModelException {
        for (String name : parameters) {
            if (!arrays.getOrDefault(name, Map.of()).containsKey("weight")) {
                throw refusal("it lacks the model's parameter '%s'", name);
            }
        }
        for (String name : arrays.keySet()) {
            if (!parameters.contains(name)) {
                throw refusal("the model lacks its parameter '%s'", name);
            }
        }
    }

    Map<String, NDArray> partsOf(String name, NDArray weight, Set<String> slots)
            throws MalformedModelException {
        Map<String, NDArray> parts = arrays.get(name);
        String found = String.join(" ", parts.keySet());
        if (!found.equals(facts.get("parts/" + name))) {
            throw refusal(
                    "for '%s' it has %s, but lists %s", name, found, facts.get("parts/" + name));
        }
        checkFits(name, parts.get("weight"), weight, weight.getDataType());
        for (Map.Entry<String, NDArray> named : parts.entrySet()) {
            String part = named.getKey();
            if (part.matches("weight|device\\d+")) {
                checkFits(name, named.getValue(), weight, weight.getDataType());
            } else if (part.equals("float32")) {
                checkFits(name, named.getValue(), weight, DataType.FLOAT32);
            } else if (slots.stream().noneMatch(slot -> part.equals("state." + slot))) {
                throw refusal("the optimizer has no place for its array '%s/%s'", part, name);
            }
        }
        return parts;
    }

    private void checkFits(String name, NDArray saved, NDArray weight, DataType type)
            throws MalformedModelException {
        if (!saved.getShape().equals(weight.getShape()) || saved.getDataType() != type) {
            throw refusal(
                    "its parameter '%s' is %s %s, and the model's is %s %s",
                    name, saved.getShape(), saved.getDataType(), weight.getShape(), type);
        }
    }

    boolean has(String key) {
        return facts.containsKey(key);
    }

    long number(String key) throws MalformedModelException {
        try {
            return Long.parseLong(facts.get(key));
        } catch (NumberFormatException e) {
            throw refusal("its '%s' is %s, not a number", key, facts.get(key));
        }
    }

    int count(String key) throws MalformedModelException {
        long count = number(key);
        if (count != (int) count) {
            throw refusal("its '%s' is %s, which is out of range", key, count);
        }
        return (int) count;
    }

    private MalformedModelException refusal(String reason, Object... values) {
        return new MalformedModelException(
                "cannot restore " + file + ": " + reason.formatted(values));
    }
}
