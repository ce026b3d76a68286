package dev.corten.models;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.checkpoints.ModelConfig;

import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;

/** The immutable options of a {@link Generator}: how it picks tokens, and how many. */
public final class Sampling {

    /** Takes the likeliest token, at most 256 times. */
    public static final Sampling GREEDY = new Sampling(new Values());

    /** Draws at most 256 tokens from the model's own distribution. */
    public static final Sampling RANDOM = GREEDY.withTemperature(1);

    /** The other settings of transformers that change the text, each with the value that is off. */
    private static final List<String> LACKING =
            List.of(
                    "num_beams 1",
                    "no_repeat_ngram_size 0",
                    "min_length 0",
                    "min_new_tokens 0",
                    "typical_p 1",
                    "epsilon_cutoff 0",
                    "eta_cutoff 0",
                    "penalty_alpha 0",
                    "guidance_scale 1",
                    "top_h -",
                    "bad_words_ids -",
                    "suppress_tokens -",
                    "begin_suppress_tokens -",
                    "sequence_bias -",
                    "forced_bos_token_id -",
                    "forced_eos_token_id -",
                    "exponential_decay_length_penalty -");

    /** They never change once a sampling has them. */
    static final class Values implements Cloneable {
        double temperature;
        int topK = Integer.MAX_VALUE;
        double topP = 1;
        double minP;
        double penalty = 1;
        double frequencyPenalty;
        double presencePenalty;
        Long seed;
        int maxTokens = 256;
        List<String> stops = List.of();
        String schema;
        boolean mustCall;

        @Override
        protected Values clone() {
            try {
                return (Values) super.clone();
            } catch (CloneNotSupportedException e) {
                throw new AssertionError(e);
            }
        }
    }

    final Values values;

    private Sampling(Values values) {
        this.values = values;
    }

    /**
     * Reads a {@code generation_config.json}, with the defaults of transformers but for the length.
     */
    static Sampling from(ModelConfig config) throws MalformedModelException {
        for (String setting : LACKING) {
            String[] parts = setting.split(" ");
            if (config.has(parts[0])
                    && (parts[1].equals("-")
                            || config.number(parts[0], 0) != Double.parseDouble(parts[1]))) {
                throw config.refusal(
                        "Corten cannot honour the setting '"
                                + parts[0]
                                + "': give a Sampling of your own");
            }
        }
        try {
            int topK = (int) config.number("top_k", 50);
            return GREEDY.withTemperature(
                            config.flag("do_sample", false) ? config.number("temperature", 1) : 0)
                    .withTopK(topK <= 0 ? Integer.MAX_VALUE : topK)
                    .withTopP(config.number("top_p", 1))
                    .withMinP(config.number("min_p", 0))
                    .withRepetitionPenalty(config.number("repetition_penalty", 1))
                    .withMaxTokens(config.size("max_new_tokens", ModelConfig.MAX_SIZE))
                    .withStops(config.texts("stop_strings").toArray(String[]::new));
        } catch (IllegalArgumentException e) {
            throw config.refusal(e.getMessage());
        }
    }

    private Sampling with(Consumer<Values> change) {
        Values changed = values.clone();
        change.accept(changed);
        return new Sampling(changed);
    }

    /** Divides the logits by this before drawing. 0 takes the likeliest token. */
    public Sampling withTemperature(double temperature) {
        require(
                temperature >= 0 && Double.isFinite(temperature),
                "the temperature must be 0 or more",
                temperature);
        return with(own -> own.temperature = temperature);
    }

    /** Draws among this many of the likeliest tokens. */
    public Sampling withTopK(int topK) {
        require(topK > 0, "top-k must be positive", topK);
        return with(own -> own.topK = topK);
    }

    /** Draws among the fewest tokens that hold this share of the probability, after top-k. */
    public Sampling withTopP(double topP) {
        require(topP > 0 && topP <= 1, "top-p must be above 0 and at most 1", topP);
        return with(own -> own.topP = topP);
    }

    /** Draws among the tokens that have at least this share of the likeliest one's probability. */
    public Sampling withMinP(double minP) {
        require(minP >= 0 && minP <= 1, "min-p must be from 0 to 1", minP);
        return with(own -> own.minP = minP);
    }

    /**
     * Divides the positive logits of the tokens so far by this, and multiplies the negative ones.
     * The prompt's tokens count too.
     */
    public Sampling withRepetitionPenalty(double penalty) {
        require(
                penalty > 0 && Double.isFinite(penalty),
                "the repetition penalty must be positive",
                penalty);
        return with(own -> own.penalty = penalty);
    }

    /** Subtracts this from a token's logit for each time that the reply already has it. */
    public Sampling withFrequencyPenalty(double penalty) {
        require(Double.isFinite(penalty), "the frequency penalty must be finite", penalty);
        return with(own -> own.frequencyPenalty = penalty);
    }

    /** Subtracts this from the logit of each token that the reply already has. */
    public Sampling withPresencePenalty(double penalty) {
        require(Double.isFinite(penalty), "the presence penalty must be finite", penalty);
        return with(own -> own.presencePenalty = penalty);
    }

    /** Makes the draws repeatable. */
    public Sampling withSeed(long seed) {
        return with(own -> own.seed = seed);
    }

    /** Stops after this many new tokens. */
    public Sampling withMaxTokens(int maxTokens) {
        require(maxTokens >= 0, "the number of tokens must be 0 or more", maxTokens);
        return with(own -> own.maxTokens = maxTokens);
    }

    /** Stops where the text reaches one of these, which is left out. */
    public Sampling withStops(String... stops) {
        List<String> all = List.of(stops);
        require(!all.contains(""), "a stop string must have characters", "''");
        return with(own -> own.stops = all);
    }

    /** Allows only tokens that lead to a JSON value of this schema. */
    public Sampling withJsonSchema(String schema) {
        Objects.requireNonNull(schema, "schema");
        return with(own -> own.schema = schema);
    }

    /**
     * Allows only a call of one of a conversation's tools, with arguments of that tool's schema.
     */
    public Sampling withCallRequired() {
        return with(own -> own.mustCall = true);
    }

    Sampling withoutSchema() {
        return with(own -> own.schema = null);
    }

    private static void require(boolean holds, String rule, Object value) {
        if (!holds) {
            throw new IllegalArgumentException(rule + ", not " + value);
        }
    }
}
