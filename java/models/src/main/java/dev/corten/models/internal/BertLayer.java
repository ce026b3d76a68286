package dev.corten.models.internal;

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

/**
 * Self-attention and a feed-forward network over (tokens, width), with the sequences end to end.
 */
final class BertLayer extends PretrainedBlock {

    /**
     * The key of the sequences' lengths among the forward parameters. Without it there is one
     * sequence.
     */
    static final String LENGTHS = "sequenceLengths";

    private final BertSettings settings;
    private final Affine queryKeyValue;
    private final Affine attentionOutput;
    private final Affine attentionNorm;
    private final Affine expansion;
    private final Affine contraction;
    private final Affine outputNorm;

    BertLayer(BertSettings settings, Checkpoint weights, String prefix)
            throws MalformedModelException {
        this.settings = settings;
        int width = settings.width();
        String self = prefix + "attention.self.";
        queryKeyValue =
                addLinear(
                        "queryKeyValue",
                        weights,
                        width,
                        width,
                        self + "query",
                        self + "key",
                        self + "value");
        attentionOutput =
                addLinear(
                        "attentionOutput",
                        weights,
                        width,
                        width,
                        prefix + "attention.output.dense");
        attentionNorm =
                addLayerNorm(
                        "attentionNorm", weights, width, prefix + "attention.output.LayerNorm");
        expansion =
                addLinear(
                        "expansion",
                        weights,
                        settings.innerWidth(),
                        width,
                        prefix + "intermediate.dense");
        contraction =
                addLinear(
                        "contraction",
                        weights,
                        width,
                        settings.innerWidth(),
                        prefix + "output.dense");
        outputNorm = addLayerNorm("outputNorm", weights, width, prefix + "output.LayerNorm");
    }

    @Override
    protected NDList forwardInternal(
            ParameterStore store,
            NDList inputs,
            boolean training,
            PairList<String, Object> params) {
        NDArray x = inputs.head();
        Pass pass = new Pass(store, x.getDevice(), training);
        AttentionOptions options = AttentionOptions.DEFAULT.withCausal(settings.causal());
        if (params != null && params.get(LENGTHS) instanceof int[] lengths) {
            options = options.withSequenceLengths(lengths);
        }
        try (NDArray attended = attend(pass, x, options);
                NDArray inner = pass.linear(attended, expansion, settings.activation(), null);
                NDArray sum = pass.linear(inner, contraction, FusedActivation.NONE, attended)) {
            return new NDList(pass.layerNorm(sum, outputNorm, settings.epsilon()));
        }
    }

    private NDArray attend(Pass pass, NDArray x, AttentionOptions options) {
        int heads = settings.heads();
        try (NDManager temporaries = x.getManager().newSubManager()) {
            NDArray projected = pass.linear(x, queryKeyValue, FusedActivation.NONE, null);
            projected.attach(temporaries);
            NDList parts =
                    projected
                            .reshape(-1, 3L * heads, settings.width() / heads)
                            .swapAxes(0, 1)
                            .split(3);
            NDArray merged =
                    Ops.attention(parts.get(0), parts.get(1), parts.get(2), options)
                            .swapAxes(0, 1)
                            .reshape(-1, settings.width());
            NDArray sum = pass.linear(merged, attentionOutput, FusedActivation.NONE, x);
            return temporaries.ret(pass.layerNorm(sum, attentionNorm, settings.epsilon()));
        }
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return inputShapes;
    }
}
