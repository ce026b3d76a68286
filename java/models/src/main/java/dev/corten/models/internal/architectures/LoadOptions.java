package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import com.google.gson.Gson;
import com.google.gson.JsonParseException;

import dev.corten.models.Precision;
import dev.corten.models.internal.checkpoints.ModelConfig;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/**
 * The options of {@code Model.load} for a Hugging Face folder. Each is null unless it is given.
 *
 * @param labels those of a new classifier
 * @param dropout replaces every rate in the model's settings
 */
public record LoadOptions(Precision precision, Task head, List<String> labels, Double dropout) {

    public static final LoadOptions NONE = new LoadOptions(null, null, null, null);

    public static LoadOptions from(Map<String, ?> options) {
        Object precision = options.get(Precision.OPTION);
        Object head = options.get("head");
        Object dropout = options.get("dropout");
        LoadOptions parsed =
                new LoadOptions(
                        precision == null ? null : Precision.of(precision.toString()),
                        head == null ? null : Task.named(head.toString()),
                        labels(options.get("labels")),
                        dropout == null ? null : rate(dropout.toString()));
        if (parsed.labels != null && head != null && !parsed.head.hasLabels()) {
            return refuse("the option labels needs the head sequences or tokens, not " + head);
        }
        return parsed;
    }

    private static <T> T refuse(String reason) {
        throw new IllegalArgumentException(reason);
    }

    private static List<String> labels(Object given) {
        if (given == null) {
            return null;
        }
        Stream<?> names =
                given instanceof Collection<?> list ? list.stream() : split(given.toString());
        List<String> labels = names.map(name -> name.toString().strip()).toList();
        boolean areDistinct = Set.copyOf(labels).size() == labels.size();
        return areDistinct && !labels.isEmpty() && !labels.contains("")
                ? labels
                : refuse("the option labels needs distinct names, not '" + given + "'");
    }

    /** A JSON list can hold names with commas. */
    private static Stream<String> split(String text) {
        try {
            return Stream.of(
                    text.startsWith("[")
                            ? new Gson().fromJson(text, String[].class)
                            : text.split(",", -1));
        } catch (JsonParseException e) {
            throw new IllegalArgumentException("the option labels is not a JSON list: " + text, e);
        }
    }

    private static double rate(String given) {
        double rate = given.matches("\\d*\\.?\\d+([eE]-?\\d+)?") ? Double.parseDouble(given) : 2;
        return rate <= 1
                ? rate
                : refuse("the option dropout must be from 0 to 1, not '" + given + "'");
    }

    double dropout(ModelConfig config, String key, double fallback) throws MalformedModelException {
        return dropout == null ? config.rate(key, fallback) : dropout;
    }

    /** Whether they ask for a head that may be new. */
    public boolean namesHead() {
        return labels != null || head != null && head != Task.NONE;
    }

    public LoadOptions withOwnHead() {
        return new LoadOptions(precision, null, null, dropout);
    }
}
