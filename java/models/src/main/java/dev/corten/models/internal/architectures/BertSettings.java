package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.FusedActivation;
import dev.corten.models.Precision;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.weights.Norm;
import dev.corten.models.internal.weights.WeightPath;

import java.io.IOException;

/**
 * The sizes and choices of an encoder.
 *
 * @param modern null but for ModernBERT
 */
record BertSettings(
        Architecture architecture,
        Family family,
        LoadOptions options,
        TokenLimits limits,
        int width,
        int innerWidth,
        int layers,
        int heads,
        FusedActivation activation,
        double epsilon,
        boolean causal,
        boolean tiesWords,
        Dropouts dropouts,
        ModernSettings modern)
        implements Architecture.Settings {

    /** The rates in training: of hidden states, of attention, and before each head's last layer. */
    record Dropouts(
            double hidden, double attention, double sequences, double tokens, double answers) {

        static Dropouts from(ModelConfig config, Family family, LoadOptions options)
                throws MalformedModelException {
            if (family == Family.DISTILBERT) {
                double hidden = options.dropout(config, "dropout", 0.1);
                return new Dropouts(
                        hidden,
                        options.dropout(config, "attention_dropout", 0.1),
                        options.dropout(config, "seq_classif_dropout", 0.2),
                        hidden,
                        options.dropout(config, "qa_dropout", 0.1));
            }
            if (family == Family.MODERNBERT) {
                double head = options.dropout(config, "classifier_dropout", 0);
                return new Dropouts(
                        options.dropout(config, "embedding_dropout", 0), 0, head, head, head);
            }
            double hidden = options.dropout(config, "hidden_dropout_prob", 0.1);
            double head =
                    family == Family.MPNET
                            ? hidden
                            : options.dropout(config, "classifier_dropout", hidden);
            return new Dropouts(
                    hidden,
                    options.dropout(config, "attention_probs_dropout_prob", 0.1),
                    head,
                    head,
                    0);
        }
    }

    /** Missing keys take the defaults of Hugging Face's configuration classes. */
    static BertSettings from(
            Architecture architecture, Family family, ModelConfig config, LoadOptions options)
            throws MalformedModelException {
        if (family != Family.MODERNBERT) {
            config.require("position_embedding_type", "absolute");
        }
        config.require("add_cross_attention", "false");
        boolean isDistilled = family == Family.DISTILBERT;
        String widthKey = isDistilled ? "dim" : "hidden_size";
        int width = config.size(widthKey, 768);
        int heads = config.size(isDistilled ? "n_heads" : "num_attention_heads", 12);
        if (width % heads != 0) {
            throw config.refusal(
                    widthKey + " " + width + " does not divide among " + heads + " heads");
        }
        ModernSettings modern =
                family == Family.MODERNBERT
                        ? ModernSettings.from(config, options, width, heads)
                        : null;
        return new BertSettings(
                architecture,
                family,
                options,
                limits(config, family),
                width,
                config.size(isDistilled ? "hidden_dim" : "intermediate_size", 3072),
                isDistilled ? config.layers("n_layers", 6) : config.layers("num_hidden_layers", 12),
                heads,
                config.activation(isDistilled ? "activation" : "hidden_act", "gelu"),
                modern != null
                        ? modern.layers().get(0).epsilon()
                        : isDistilled ? 1e-12 : config.number("layer_norm_eps", 1e-12),
                config.flag("is_decoder", false),
                config.flag("tie_word_embeddings", true),
                Dropouts.from(config, family, options),
                modern);
    }

    @Override
    public boolean leavesOutHead() {
        return options.head() == Task.NONE;
    }

    /** Reads a layer norm, with its shift if this model's have one. */
    Norm norm(WeightPath path, String name, String source) throws MalformedModelException {
        return path.withBias(modern == null || modern.layers().get(0).biases().ofNorms())
                .layerNorm(name, source, width(), epsilon());
    }

    Precision precision() {
        return options.precision();
    }

    @Override
    public TokenModel build(ModelFolder folder, Checkpoint weights)
            throws IOException, MalformedModelException {
        return new BertEncoder(this, HeadChoice.of(folder, this, weights), weights);
    }

    private static TokenLimits limits(ModelConfig config, Family family)
            throws MalformedModelException {
        int positions = config.size("max_position_embeddings", 512);
        int types = config.size("type_vocab_size", 2);
        TokenLimits limits =
                switch (family) {
                    case BERT ->
                            new TokenLimits(config.size("vocab_size", 30522), types, positions, 0);
                    case ROBERTA ->
                            new TokenLimits(
                                    config.size("vocab_size", 50265),
                                    types,
                                    positions,
                                    (int) config.number("pad_token_id", 1) + 1);
                    case DISTILBERT, MODERNBERT ->
                            new TokenLimits(config.size("vocab_size", 30522), 0, positions, 0);
                    case MPNET ->
                            new TokenLimits(config.size("vocab_size", 30527), 0, positions, 2);
                };
        if (limits.firstPosition() < 0 || limits.firstPosition() >= positions) {
            throw config.refusal(
                    "pad_token_id "
                            + (limits.firstPosition() - 1)
                            + " leaves none of the "
                            + positions
                            + " positions");
        }
        return limits;
    }
}
