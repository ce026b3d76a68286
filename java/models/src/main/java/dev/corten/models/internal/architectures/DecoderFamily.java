package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.architectures.LayerPlan.Style;
import dev.corten.models.internal.checkpoints.ModelConfig;

import java.util.List;

/** The decoders, each with the defaults in which its settings differ from Llama's. */
enum DecoderFamily implements Architecture.Reader {
    LLAMA(Style.LLAMA, ""),
    MISTRAL(
            Style.LLAMA,
            "intermediate_size: 14336, num_key_value_heads: 8, max_position_embeddings: 131072,"
                    + " sliding_window: 4096"),
    QWEN2(Style.LLAMA, DecoderFamily.QWEN),
    QWEN3(Style.QWEN3, DecoderFamily.QWEN + ", head_dim: 128"),
    GEMMA3(
            Style.GEMMA3,
            """
            vocab_size: 262208, hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 26,
            num_attention_heads: 8, num_key_value_heads: 4, head_dim: 256, rope_theta: 1e6,
            max_position_embeddings: 131072, tie_word_embeddings: true, sliding_window: 4096\
            """),
    PHI3(
            Style.PHI3,
            """
            vocab_size: 32064, hidden_size: 3072, intermediate_size: 8192, rms_norm_eps: 1e-5,
            max_position_embeddings: 4096, original_max_position_embeddings: 4096\
            """),
    SMOLLM3(
            Style.LLAMA,
            """
            vocab_size: 128256, hidden_size: 2048, num_hidden_layers: 36, num_attention_heads: 16,
            num_key_value_heads: 4, max_position_embeddings: 32768, rope_theta: 2e6,
            tie_word_embeddings: true\
            """);

    static final String TEXT_SETTINGS = "text_config";

    private static final String QWEN =
            """
            vocab_size: 151936, intermediate_size: 22016, num_key_value_heads: 32,
            max_position_embeddings: 32768, sliding_window: 4096\
            """;

    final Style style;
    private final String defaults;

    DecoderFamily(Style style, String defaults) {
        this.style = style;
        this.defaults = defaults;
    }

    @Override
    public DecoderSettings read(Architecture architecture, ModelConfig config, LoadOptions options)
            throws MalformedModelException {
        return DecoderSettings.from(
                architecture, this, config.withDefaults('{' + defaults + '}'), options);
    }

    /** Of a model that also sees pictures. That half of it is left out. */
    DecoderSettings readText(Architecture architecture, ModelConfig config, LoadOptions options)
            throws MalformedModelException {
        return read(architecture, config.section(TEXT_SETTINGS).withDefaults(config), options);
    }

    LayerPlan.Biases biases(ModelConfig config) throws MalformedModelException {
        boolean ofAttention =
                this != MISTRAL
                        && this != QWEN2
                        && this != PHI3
                        && config.flag("attention_bias", false);
        boolean ofFeedForward =
                (this == LLAMA || this == SMOLLM3) && config.flag("mlp_bias", false);
        return new LayerPlan.Biases(
                ofAttention || this == QWEN2, ofAttention, ofFeedForward, false);
    }

    /** Whether a layer has a rotary embedding. */
    boolean turns(ModelConfig config, int layer) throws MalformedModelException {
        if (this != SMOLLM3) {
            return true;
        }
        List<Long> listed = config.ids("no_rope_layers");
        return layer < listed.size()
                ? listed.get(layer) != 0
                : (layer + 1) % config.size("no_rope_layer_interval", 4) != 0;
    }

    List<Boolean> sliding(ModelConfig config, int layers) throws MalformedModelException {
        boolean isOn =
                config.has("sliding_window")
                        && (this == MISTRAL
                                || this == PHI3
                                || this == GEMMA3
                                || this != LLAMA && config.flag("use_sliding_window", false));
        double first = config.number("max_window_layers", 28);
        int pattern = config.size("sliding_window_pattern", 6);
        boolean[] slides = new boolean[layers];
        for (int layer = 0; layer < layers; layer++) {
            slides[layer] =
                    isOn
                            && switch (this) {
                                case QWEN2, QWEN3 -> layer >= first;
                                case GEMMA3 -> (layer + 1) % pattern != 0;
                                case SMOLLM3 -> !turns(config, layer);
                                default -> true;
                            };
        }
        return LayerPlan.sliding(config, layers, layer -> slides[layer]);
    }

    Rotation rotation(ModelConfig config, boolean slides, int headWidth)
            throws MalformedModelException {
        boolean isLocal = this == GEMMA3 && slides;
        return Rotation.read(
                config,
                this == GEMMA3
                        ? Rotation.sectionOf(config, slides, !slides)
                        : Rotation.sectionOf(config),
                config.positive(isLocal ? "rope_local_base_freq" : "rope_theta", 10_000),
                headWidth);
    }
}
