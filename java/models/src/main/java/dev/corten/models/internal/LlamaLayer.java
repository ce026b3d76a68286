package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import dev.corten.AttentionOptions;
import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.Precision;

/** Causal self-attention and a gated feed-forward network over (tokens, width). */
final class LlamaLayer extends PretrainedBlock {

    /**
     * What all layers share in one pass.
     *
     * @param offset the first token's position, or null for 0
     * @param cache the earlier tokens, or null
     */
    record Step(
            Pass pass,
            NDArray spans,
            NDArray offset,
            AttentionOptions attention,
            KeyValueCache cache) {}

    private final LlamaSettings settings;
    private final int index;
    private final Parameter attentionNorm;
    private final Projection queryKeyValue;
    private final Projection attentionOutput;
    private final Parameter feedForwardNorm;
    private final Projection gateAndExpansion;
    private final Projection contraction;

    LlamaLayer(LlamaSettings settings, Checkpoint weights, int index)
            throws MalformedModelException {
        this.settings = settings;
        this.index = index;
        String prefix = "layers." + index + '.';
        Precision precision = settings.precision();
        int width = settings.width();
        int inner = settings.innerWidth();
        int queries = settings.heads() * settings.headWidth();
        int keys = settings.keyHeads() * settings.headWidth();
        attentionNorm =
                add(
                        "attentionNorm",
                        Parameter.Type.GAMMA,
                        weights.take(prefix + "input_layernorm.weight", width));
        queryKeyValue =
                addLinear(
                        "queryKeyValue",
                        weights,
                        precision,
                        width,
                        settings.attentionBias(),
                        new Source(prefix + "self_attn.q_proj", queries),
                        new Source(prefix + "self_attn.k_proj", keys),
                        new Source(prefix + "self_attn.v_proj", keys));
        attentionOutput =
                addLinear(
                        "attentionOutput",
                        weights,
                        precision,
                        queries,
                        settings.attentionBias(),
                        new Source(prefix + "self_attn.o_proj", width));
        feedForwardNorm =
                add(
                        "feedForwardNorm",
                        Parameter.Type.GAMMA,
                        weights.take(prefix + "post_attention_layernorm.weight", width));
        gateAndExpansion =
                addLinear(
                        "gateAndExpansion",
                        weights,
                        precision,
                        width,
                        settings.feedForwardBias(),
                        new Source(prefix + "mlp.gate_proj", inner),
                        new Source(prefix + "mlp.up_proj", inner));
        contraction =
                addLinear(
                        "contraction",
                        weights,
                        precision,
                        inner,
                        settings.feedForwardBias(),
                        new Source(prefix + "mlp.down_proj", width));
    }

    /** The result belongs to the manager of {@code x}. */
    NDArray apply(Step step, NDArray x) {
        Pass pass = step.pass;
        try (NDManager temporaries = x.getManager().newSubManager()) {
            NDArray normed = Ops.rmsNorm(x, pass.value(attentionNorm), settings.epsilon());
            normed.attach(temporaries);
            NDArray sum =
                    attentionOutput.apply(pass, attend(step, normed), FusedActivation.NONE, x);
            NDList halves =
                    gateAndExpansion
                            .apply(
                                    pass,
                                    Ops.rmsNorm(
                                            sum, pass.value(feedForwardNorm), settings.epsilon()))
                            .split(2, 1);
            NDArray inner =
                    Weight.activate(halves.get(0), settings.activation()).muli(halves.get(1));
            return temporaries.ret(contraction.apply(pass, inner, FusedActivation.NONE, sum));
        }
    }

    private NDArray attend(Step step, NDArray x) {
        long heads = settings.heads();
        long keyHeads = settings.keyHeads();
        int headWidth = settings.headWidth();
        NDArray projected =
                queryKeyValue
                        .apply(step.pass, x)
                        .reshape(-1, heads + 2 * keyHeads, headWidth)
                        .swapAxes(0, 1);
        NDList parts = Ops.split(projected, new long[] {heads + keyHeads}, 0);
        NDList turned =
                Ops.split(
                        Ops.rope(parts.get(0), headWidth, false, step.spans, 1, step.offset),
                        new long[] {heads},
                        0);
        NDArray keys =
                step.cache == null ? turned.get(1) : step.cache.append(2 * index, turned.get(1));
        NDArray values =
                step.cache == null ? parts.get(1) : step.cache.append(2 * index + 1, parts.get(1));
        return Ops.attention(turned.get(0), keys, values, step.attention)
                .swapAxes(0, 1)
                .reshape(-1, heads * headWidth);
    }

    /** For one whole sequence. */
    @Override
    protected NDList forwardInternal(
            ParameterStore store,
            NDList inputs,
            boolean training,
            PairList<String, Object> params) {
        NDArray x = inputs.head();
        try (NDArray spans = x.getManager().create(settings.spans())) {
            return new NDList(
                    apply(
                            new Step(
                                    new Pass(store, x.getDevice(), training),
                                    spans,
                                    null,
                                    AttentionOptions.DEFAULT.withCausal(true),
                                    null),
                            x));
        }
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return inputShapes;
    }
}
