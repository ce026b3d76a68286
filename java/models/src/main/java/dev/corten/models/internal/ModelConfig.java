package dev.corten.models.internal;

import ai.djl.MalformedModelException;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Function;

/** A model's JSON settings. A bad value is reported with its file and key. */
public final class ModelConfig {

    public static final String FILE = "config.json";

    /** The index of the largest open models, which lists every weight, is well below this. */
    private static final long MAX_FILE_BYTES = 64 << 20;

    /** For a vocabulary, a context or a width. */
    private static final int MAX_SIZE = 1 << 24;

    private static final int MAX_LAYERS = 4096;

    private final Path file;
    private final JsonObject values;

    private ModelConfig(Path file, JsonObject values) {
        this.file = file;
        this.values = values;
    }

    public static ModelConfig read(Path file) throws IOException, MalformedModelException {
        if (!Files.isRegularFile(file)) {
            throw new FileNotFoundException(file + " is missing");
        }
        if (Files.size(file) > MAX_FILE_BYTES) {
            throw new MalformedModelException(
                    file
                            + " has "
                            + Files.size(file)
                            + " bytes, past the limit of "
                            + MAX_FILE_BYTES);
        }
        try {
            return new ModelConfig(
                    file, JsonParser.parseString(Files.readString(file)).getAsJsonObject());
        } catch (JsonParseException | IllegalStateException | CharacterCodingException e) {
            throw new MalformedModelException(
                    file + " is not a JSON object in UTF-8: " + e.getMessage(), e);
        }
    }

    /** A positive whole number. */
    int size(String key, int fallback) throws MalformedModelException {
        return count(key, fallback, MAX_SIZE);
    }

    int layers(String key, int fallback) throws MalformedModelException {
        return count(key, fallback, MAX_LAYERS);
    }

    private int count(String key, int fallback, int limit) throws MalformedModelException {
        int size =
                get(
                        key,
                        fallback,
                        "a whole number",
                        value -> value.getAsBigDecimal().intValueExact());
        if (size <= 0) {
            throw refusal(key + " must be positive, not " + size);
        }
        if (size > limit) {
            throw refusal(key + " is " + size + ", past the limit of " + limit);
        }
        return size;
    }

    double number(String key, double fallback) throws MalformedModelException {
        return get(key, fallback, "a number", JsonElement::getAsDouble);
    }

    boolean flag(String key) throws MalformedModelException {
        return get(key, false, "true or false", JsonElement::getAsBoolean);
    }

    String text(String key, String fallback) throws MalformedModelException {
        return get(key, fallback, "text", JsonElement::getAsString);
    }

    /** The items of a list, or the values of an object. */
    List<String> texts(String key) throws MalformedModelException {
        return get(
                key,
                List.of(),
                "a list of names",
                value ->
                        (value.isJsonObject()
                                        ? value.getAsJsonObject().asMap().values()
                                        : value.getAsJsonArray().asList())
                                .stream().map(JsonElement::getAsString).toList());
    }

    private <T> T get(String key, T fallback, String expected, Function<JsonElement, T> convert)
            throws MalformedModelException {
        JsonElement value = values.get(key);
        try {
            return value == null || value.isJsonNull() ? fallback : convert.apply(value);
        } catch (RuntimeException e) {
            throw refusal(key + " must be " + expected + ", not " + value);
        }
    }

    MalformedModelException refusal(String reason) {
        return new MalformedModelException(file + ": " + reason);
    }
}
