package dev.corten.models.internal.translators;

import java.util.List;
import java.util.Map;

/** The arguments of a translator, under the names that DJL gives them. */
record Arguments(Map<String, ?> values) {

    /** These make DJL's translators split text in another way than the model does. */
    static final List<String> FOR_TOKENIZER =
            List.of(
                    "tokenizer",
                    "tokenizerPath",
                    "tokenizerConfigPath",
                    "doLowerCase",
                    "addSpecialTokens",
                    "truncation");

    /** These make them do what the model's own translators do not. */
    static final List<String> FOR_DJL_ALONE =
            List.of("dense", "denseActivation", "layerNorm", "detail", "sparse");

    /** Returns null for one that is not given. */
    String text(String name) {
        return values.get(name) == null ? null : values.get(name).toString();
    }

    Boolean flag(String name) {
        String text = text(name);
        if (text != null && !text.matches("(?i)true|false")) {
            throw refusal(name, "true or false");
        }
        return text == null ? null : Boolean.valueOf(text);
    }

    int count(String name, int fallback, int limit) {
        String text = text(name);
        if (text == null) {
            return fallback;
        }
        // JSON's numbers come as doubles.
        double count = text.matches("\\d+(\\.0)?") ? Double.parseDouble(text) : 0;
        if (count < 1 || count > limit) {
            throw refusal(name, "from 1 to " + limit);
        }
        return (int) count;
    }

    /** Whether it is given, and does not just say what holds anyway. */
    boolean changes(String name) {
        String usual =
                List.of("addSpecialTokens", "truncation").contains(name)
                        ? "true|longest_first"
                        : "false";
        return text(name) != null && !text(name).matches("(?i)" + usual);
    }

    IllegalArgumentException refusal(String name, String expected) {
        return new IllegalArgumentException(
                "the argument " + name + " must be " + expected + ", not '" + text(name) + "'");
    }
}
