package dev.corten.models;

import java.util.Arrays;
import java.util.Locale;

/**
 * How a model stores and multiplies the weights of its linear layers. They are converted as the
 * model loads. Norms, attention and results stay float32, but from 8 bits down a decoder keeps its
 * keys and values in float16.
 */
public enum Precision {
    FLOAT32,

    /** Half the memory. Encoders run twice as fast on a CPU with bfloat16 dot products. */
    BFLOAT16,

    /** Half the memory, and more exact than bfloat16. The arithmetic is float32. */
    FLOAT16,

    /** Weights and their inputs are rounded to 8 bits for each row. The fastest for encoders. */
    INT8,

    /** Weights are rounded to 8 bits in small groups. For text generation. */
    Q8,

    /**
     * Weights are rounded to 4 bits, and a decoder's inputs to 8. The smallest, and the least
     * exact.
     */
    Q4;

    /**
     * The key of the option of {@code Model.load} and {@code Criteria} that takes a precision or
     * its name.
     */
    public static final String OPTION = "precision";

    /** Returns the precision with a name, in either case. */
    public static Precision of(String name) {
        for (Precision precision : values()) {
            if (precision.name().equalsIgnoreCase(name)) {
                return precision;
            }
        }
        throw new IllegalArgumentException(
                "the precision '"
                        + name
                        + "' is unknown: Corten has "
                        + Arrays.toString(values()).toLowerCase(Locale.ROOT));
    }
}
