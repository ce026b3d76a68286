package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.FusedActivation;
import dev.corten.models.Precision;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;

import java.util.Arrays;

/**
 * The sizes and choices of a Llama decoder.
 *
 * @param spans for each pair of a head's features, the positions in which it turns by one radian
 */
record LlamaSettings(
        Architecture architecture,
        Precision precision,
        TokenLimits limits,
        int width,
        int innerWidth,
        int layers,
        int heads,
        int keyHeads,
        int headWidth,
        FusedActivation activation,
        double epsilon,
        double[] spans,
        boolean attentionBias,
        boolean feedForwardBias,
        boolean tiedOutput,
        double attentionDropout)
        implements Architecture.Settings {

    /** Missing keys take the defaults of Hugging Face's LlamaConfig. */
    static LlamaSettings from(Architecture architecture, ModelConfig config, LoadOptions options)
            throws MalformedModelException {
        if (!Task.ofClass(config.className()).givesStates()
                || options.head() != null
                || options.labels() != null) {
            throw config.refusal(
                    "Corten loads "
                            + architecture.type()
                            + " only with its head that predicts tokens");
        }
        int width = config.size("hidden_size", 4096);
        int heads = config.size("num_attention_heads", 32);
        int keyHeads = config.size("num_key_value_heads", heads);
        int headWidth = config.size("head_dim", width / heads);
        if (heads % keyHeads != 0) {
            throw config.refusal(heads + " heads cannot share " + keyHeads + " key heads evenly");
        }
        if (headWidth % 2 != 0) {
            throw config.refusal("a head's features turn in pairs, but it has " + headWidth);
        }
        return new LlamaSettings(
                architecture,
                options.precision(),
                new TokenLimits(
                        config.size("vocab_size", 32000),
                        0,
                        config.size("max_position_embeddings", 2048),
                        0),
                width,
                config.size("intermediate_size", 11008),
                config.layers("num_hidden_layers", 32),
                heads,
                keyHeads,
                headWidth,
                config.activation("hidden_act", "silu"),
                config.number("rms_norm_eps", 1e-6),
                spans(config, headWidth / 2),
                config.flag("attention_bias", false),
                config.flag("mlp_bias", false),
                config.flag("tie_word_embeddings", false),
                options.dropout(config, "attention_dropout", 0));
    }

    @Override
    public TokenModel build(ModelFolder folder, Checkpoint weights) throws MalformedModelException {
        return new LlamaDecoder(this, weights);
    }

    private static double[] spans(ModelConfig config, int pairs) throws MalformedModelException {
        // Version 5 of transformers renamed the section, and moved the base into it.
        ModelConfig rope =
                config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
        double base = rope.positive("rope_theta", config.positive("rope_theta", 10_000));
        double factor = rope.positive("factor", 1);
        double low = rope.positive("low_freq_factor", 1);
        double high = rope.positive("high_freq_factor", 4);
        double context = rope.positive("original_max_position_embeddings", 8192);
        String type = rope.text("rope_type", rope.text("type", "default"));
        double[] spans = new double[pairs];
        Arrays.setAll(spans, pair -> Math.pow(base, (double) pair / pairs));
        switch (type) {
            case "default" -> {}
            case "linear" -> Arrays.setAll(spans, pair -> spans[pair] * factor);
            case "llama3" ->
                    Arrays.setAll(
                            spans,
                            pair -> {
                                // Pairs that turn often within the trained context keep their pace,
                                // and slow ones are stretched.
                                double turns = context / (2 * Math.PI * spans[pair]);
                                double kept =
                                        Math.max(0, Math.min(1, (turns - low) / (high - low)));
                                return spans[pair] / (kept + (1 - kept) / factor);
                            });
            default ->
                    throw config.refusal(
                            "rope_type '"
                                    + type
                                    + "' is unknown: Corten has default, linear and llama3");
        }
        return spans;
    }
}
