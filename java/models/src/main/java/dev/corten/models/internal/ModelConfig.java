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
        int size =
                get(
                        key,
                        fallback,
                        "a whole number",
                        value -> value.getAsBigDecimal().intValueExact());
        if (size <= 0) {
            throw refusal(key + " must be positive, not " + size);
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
