package dev.corten.models.internal;

import ai.djl.MalformedModelException;

import dev.corten.FusedActivation;

/** The sizes and choices of a BERT encoder. */
record BertSettings(
        int vocabulary,
        int positions,
        int tokenTypes,
        int width,
        int innerWidth,
        int layers,
        int heads,
        FusedActivation activation,
        double epsilon,
        boolean causal) {

    /** Missing keys take the defaults of Hugging Face's BertConfig. */
    static BertSettings from(ModelConfig config) throws MalformedModelException {
        String positionKind = config.text("position_embedding_type", "absolute");
        if (!positionKind.equals("absolute")) {
            throw config.refusal(
                    "position_embedding_type '"
                            + positionKind
                            + "' is unknown: Corten has absolute");
        }
        int width = config.size("hidden_size", 768);
        int heads = config.size("num_attention_heads", 12);
        if (width % heads != 0) {
            throw config.refusal(
                    "hidden_size " + width + " does not divide among " + heads + " heads");
        }
        return new BertSettings(
                config.size("vocab_size", 30522),
                config.size("max_position_embeddings", 512),
                config.size("type_vocab_size", 2),
                width,
                config.size("intermediate_size", 3072),
                config.layers("num_hidden_layers", 12),
                heads,
                activation(config),
                config.number("layer_norm_eps", 1e-12),
                config.flag("is_decoder"));
    }

    private static FusedActivation activation(ModelConfig config) throws MalformedModelException {
        String name = config.text("hidden_act", "gelu");
        return switch (name) {
            case "gelu", "gelu_python" -> FusedActivation.GELU;
            case "gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh" ->
                    FusedActivation.GELU_TANH;
            case "relu" -> FusedActivation.RELU;
            case "silu", "swish" -> FusedActivation.SILU;
            case "sigmoid" -> FusedActivation.SIGMOID;
            case "tanh" -> FusedActivation.TANH;
            case "linear" -> FusedActivation.NONE;
            default -> throw config.refusal("hidden_act '" + name + "' is unknown");
        };
    }
}
