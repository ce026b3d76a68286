package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.FusedActivation;
import dev.corten.models.internal.checkpoints.ModelConfig;

import java.util.ArrayList;
import java.util.List;

/**
 * What ModernBERT has beyond the settings of other encoders.
 *
 * @param poolsByMean whether a sequence is classified by the mean of its states, and not by the
 *     first
 */
record ModernSettings(
        List<LayerPlan> layers,
        FusedActivation headActivation,
        boolean hasHeadBias,
        boolean hasWordBias,
        boolean poolsByMean) {

    static final String DEFAULTS =
            "{vocab_size: 50368, intermediate_size: 1152, num_hidden_layers: 22,"
                    + " max_position_embeddings: 8192}";

    static ModernSettings from(ModelConfig config, LoadOptions options, int width, int heads)
            throws MalformedModelException {
        config.require("classifier_pooling", "cls", "mean");
        boolean ofAttention = config.flag("attention_bias", false);
        LayerPlan.Biases biases =
                new LayerPlan.Biases(
                        ofAttention,
                        ofAttention,
                        config.flag("mlp_bias", false),
                        config.flag("norm_bias", false));
        int headWidth = width / heads;
        Rotation global =
                Rotation.read(
                        config,
                        Rotation.sectionOf(config, false, true),
                        config.positive("global_rope_theta", 160_000),
                        headWidth);
        Rotation local =
                Rotation.read(
                        config,
                        Rotation.sectionOf(config, true, true),
                        config.positive("local_rope_theta", 10_000),
                        headWidth);
        int period = config.size("global_attn_every_n_layers", 3);
        double dropout = options.dropout(config, "attention_dropout", 0);
        List<LayerPlan> layers = new ArrayList<>();
        for (boolean slides :
                LayerPlan.sliding(
                        config,
                        config.layers("num_hidden_layers", 1),
                        layer -> layer % period != 0)) {
            int reach = slides ? config.size("local_attention", 128) / 2 : -1;
            layers.add(
                    new LayerPlan(
                            LayerPlan.Style.MODERNBERT,
                            width,
                            config.size("intermediate_size", 1),
                            config.activation("hidden_activation", "gelu"),
                            config.number("norm_eps", 1e-5),
                            new LayerPlan.Mixing(
                                    heads,
                                    heads,
                                    headWidth,
                                    1 / Math.sqrt(headWidth),
                                    false,
                                    reach,
                                    slides ? local : global,
                                    dropout),
                            biases,
                            dropout,
                            options.dropout(config, "mlp_dropout", 0)));
        }
        return new ModernSettings(
                layers,
                config.activation("classifier_activation", "gelu"),
                config.flag("classifier_bias", false),
                config.flag("decoder_bias", true),
                config.text("classifier_pooling", "cls").equals("mean"));
    }
}
