package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import dev.corten.AttentionOptions;
import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.Precision;

/**
 * Self-attention and a feed-forward network over (tokens, width), with the sequences end to end.
 */
final class BertLayer extends PretrainedBlock {

    /**
     * The key of the sequences' lengths among the forward parameters. Without it there is one
     * sequence.
     */
    static final String LENGTHS = "sequenceLengths";

    /** The key of what is added to each sequence's scores. */
    static final String BIASES = "scoreBiases";

    private final BertSettings settings;
    private final Projection queryKeyValue;
    private final Projection attentionOutput;
    private final Affine attentionNorm;
    private final Projection expansion;
    private final Projection contraction;
    private final Affine outputNorm;

    BertLayer(BertSettings settings, Checkpoint weights, int index) throws MalformedModelException {
        this.settings = settings;
        Family.Layer names = settings.family().layer;
        String prefix = names.list() + index + '.';
        Precision precision = settings.precision();
        int width = settings.width();
        int inner = settings.innerWidth();
        queryKeyValue =
                addLinear(
                        "queryKeyValue",
                        weights,
                        precision,
                        width,
                        true,
                        new Source(prefix + names.query(), width),
                        new Source(prefix + names.key(), width),
                        new Source(prefix + names.value(), width));
        attentionOutput =
                addLinear(
                        "attentionOutput",
                        weights,
                        precision,
                        width,
                        true,
                        new Source(prefix + names.attentionOutput(), width));
        attentionNorm =
                addLayerNorm("attentionNorm", weights, width, prefix + names.attentionNorm());
        expansion =
                addLinear(
                        "expansion",
                        weights,
                        precision,
                        width,
                        true,
                        new Source(prefix + names.expansion(), inner));
        contraction =
                addLinear(
                        "contraction",
                        weights,
                        precision,
                        inner,
                        true,
                        new Source(prefix + names.contraction(), width));
        outputNorm = addLayerNorm("outputNorm", weights, width, prefix + names.outputNorm());
    }

    @Override
    protected NDList forwardInternal(
            ParameterStore store,
            NDList inputs,
            boolean training,
            PairList<String, Object> params) {
        NDArray x = inputs.head();
        Pass pass = new Pass(store, x.getDevice(), training);
        try (NDManager temporaries = x.getManager().newSubManager()) {
            NDArray attended =
                    attend(pass, x, params == null ? new PairList<>() : params, temporaries);
            // With a narrow bias the result is narrow too, ready for the next product.
            NDArray bias = pass.value(expansion.bias()).duplicate();
            bias.attach(temporaries);
            NDArray inner =
                    expansion
                            .weight()
                            .multiply(
                                    pass,
                                    narrowed(attended),
                                    narrowed(bias),
                                    settings.activation(),
                                    null);
            NDArray sum = contraction.apply(pass, inner, FusedActivation.NONE, attended);
            return new NDList(temporaries.ret(pass.layerNorm(sum, outputNorm, settings.epsilon())));
        }
    }

    /** The CPU's bfloat16 products need both factors in that type. */
    private NDArray narrowed(NDArray x) {
        return settings.precision() == Precision.BFLOAT16 ? x.toType(DataType.BFLOAT16, false) : x;
    }

    private NDArray attend(Pass pass, NDArray x, PairList<String, Object> params, NDManager owner) {
        try (NDManager temporaries = owner.newSubManager()) {
            NDArray own = x.reshape(-1, settings.width());
            own.attach(temporaries);
            NDArray heads =
                    queryKeyValue
                            .apply(pass, narrowed(own))
                            .reshape(-1, 3L * settings.heads(), settings.width() / settings.heads())
                            .swapAxes(0, 1);
            AttentionOptions options = AttentionOptions.DEFAULT.withCausal(settings.causal());
            NDArray merged;
            if (params.get(BIASES) instanceof NDList biases) {
                merged = mixEach(heads, options, biases);
            } else {
                merged =
                        mix(
                                heads,
                                params.get(LENGTHS) instanceof int[] lengths
                                        ? options.withSequenceLengths(lengths)
                                        : options);
            }
            NDArray sum = attentionOutput.apply(pass, narrowed(merged), FusedActivation.NONE, x);
            return temporaries.ret(pass.layerNorm(sum, attentionNorm, settings.epsilon()));
        }
    }

    private NDArray mix(NDArray heads, AttentionOptions options) {
        NDList parts = heads.split(3);
        return Ops.attention(parts.get(0), parts.get(1), parts.get(2), options)
                .swapAxes(0, 1)
                .reshape(-1, settings.width());
    }

    private NDArray mixEach(NDArray heads, AttentionOptions options, NDList biases) {
        NDList sequences =
                Ops.splitSizes(heads, biases.stream().mapToLong(bias -> bias.size(1)).toArray(), 1);
        NDList mixed = new NDList();
        for (int row = 0; row < biases.size(); row++) {
            mixed.add(mix(sequences.get(row), options.withMask(biases.get(row))));
        }
        return NDArrays.concat(mixed);
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return inputShapes;
    }
}
