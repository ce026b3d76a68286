package dev.corten.models.internal;

import ai.djl.MalformedModelException;

import dev.corten.FusedActivation;
import dev.corten.models.Precision;

/** The sizes and choices of an encoder. */
record BertSettings(
        Family family,
        Precision precision,
        TokenLimits limits,
        int width,
        int innerWidth,
        int layers,
        int heads,
        FusedActivation activation,
        double epsilon,
        boolean causal) {

    /** Missing keys take the defaults of Hugging Face's configuration classes. */
    static BertSettings from(ModelConfig config, Family family, Precision precision)
            throws MalformedModelException {
        String positionKind = config.text("position_embedding_type", "absolute");
        if (!positionKind.equals("absolute")) {
            throw config.refusal(
                    "position_embedding_type '"
                            + positionKind
                            + "' is unknown: Corten has absolute");
        }
        boolean isDistilled = family == Family.DISTILBERT;
        String widthKey = isDistilled ? "dim" : "hidden_size";
        int width = config.size(widthKey, 768);
        int heads = config.size(isDistilled ? "n_heads" : "num_attention_heads", 12);
        if (width % heads != 0) {
            throw config.refusal(
                    widthKey + " " + width + " does not divide among " + heads + " heads");
        }
        return new BertSettings(
                family,
                precision,
                limits(config, family),
                width,
                config.size(isDistilled ? "hidden_dim" : "intermediate_size", 3072),
                isDistilled ? config.layers("n_layers", 6) : config.layers("num_hidden_layers", 12),
                heads,
                config.activation(isDistilled ? "activation" : "hidden_act", "gelu"),
                config.number("layer_norm_eps", 1e-12),
                config.flag("is_decoder", false));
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
                    case DISTILBERT ->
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
