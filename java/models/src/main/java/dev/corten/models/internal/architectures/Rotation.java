package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.checkpoints.ModelConfig;

import java.util.Arrays;
import java.util.function.IntToDoubleFunction;

/**
 * A rotary position embedding.
 *
 * @param spans for each pair of a head's features, the positions in which it turns by one radian
 * @param longSpans what takes their place in a sequence of more than {@code shortTokens}
 * @param amplitude multiplies the features that turn, of queries and of keys
 * @param tokens the context that it is stretched to, or 0
 */
record Rotation(double[] spans, double[] longSpans, int shortTokens, double amplitude, int tokens) {

    /** Version 5 of transformers renamed the section, and moved the base into it. */
    static ModelConfig sectionOf(ModelConfig config) throws MalformedModelException {
        return config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
    }

    /**
     * For a model with one for each type of layer. {@code stretches} says whether the older section
     * applies.
     */
    static ModelConfig sectionOf(ModelConfig config, boolean slides, boolean stretches)
            throws MalformedModelException {
        ModelConfig own =
                config.section("rope_parameters")
                        .section(slides ? "sliding_attention" : "full_attention");
        return stretches ? config.section("rope_scaling").withDefaults(own) : own;
    }

    /** {@code base} serves unless the section has its own. */
    static Rotation read(ModelConfig config, ModelConfig rope, double base, int headWidth)
            throws MalformedModelException {
        double theta = rope.positive("rope_theta", base);
        int turning =
                (int)
                        (headWidth
                                * rope.positive(
                                        "partial_rotary_factor",
                                        config.positive("partial_rotary_factor", 1)));
        if (turning % 2 != 0 || turning == 0 || turning > headWidth) {
            throw config.refusal(
                    "a head's features turn in pairs, but it has "
                            + (turning > headWidth ? headWidth : turning));
        }
        double[] spans = new double[turning / 2];
        Arrays.setAll(spans, pair -> Math.pow(theta, 2.0 * pair / turning));
        double context = config.positive("max_position_embeddings", 2048);
        String original = "original_max_position_embeddings";
        double trained = config.positive(original, rope.positive(original, context));
        String type = rope.text("rope_type", rope.text("type", "default"));
        double factor =
                rope.positive("factor", type.matches("linear|llama3") ? 1 : context / trained);
        return switch (rope.has("long_factor") && type.matches("su|yarn") ? "longrope" : type) {
            case "default" -> stretched(spans, 1, pair -> 0);
            case "linear" -> stretched(spans, factor, pair -> 1);
            case "llama3" -> {
                double low = rope.positive("low_freq_factor", 1);
                double high = rope.positive("high_freq_factor", 4);
                double length = rope.positive(original, 8192);
                yield stretched(
                        spans,
                        factor,
                        pair -> (high - length / (2 * Math.PI * spans[pair])) / (high - low));
            }
            case "yarn" -> yarn(rope, spans, theta, factor, trained);
            case "longrope" -> {
                double usual =
                        factor <= 1 ? 1 : Math.sqrt(1 + Math.log(factor) / Math.log(trained));
                double[] early = times(rope, "short_factor", spans);
                double[] late = times(rope, "long_factor", spans);
                yield new Rotation(
                        early,
                        late,
                        Arrays.equals(early, late) ? Integer.MAX_VALUE : (int) trained,
                        rope.positive("attention_factor", usual),
                        0);
            }
            default ->
                    throw config.refusal(
                            "rope_type '"
                                    + type
                                    + "' is unknown: Corten has default, linear, llama3, yarn and"
                                    + " longrope");
        };
    }

    /**
     * Pairs that turn often within the trained context keep their pace, and slow ones are
     * stretched.
     */
    private static Rotation stretched(double[] spans, double factor, IntToDoubleFunction share) {
        double[] own = new double[spans.length];
        for (int pair = 0; pair < own.length; pair++) {
            double part = Math.max(0, Math.min(1, share.applyAsDouble(pair)));
            own[pair] = spans[pair] / (1 - part + part / factor);
        }
        return new Rotation(own, own, Integer.MAX_VALUE, 1, 0);
    }

    private static Rotation yarn(
            ModelConfig rope, double[] spans, double base, double factor, double trained)
            throws MalformedModelException {
        // The pairs that turn so often in the trained context.
        double[] ends = {rope.positive("beta_fast", 32), rope.positive("beta_slow", 1)};
        Arrays.setAll(
                ends,
                at -> spans.length * Math.log(trained / (ends[at] * 2 * Math.PI)) / Math.log(base));
        boolean rounds = rope.flag("truncate", true);
        double low = Math.max(0, rounds ? Math.floor(ends[0]) : ends[0]);
        double high = Math.min(2 * spans.length - 1, rounds ? Math.ceil(ends[1]) : ends[1]);
        double[] own =
                stretched(spans, factor, pair -> (pair - low) / (high == low ? 0.001 : high - low))
                        .spans;
        double growth = 0.1 * Math.max(0, Math.log(factor));
        double[] weights = {rope.number("mscale", 0), rope.number("mscale_all_dim", 0)};
        double usual =
                weights[0] * weights[1] == 0
                        ? 1 + growth
                        : (1 + growth * weights[0]) / (1 + growth * weights[1]);
        int tokens = (int) Math.min(ModelConfig.MAX_SIZE, trained * factor);
        return new Rotation(
                own, own, Integer.MAX_VALUE, rope.positive("attention_factor", usual), tokens);
    }

    private static double[] times(ModelConfig rope, String key, double[] spans)
            throws MalformedModelException {
        double[] factors = rope.numbers(key);
        if (factors.length != spans.length
                || !Arrays.stream(factors).allMatch(factor -> factor > 0)) {
            throw rope.refusal(key + " must be " + spans.length + " positive numbers");
        }
        Arrays.setAll(factors, pair -> factors[pair] * spans[pair]);
        return factors;
    }
}
