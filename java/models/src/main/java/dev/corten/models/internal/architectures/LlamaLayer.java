package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import dev.corten.AttentionOptions;
import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Pass;
import dev.corten.models.internal.weights.PretrainedBlock;
import dev.corten.models.internal.weights.Projection;
import dev.corten.models.internal.weights.Weight;
import dev.corten.models.internal.weights.Weight.Source;
import dev.corten.models.internal.weights.WeightPath;

/** Causal self-attention and a gated feed-forward network over (tokens, width). */
final class LlamaLayer extends PretrainedBlock {

    /**
     * What all layers share in one pass.
     *
     * @param offset the first token's position, or null for 0
     * @param lengths those of the sequences, or null for one
     * @param cache the earlier tokens, or null
     */
    record Step(Pass pass, NDArray spans, NDArray offset, int[] lengths, KeyValueCache cache) {}

    private static final AttentionOptions CAUSAL = AttentionOptions.DEFAULT.withCausal(true);

    private final LlamaSettings settings;
    private final int index;
    private final Weight attentionNorm;
    private final Projection queryKeyValue;
    private final Projection attentionOutput;
    private final Weight feedForwardNorm;
    private final Projection gateAndExpansion;
    private final Projection contraction;

    LlamaLayer(LlamaSettings settings, Checkpoint weights, int index)
            throws MalformedModelException {
        super(settings.precision());
        this.settings = settings;
        this.index = index;
        WeightPath path = top(weights).at("layers." + index + '.');
        WeightPath attention = path.at("self_attn.").withBias(settings.attentionBias());
        WeightPath feedForward = path.at("mlp.").withBias(settings.feedForwardBias());
        int width = settings.width();
        int inner = settings.innerWidth();
        Source query = new Source("q_proj", settings.heads() * settings.headWidth());
        Source key = new Source("k_proj", settings.keyHeads() * settings.headWidth());
        Source value = new Source("v_proj", key.rows());
        Source gate = new Source("gate_proj", inner);
        Source expansion = new Source("up_proj", inner);
        attentionNorm = path.scale("attentionNorm", "input_layernorm", width);
        queryKeyValue = attention.joined("queryKeyValue", width, query, key, value);
        attentionOutput = attention.linear("attentionOutput", "o_proj", query.rows(), width);
        feedForwardNorm = path.scale("feedForwardNorm", "post_attention_layernorm", width);
        gateAndExpansion = feedForward.joined("gateAndExpansion", width, gate, expansion);
        contraction = feedForward.linear("contraction", "down_proj", inner, width);
    }

    /** The result belongs to the manager of {@code x}. */
    NDArray apply(Step step, NDArray x) {
        Pass pass = step.pass;
        try (NDManager temporaries = x.getManager().newSubManager()) {
            NDArray normed = Ops.rmsNorm(x, attentionNorm.value(pass), settings.epsilon());
            normed.attach(temporaries);
            NDArray sum =
                    attentionOutput.apply(pass, attend(step, normed), FusedActivation.NONE, x);
            NDList halves =
                    gateAndExpansion
                            .apply(
                                    pass,
                                    Ops.rmsNorm(
                                            sum, feedForwardNorm.value(pass), settings.epsilon()))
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
        return mix(step, turned.get(0), keys, values).swapAxes(0, 1).reshape(-1, heads * headWidth);
    }

    private NDArray mix(Step step, NDArray queries, NDArray keys, NDArray values) {
        double rate = settings.attentionDropout();
        if (step.pass.drops(rate)) {
            int[] lengths = step.lengths == null ? new int[] {(int) queries.size(1)} : step.lengths;
            return new DroppedAttention(rate, lengths, true, null)
                    .apply(step.pass, new NDList(queries, keys, values));
        }
        return Ops.attention(
                queries,
                keys,
                values,
                step.lengths == null ? CAUSAL : CAUSAL.withSequenceLengths(step.lengths));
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
                                    null,
                                    null),
                            x));
        }
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return inputShapes;
    }
}
