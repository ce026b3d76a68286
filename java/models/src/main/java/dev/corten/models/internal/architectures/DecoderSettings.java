package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.FusedActivation;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;

import java.util.ArrayList;
import java.util.List;

/**
 * The sizes and choices of a decoder.
 *
 * @param wordScale multiplies each token's embedding
 * @param logitCap what logits are squeezed below, or 0
 * @param shortTokens the length past which a sequence has other rotary spans
 */
record DecoderSettings(
        Architecture architecture,
        LoadOptions options,
        TokenLimits limits,
        List<LayerPlan> layers,
        boolean tiedOutput,
        float wordScale,
        double logitCap,
        int shortTokens)
        implements Architecture.Settings {

    /** Missing keys take the defaults of Hugging Face's LlamaConfig. */
    static DecoderSettings from(
            Architecture architecture,
            DecoderFamily family,
            ModelConfig config,
            LoadOptions options)
            throws MalformedModelException {
        boolean hasOtherHead =
                options.head() == null && !Task.ofClass(config.className()).givesStates();
        if (hasOtherHead || options.namesHead()) {
            throw config.refusal(
                    "Corten loads "
                            + architecture.type()
                            + " only with its head that predicts tokens, or with none");
        }
        config.require("use_bidirectional_attention", "false");
        config.require("is_causal", "true");
        for (String key : List.of("attn_logit_softcapping", "quantization_config")) {
            if (config.has(key)) {
                throw config.refusal("Corten cannot honour the setting '" + key + "'");
            }
        }
        List<LayerPlan> layers = plans(family, config, options);
        List<Rotation> rotations =
                layers.stream()
                        .map(plan -> plan.mixing().rotation())
                        .filter(own -> own != null)
                        .toList();
        int tokens =
                rotations.stream()
                        .mapToInt(Rotation::tokens)
                        .reduce(config.size("max_position_embeddings", 2048), Math::max);
        return new DecoderSettings(
                architecture,
                options,
                new TokenLimits(config.size("vocab_size", 32000), 0, tokens, 0),
                layers,
                config.flag("tie_word_embeddings", false),
                family == DecoderFamily.GEMMA3 ? (float) Math.sqrt(layers.get(0).width()) : 1,
                config.has("final_logit_softcapping")
                        ? config.positive("final_logit_softcapping", 1)
                        : 0,
                rotations.stream().mapToInt(Rotation::shortTokens).min().orElse(Integer.MAX_VALUE));
    }

    private static List<LayerPlan> plans(
            DecoderFamily family, ModelConfig config, LoadOptions options)
            throws MalformedModelException {
        int width = config.size("hidden_size", 4096);
        int heads = config.size("num_attention_heads", 32);
        int keyHeads = config.size("num_key_value_heads", heads);
        int headWidth = config.size("head_dim", width / heads);
        if (heads % keyHeads != 0) {
            throw config.refusal(heads + " heads cannot share " + keyHeads + " key heads evenly");
        }
        if ((long) heads * headWidth > ModelConfig.MAX_SIZE) {
            throw config.refusal(
                    heads
                            + " heads of "
                            + headWidth
                            + " pass the limit of "
                            + ModelConfig.MAX_SIZE
                            + " features");
        }
        boolean isGemma = family == DecoderFamily.GEMMA3;
        FusedActivation activation =
                isGemma
                        ? config.activation("hidden_activation", "gelu_pytorch_tanh")
                        : config.activation("hidden_act", "silu");
        double scale =
                1 / Math.sqrt(isGemma ? config.positive("query_pre_attn_scalar", 256) : headWidth);
        Rotation global = family.rotation(config, false, headWidth);
        Rotation local = isGemma ? family.rotation(config, true, headWidth) : global;
        List<LayerPlan> plans = new ArrayList<>();
        for (boolean slides : family.sliding(config, config.layers("num_hidden_layers", 32))) {
            LayerPlan.Mixing mixing =
                    new LayerPlan.Mixing(
                            heads,
                            keyHeads,
                            headWidth,
                            scale,
                            true,
                            slides ? config.size("sliding_window", ModelConfig.MAX_SIZE) - 1 : -1,
                            !family.turns(config, plans.size()) ? null : slides ? local : global,
                            options.dropout(config, "attention_dropout", 0));
            plans.add(
                    new LayerPlan(
                            family.style,
                            width,
                            config.size("intermediate_size", 11008),
                            activation,
                            config.number("rms_norm_eps", 1e-6),
                            mixing,
                            family.biases(config),
                            family == DecoderFamily.PHI3
                                    ? options.dropout(config, "resid_pdrop", 0)
                                    : 0,
                            0));
        }
        return plans;
    }

    @Override
    public boolean leavesOutHead() {
        return options.head() == Task.NONE;
    }

    /** A sentence model is there for its states. */
    @Override
    public TokenModel build(ModelFolder folder, Checkpoint weights) throws MalformedModelException {
        return new Decoder(this, !leavesOutHead() && !folder.pools(), weights);
    }
}
