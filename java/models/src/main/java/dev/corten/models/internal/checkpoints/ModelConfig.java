package dev.corten.models.internal.checkpoints;

import ai.djl.MalformedModelException;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;

import dev.corten.FusedActivation;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;

/** A model's JSON settings. A bad value is reported with its file and key. */
public final class ModelConfig {

    public static final String FILE = "config.json";

    /** The index of the largest open models, which lists every weight, is well below this. */
    static final long MAX_FILE_BYTES = 64 << 20;

    /** For a vocabulary, a context or a width. */
    public static final int MAX_SIZE = 1 << 24;

    private static final int MAX_LAYERS = 4096;

    private final Path file;
    private final JsonObject values;

    private ModelConfig(Path file, JsonObject values) {
        this.file = file;
        this.values = values;
    }

    public static ModelConfig read(Path file) throws IOException, MalformedModelException {
        return of(file, bytes(file, MAX_FILE_BYTES));
    }

    /** Null stands for a missing file, which has no keys. */
    static ModelConfig of(Path file, byte[] content) throws MalformedModelException {
        return new ModelConfig(
                file,
                content == null
                        ? new JsonObject()
                        : parse(file, content, "object", JsonElement::getAsJsonObject));
    }

    static ModelConfig of(Path file, JsonObject values) {
        return new ModelConfig(file, values);
    }

    /** Fills in the keys that are missing, and not those that are null. The JSON may be lenient. */
    public ModelConfig withDefaults(String json) {
        return withDefaults(of(file, JsonParser.parseString(json).getAsJsonObject()));
    }

    public ModelConfig withDefaults(ModelConfig defaults) {
        JsonObject all = defaults.json();
        values.asMap().forEach(all::add);
        return of(file, all);
    }

    static List<ModelConfig> readList(Path file) throws IOException, MalformedModelException {
        return parse(
                file,
                bytes(file, MAX_FILE_BYTES),
                "list of objects",
                json ->
                        json.getAsJsonArray().asList().stream()
                                .map(item -> new ModelConfig(file, item.getAsJsonObject()))
                                .toList());
    }

    static byte[] bytes(Path file, long limit) throws IOException, MalformedModelException {
        if (!Files.isRegularFile(file)) {
            throw new FileNotFoundException(file + " is missing");
        }
        if (Files.size(file) > limit) {
            throw new MalformedModelException(
                    file + " has " + Files.size(file) + " bytes, past the limit of " + limit);
        }
        return Files.readAllBytes(file);
    }

    private static <T> T parse(
            Path file, byte[] content, String expected, Function<JsonElement, T> convert)
            throws MalformedModelException {
        try {
            CharBuffer text = StandardCharsets.UTF_8.newDecoder().decode(ByteBuffer.wrap(content));
            return convert.apply(JsonParser.parseString(text.toString()));
        } catch (JsonParseException | IllegalStateException | CharacterCodingException e) {
            throw new MalformedModelException(
                    file + " is not a JSON " + expected + " in UTF-8: " + e.getMessage(), e);
        }
    }

    /** A copy of the values, to change or to pass on. */
    public JsonObject json() {
        return values.deepCopy();
    }

    /** Refuses by name every other key that has a value. */
    public void allowOnly(String... keys) throws MalformedModelException {
        for (String key : values.keySet()) {
            if (has(key) && !List.of(keys).contains(key)) {
                throw new UnsupportedSettingException(
                        file + ": Corten cannot honour the setting '" + key + "'");
            }
        }
    }

    /** Refuses any other value of a key. */
    public void require(String key, String... allowed) throws MalformedModelException {
        String value = text(key, allowed[0]);
        if (!List.of(allowed).contains(value)) {
            throw new UnsupportedSettingException(
                    file
                            + ": "
                            + key
                            + " '"
                            + value
                            + "' is unknown: Corten has "
                            + String.join(" and ", allowed));
        }
    }

    /** A positive whole number. */
    public int size(String key, int fallback) throws MalformedModelException {
        return count(key, fallback, MAX_SIZE);
    }

    public int layers(String key, int fallback) throws MalformedModelException {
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

    public double number(String key, double fallback) throws MalformedModelException {
        return get(key, fallback, "a number", JsonElement::getAsDouble);
    }

    public double positive(String key, double fallback) throws MalformedModelException {
        double number = number(key, fallback);
        if (number <= 0 || Double.isNaN(number)) {
            throw refusal(key + " must be positive, not " + number);
        }
        return number;
    }

    public double rate(String key, double fallback) throws MalformedModelException {
        double rate = number(key, fallback);
        if (rate < 0 || rate > 1 || Double.isNaN(rate)) {
            throw refusal(key + " must be from 0 to 1, not " + rate);
        }
        return rate;
    }

    /** The class of transformers that the settings name, or nothing. */
    public String className() throws MalformedModelException {
        return texts("architectures").stream().findFirst().orElse("");
    }

    public boolean has(String key) {
        return values.has(key) && !values.get(key).isJsonNull();
    }

    public Set<String> keys() {
        return values.keySet();
    }

    /** A missing one has no keys. */
    public ModelConfig section(String key) throws MalformedModelException {
        return new ModelConfig(
                file, get(key, new JsonObject(), "an object", JsonElement::getAsJsonObject));
    }

    public boolean isList(String key) {
        return has(key) && values.get(key).isJsonArray();
    }

    public List<ModelConfig> sections(String key) throws MalformedModelException {
        return get(
                key,
                List.of(),
                "a list of objects",
                value -> items(value).map(item -> of(file, item.getAsJsonObject())).toList());
    }

    public boolean flag(String key, boolean fallback) throws MalformedModelException {
        return get(key, fallback, "true or false", JsonElement::getAsBoolean);
    }

    public String text(String key, String fallback) throws MalformedModelException {
        return get(key, fallback, "text", JsonElement::getAsString);
    }

    public List<String> texts(String key) throws MalformedModelException {
        return get(
                key,
                List.of(),
                "a list of names",
                value -> items(value).map(JsonElement::getAsString).toList());
    }

    public List<Long> ids(String key) throws MalformedModelException {
        return get(
                key,
                List.of(),
                "token ids",
                value -> items(value).map(JsonElement::getAsLong).toList());
    }

    public double[] numbers(String key) throws MalformedModelException {
        return get(
                key,
                new double[0],
                "a list of numbers",
                value -> items(value).mapToDouble(JsonElement::getAsDouble).toArray());
    }

    /** The items of a list, the values of an object, or one value. */
    private static Stream<JsonElement> items(JsonElement value) {
        if (value.isJsonObject()) {
            return value.getAsJsonObject().asMap().values().stream();
        }
        return value.isJsonArray() ? value.getAsJsonArray().asList().stream() : Stream.of(value);
    }

    public FusedActivation activation(String key, String fallback) throws MalformedModelException {
        String name = text(key, fallback);
        return switch (name) {
            case "gelu", "gelu_python" -> FusedActivation.GELU;
            case "gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh" ->
                    FusedActivation.GELU_TANH;
            case "relu" -> FusedActivation.RELU;
            case "silu", "swish" -> FusedActivation.SILU;
            case "sigmoid" -> FusedActivation.SIGMOID;
            case "tanh" -> FusedActivation.TANH;
            case "linear" -> FusedActivation.NONE;
            default -> throw refusal(key + " '" + name + "' is unknown");
        };
    }

    /** Reads the name of a class of PyTorch. */
    public FusedActivation torchActivation(String key, String fallback)
            throws MalformedModelException {
        String name = text(key, fallback);
        return switch (name.replaceAll("^torch\\..*\\.", "")) {
            case "Identity" -> FusedActivation.NONE;
            case "Tanh" -> FusedActivation.TANH;
            case "Sigmoid" -> FusedActivation.SIGMOID;
            case "ReLU" -> FusedActivation.RELU;
            case "GELU" -> FusedActivation.GELU;
            case "SiLU" -> FusedActivation.SILU;
            default -> throw refusal(key + " '" + name + "' is unknown");
        };
    }

    private <T> T get(String key, T fallback, String expected, Function<JsonElement, T> convert)
            throws MalformedModelException {
        JsonElement value = values.get(key);
        try {
            return value == null || value.isJsonNull() ? fallback : convert.apply(value);
        } catch (RuntimeException e) {
            String found = value.toString();
            throw refusal(
                    key
                            + " must be "
                            + expected
                            + ", not "
                            + found.substring(0, Math.min(found.length(), 200)));
        }
    }

    public MalformedModelException refusal(String reason) {
        return new MalformedModelException(file + ": " + reason);
    }
}
