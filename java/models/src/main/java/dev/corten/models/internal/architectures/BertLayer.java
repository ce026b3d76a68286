package dev.corten.models.internal.architectures;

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
import dev.corten.Ops;
import dev.corten.internal.ModelOps;
import dev.corten.models.Precision;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Norm;
import dev.corten.models.internal.weights.Pass;
import dev.corten.models.internal.weights.PretrainedBlock;
import dev.corten.models.internal.weights.Projection;
import dev.corten.models.internal.weights.Weight.Source;
import dev.corten.models.internal.weights.WeightPath;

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
    private final Norm attentionNorm;
    private final Projection expansion;
    private final Projection contraction;
    private final Norm outputNorm;

    BertLayer(BertSettings settings, Checkpoint weights, int index) throws MalformedModelException {
        super(settings.precision());
        this.settings = settings;
        Family.Layer names = settings.family().layer;
        WeightPath path = top(weights).at(names.list() + index + '.');
        int width = settings.width();
        int inner = settings.innerWidth();
        Source query = new Source(names.query(), width);
        Source key = new Source(names.key(), width);
        Source value = new Source(names.value(), width);
        queryKeyValue = path.joined("queryKeyValue", width, query, key, value);
        attentionOutput = path.linear("attentionOutput", names.attentionOutput(), width, width);
        attentionNorm = settings.norm(path, "attentionNorm", names.attentionNorm());
        expansion = path.linear("expansion", names.expansion(), width, inner);
        contraction = path.linear("contraction", names.contraction(), inner, width);
        outputNorm = settings.norm(path, "outputNorm", names.outputNorm());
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
            NDArray bias = expansion.bias().value(pass);
            if (isNarrow()) {
                bias = bias.toType(DataType.BFLOAT16, true);
                bias.attach(temporaries);
            }
            NDArray inner =
                    expansion
                            .weight()
                            .linear(pass, bias)
                            .apply(narrowed(attended), settings.activation(), null);
            NDArray sum =
                    contraction.applyWithDropout(
                            pass, inner, settings.dropouts().hidden(), attended);
            return new NDList(temporaries.ret(outputNorm.apply(pass, sum)));
        }
    }

    /** The CPU's bfloat16 products need both factors in that type. */
    private boolean isNarrow() {
        return expansion.weight().precision() == Precision.BFLOAT16;
    }

    private NDArray narrowed(NDArray x) {
        return isNarrow() ? x.toType(DataType.BFLOAT16, false) : x;
    }

    private NDArray attend(Pass pass, NDArray x, PairList<String, Object> params, NDManager owner) {
        NDArray own = x.reshape(-1, settings.width());
        own.attach(owner);
        // DistilBERT alone has no dropout here.
        double rate = settings.family() == Family.DISTILBERT ? 0 : settings.dropouts().hidden();
        // The widest arrays are freed before the next ones are made.
        try (NDArray projected = queryKeyValue.apply(pass, narrowed(own));
                NDArray mixed =
                        params.get(BIASES) instanceof NDList biases
                                ? mixEach(pass, projected, biases)
                                : mix(pass, projected, (int[]) params.get(LENGTHS), null);
                NDArray sum = attentionOutput.applyWithDropout(pass, narrowed(mixed), rate, x)) {
            return attentionNorm.apply(pass, sum);
        }
    }

    /** Without lengths there is one sequence. */
    private NDArray mix(Pass pass, NDArray projected, int[] lengths, NDArray bias) {
        ModelOps.Heads heads =
                new ModelOps.Heads(settings.heads(), settings.heads(), null, null, 0, null, null);
        int[] all = lengths == null ? new int[] {(int) projected.size(0)} : lengths;
        double rate = settings.dropouts().attention();
        if (bias == null && !pass.drops(rate)) {
            double scale = 1 / Math.sqrt((double) settings.width() / settings.heads());
            return heads.mix(projected, scale, -1, settings.causal(), all);
        }
        NDList parts = heads.split(projected);
        AttentionOptions options =
                AttentionOptions.DEFAULT.withCausal(settings.causal()).withMask(bias);
        NDArray mixed =
                pass.drops(rate)
                        ? new DroppedAttention(rate, all, settings.causal(), -1, bias)
                                .apply(pass, parts)
                        : Ops.attention(parts.get(0), parts.get(1), parts.get(2), options);
        return mixed.swapAxes(0, 1).reshape(-1, settings.width());
    }

    private NDArray mixEach(Pass pass, NDArray projected, NDList biases) {
        NDList sequences =
                Ops.splitSizes(
                        projected, biases.stream().mapToLong(bias -> bias.size(1)).toArray(), 0);
        NDList mixed = new NDList();
        for (int row = 0; row < biases.size(); row++) {
            mixed.add(mix(pass, sequences.get(row), null, biases.get(row)));
        }
        return NDArrays.concat(mixed);
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return inputShapes;
    }
}
