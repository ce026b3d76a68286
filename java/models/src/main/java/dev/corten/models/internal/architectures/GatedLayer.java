package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import dev.corten.internal.DecoderLayers;
import dev.corten.internal.ModelOps;
import dev.corten.models.Precision;
import dev.corten.models.internal.architectures.LayerPlan.Style;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Norm;
import dev.corten.models.internal.weights.Pass;
import dev.corten.models.internal.weights.PretrainedBlock;
import dev.corten.models.internal.weights.Projection;
import dev.corten.models.internal.weights.Weight.Role;
import dev.corten.models.internal.weights.Weight.Source;
import dev.corten.models.internal.weights.WeightPath;

import java.util.Arrays;
import java.util.List;

/**
 * Rotary self-attention and a gated feed-forward network, each after a norm, over (tokens, width).
 */
final class GatedLayer extends PretrainedBlock {

    private final LayerPlan plan;
    private final Projection queryKeyValue;
    private final Projection attentionOutput;
    private final Norm feedForwardNorm;
    private final Projection gateAndExpansion;
    private final Projection contraction;

    // Null in a layer that lacks them.
    private final Norm attentionNorm;
    private final Norm queryNorm;
    private final Norm keyNorm;
    private final Norm attendedNorm;
    private final Norm contractedNorm;

    GatedLayer(LayerPlan plan, Precision precision, Checkpoint weights, int index)
            throws MalformedModelException {
        super(precision);
        this.plan = plan;
        Style style = plan.style();
        LayerPlan.Mixing mixing = plan.mixing();
        WeightPath path =
                top(weights)
                        .at("layers." + index + '.')
                        .as(mixing.causal() ? Role.DECODING : Role.MATRIX);
        WeightPath feedForward = path.withBias(plan.biases().ofFeedForward());
        int width = plan.width();
        int inner = plan.innerWidth();
        int queries = mixing.heads() * mixing.headWidth();
        int keys = mixing.keyHeads() * mixing.headWidth();
        attentionNorm =
                style == Style.MODERNBERT && index == 0
                        ? null
                        : norm(plan, path, "attentionNorm", style.attentionNorm(), width);
        queryKeyValue =
                path.as(mixing.causal() ? Role.ATTENDING : Role.MATRIX)
                        .withBias(plan.biases().ofQueries())
                        .joined(
                                "queryKeyValue",
                                width,
                                sources(style.queryKeyValue(), queries, keys, keys));
        attentionOutput =
                path.withBias(plan.biases().ofAttentionOutput())
                        .linear("attentionOutput", style.attentionOutput(), queries, width);
        feedForwardNorm = norm(plan, path, "feedForwardNorm", style.feedForwardNorm(), width);
        gateAndExpansion =
                feedForward.joined(
                        "gateAndExpansion", width, sources(style.gateAndExpansion(), inner, inner));
        contraction = feedForward.linear("contraction", style.contraction(), inner, width);
        boolean isGemma = style == Style.GEMMA3;
        boolean normsHeads = isGemma || style == Style.QWEN3;
        queryNorm =
                normsHeads
                        ? norm(plan, path, "queryNorm", "self_attn.q_norm", mixing.headWidth())
                        : null;
        keyNorm =
                normsHeads
                        ? norm(plan, path, "keyNorm", "self_attn.k_norm", mixing.headWidth())
                        : null;
        attendedNorm =
                isGemma
                        ? norm(plan, path, "attendedNorm", "post_attention_layernorm", width)
                        : null;
        contractedNorm =
                isGemma
                        ? norm(plan, path, "contractedNorm", "post_feedforward_layernorm", width)
                        : null;
    }

    /** A norm of the kind that such layers have. */
    static Norm norm(LayerPlan plan, WeightPath path, String name, String source, int width)
            throws MalformedModelException {
        return new Norm(
                path.scale(name, source, width),
                plan.biases().ofNorms()
                        ? path.vector(name + "Beta", source + ".bias", width, Parameter.Type.BETA)
                        : null,
                plan.style() == Style.MODERNBERT,
                plan.style() == Style.GEMMA3,
                plan.epsilon());
    }

    /** One name stands for all the rows. */
    private static Source[] sources(List<String> names, int... rows) {
        Source[] sources = new Source[names.size()];
        Arrays.setAll(
                sources,
                at ->
                        new Source(
                                names.get(at),
                                sources.length == 1 ? Arrays.stream(rows).sum() : rows[at]));
        return sources;
    }

    /** The result belongs to the manager of {@code x}. */
    NDArray apply(Step step, NDArray x) {
        try (NDManager temporaries = x.getManager().newSubManager()) {
            NDArray own = x.reshape(x.getShape());
            own.attach(temporaries);
            return temporaries.ret(transform(step, own));
        }
    }

    /** The layer for texts with caches. What it needs beside the weights belongs to the owner. */
    DecoderLayers.Layer cached(Step step, NDManager owner) {
        Pass pass = step.pass;
        return new DecoderLayers.Layer(
                new DecoderLayers.Branch(
                        factors(attentionNorm, pass, owner),
                        queryKeyValue.linear(pass),
                        attentionOutput.linear(pass),
                        factors(attendedNorm, pass, owner)),
                heads(step, owner),
                plan.mixing().scale() * gain(),
                plan.mixing().reach(),
                new DecoderLayers.Branch(
                        factors(feedForwardNorm, pass, owner),
                        gateAndExpansion.linear(pass),
                        contraction.linear(pass),
                        factors(contractedNorm, pass, owner)));
    }

    private static NDArray factors(Norm norm, Pass pass, NDManager owner) {
        return norm == null ? null : norm.factors(pass, owner);
    }

    /** Each array is closed as soon as it can be, so that the next may take its memory. */
    private NDArray transform(Step step, NDArray x) {
        Pass pass = step.pass;
        try (NDArray sum = attentionBranch(step, x);
                NDArray inner = expanded(pass, sum)) {
            double rate = plan.style() == Style.MODERNBERT ? 0 : plan.outputDropout();
            return added(
                    pass,
                    contraction,
                    contractedNorm,
                    pass.dropout(inner, plan.innerDropout()),
                    sum,
                    rate);
        }
    }

    private NDArray attentionBranch(Step step, NDArray x) {
        try (NDArray projected = projected(step.pass, attentionNorm, queryKeyValue, x);
                NDArray attended = attend(step, projected)) {
            return added(
                    step.pass, attentionOutput, attendedNorm, attended, x, plan.outputDropout());
        }
    }

    private NDArray expanded(Pass pass, NDArray x) {
        try (NDArray halves = projected(pass, feedForwardNorm, gateAndExpansion, x)) {
            return ModelOps.gated(halves, plan.activation());
        }
    }

    private static NDArray projected(Pass pass, Norm norm, Projection projection, NDArray x) {
        try (NDArray normed = norm == null ? null : norm.apply(pass, x)) {
            return projection.apply(pass, normed == null ? x : normed);
        }
    }

    private static NDArray added(
            Pass pass, Projection projection, Norm norm, NDArray x, NDArray stream, double rate) {
        if (norm == null) {
            return projection.applyWithDropout(pass, x, rate, stream);
        }
        try (NDArray product = projection.apply(pass, x);
                NDArray normed = norm.apply(pass, product)) {
            return normed.add(stream);
        }
    }

    /** What the rotation multiplies the scores by. */
    private double gain() {
        Rotation rotation = plan.mixing().rotation();
        return rotation == null ? 1 : rotation.amplitude() * rotation.amplitude();
    }

    private ModelOps.Heads heads(Step step, NDManager owner) {
        LayerPlan.Mixing mixing = plan.mixing();
        Rotation rotation = mixing.rotation();
        double gain = gain();
        // Where only some features turn, the gain cannot go into the scale.
        NDArray gains = null;
        if (gain != 1 && 2 * rotation.spans().length < mixing.headWidth()) {
            float[] each = new float[mixing.headWidth()];
            Arrays.fill(each, 2 * rotation.spans().length, each.length, (float) (1 / gain));
            Arrays.fill(each, 0, 2 * rotation.spans().length, 1);
            gains = owner.create(each);
        }
        return new ModelOps.Heads(
                mixing.heads(),
                mixing.keyHeads(),
                factors(queryNorm, step.pass, owner),
                factors(keyNorm, step.pass, owner),
                plan.epsilon(),
                step.spansOf(rotation),
                gains);
    }

    /**
     * Only distances matter to a rotation, so positions may run on from one sequence to the next.
     */
    private NDArray attend(Step step, NDArray projected) {
        LayerPlan.Mixing mixing = plan.mixing();
        ModelOps.Heads heads = heads(step, projected.getManager());
        double scale = mixing.scale() * gain();
        if (!step.pass.drops(mixing.dropout())) {
            return heads.mix(projected, scale, mixing.reach(), mixing.causal(), step.lengths);
        }
        NDList parts = heads.split(projected);
        parts.set(0, parts.head().mul(scale * Math.sqrt(mixing.headWidth())));
        return new DroppedAttention(
                        mixing.dropout(), step.lengths, mixing.causal(), mixing.reach(), null)
                .apply(step.pass, parts)
                .swapAxes(0, 1)
                .reshape(-1, (long) mixing.heads() * mixing.headWidth());
    }

    /** For one whole sequence. */
    @Override
    protected NDList forwardInternal(
            ParameterStore store,
            NDList inputs,
            boolean training,
            PairList<String, Object> params) {
        NDArray x = inputs.head();
        try (NDManager shared = x.getManager().newSubManager()) {
            int[] lengths = {(int) x.size(0)};
            return new NDList(
                    apply(
                            new Step(
                                    new Pass(store, x.getDevice(), training),
                                    shared,
                                    lengths,
                                    lengths[0]),
                            x));
        }
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return inputShapes;
    }
}
