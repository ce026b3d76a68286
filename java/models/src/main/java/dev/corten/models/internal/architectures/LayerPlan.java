package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.FusedActivation;
import dev.corten.models.internal.checkpoints.ModelConfig;

import java.util.List;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;

/**
 * The sizes and choices of a {@link GatedLayer}.
 *
 * @param outputDropout that of each block's result, before it joins the stream
 * @param innerDropout that of the gated features
 */
record LayerPlan(
        Style style,
        int width,
        int innerWidth,
        FusedActivation activation,
        double epsilon,
        Mixing mixing,
        Biases biases,
        double outputDropout,
        double innerDropout) {

    /**
     * A layer's attention.
     *
     * @param reach how many positions away a query sees, or -1 for all
     * @param rotation null for none
     */
    record Mixing(
            int heads,
            int keyHeads,
            int headWidth,
            double scale,
            boolean causal,
            int reach,
            Rotation rotation,
            double dropout) {}

    record Biases(
            boolean ofQueries, boolean ofAttentionOutput, boolean ofFeedForward, boolean ofNorms) {}

    /** Which norms a layer has, and what a checkpoint calls its weights. */
    enum Style {
        LLAMA,
        /** With a norm of each query and each key. */
        QWEN3,
        /** With those, and a norm after each block. */
        GEMMA3,
        /** Its projections are stored joined. */
        PHI3,
        /** With layer norms, of which the first layer lacks the first. */
        MODERNBERT;

        List<String> queryKeyValue() {
            return this == MODERNBERT
                    ? List.of("attn.Wqkv")
                    : this == PHI3
                            ? List.of("self_attn.qkv_proj")
                            : List.of("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj");
        }

        List<String> gateAndExpansion() {
            return this == MODERNBERT
                    ? List.of("mlp.Wi")
                    : this == PHI3
                            ? List.of("mlp.gate_up_proj")
                            : List.of("mlp.gate_proj", "mlp.up_proj");
        }

        String attentionOutput() {
            return this == MODERNBERT ? "attn.Wo" : "self_attn.o_proj";
        }

        String contraction() {
            return this == MODERNBERT ? "mlp.Wo" : "mlp.down_proj";
        }

        String attentionNorm() {
            return this == MODERNBERT ? "attn_norm" : "input_layernorm";
        }

        String feedForwardNorm() {
            return this == MODERNBERT
                    ? "mlp_norm"
                    : this == GEMMA3 ? "pre_feedforward_layernorm" : "post_attention_layernorm";
        }
    }

    /** Whether each layer has a sliding window: as the settings list, or else as the rule says. */
    static List<Boolean> sliding(ModelConfig config, int layers, IntPredicate rule)
            throws MalformedModelException {
        if (!config.has("layer_types")) {
            return IntStream.range(0, layers).mapToObj(rule::test).toList();
        }
        List<String> types = config.texts("layer_types");
        if (types.size() != layers
                || !types.stream().allMatch(type -> type.matches("(full|sliding)_attention"))) {
            throw config.refusal(
                    "layer_types must be full_attention or sliding_attention for each of "
                            + layers
                            + " layers");
        }
        return types.stream().map("sliding_attention"::equals).toList();
    }
}
