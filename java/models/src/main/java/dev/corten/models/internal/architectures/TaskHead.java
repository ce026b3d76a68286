package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Norm;
import dev.corten.models.internal.weights.Pass;
import dev.corten.models.internal.weights.PretrainedBlock;
import dev.corten.models.internal.weights.Projection;
import dev.corten.models.internal.weights.Weight.Role;
import dev.corten.models.internal.weights.WeightPath;

/** Turns hidden states into logits, always in float32. */
final class TaskHead extends PretrainedBlock {

    private final Task task;
    private final int labels;
    private final Projection pooler;
    private final FusedActivation poolerActivation;
    private final Projection classifier;

    /** ModernBERT has one after its pooler, in every head. */
    private final Norm norm;

    private final boolean poolsByMean;
    private final double inputDropout;
    private final double dropout;

    TaskHead(HeadChoice choice, BertSettings settings, Checkpoint weights)
            throws MalformedModelException {
        super(settings.precision());
        task = choice.task();
        Family family = settings.family();
        int width = settings.width();
        labels = task == Task.ANSWERS ? 2 : choice.labels().size();
        BertSettings.Dropouts rates = settings.dropouts();
        dropout =
                task == Task.SEQUENCES
                        ? rates.sequences()
                        : task == Task.TOKENS ? rates.tokens() : rates.answers();
        inputDropout = family == Family.ROBERTA || family == Family.MPNET ? dropout : 0;
        WeightPath path = top(weights).as(Role.EXACT);
        ModernSettings modern = settings.modern();
        pooler =
                task == Task.SEQUENCES || modern != null
                        ? path.withBias(modern == null || modern.hasHeadBias())
                                .linear("pooler", family.pooler, width, width)
                        : null;
        poolerActivation =
                modern != null
                        ? modern.headActivation()
                        : family == Family.DISTILBERT ? FusedActivation.RELU : FusedActivation.TANH;
        norm = modern == null ? null : settings.norm(path, "poolerNorm", family.words.norm());

        poolsByMean = modern != null && modern.poolsByMean();
        classifier = path.linear("classifier", family.classifier(task), width, labels);
    }

    /**
     * From the states of the real tokens to a model's named outputs. Temporaries stay in the
     * manager of the states.
     */
    NDList predict(ParameterStore store, NDArray states, PackedTokens tokens, boolean training) {
        NDArray read = task == Task.SEQUENCES ? pooled(states, tokens) : states;
        NDArray logits = forward(store, new NDList(read), training).head();
        logits =
                task == Task.SEQUENCES
                        ? logits.reshape(outputShapes(tokens.padded())[0])
                        : tokens.unpack(logits);
        if (task == Task.ANSWERS) {
            return new NDList(
                    named("start_logits", logits.get("..., 0")),
                    named("end_logits", logits.get("..., 1")));
        }
        return new NDList(named("logits", logits));
    }

    private NDArray pooled(NDArray states, PackedTokens tokens) {
        // This also refuses a sequence without tokens.
        NDArray starts = states.getManager().create(tokens.starts());
        if (!poolsByMean) {
            return Ops.take(states, starts, 0);
        }
        int count = tokens.lengths().length;
        NDArray padded =
                tokens.unpack(states).reshape(count, tokens.padded().tail(), states.size(1));
        return padded.sum(new int[] {1})
                .div(states.getManager().create(tokens.lengths(), new Shape(count, 1)));
    }

    private static NDArray named(String name, NDArray array) {
        array.setName(name);
        return array;
    }

    /** The shapes that {@link #predict} gives for token ids of a shape. */
    Shape[] outputShapes(Shape ids) {
        return switch (task) {
            case SEQUENCES -> new Shape[] {ids.slice(0, ids.dimension() - 1).add(labels)};
            case ANSWERS -> new Shape[] {ids, ids};
            default -> new Shape[] {ids.add(labels)};
        };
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
            NDArray read = x.reshape(x.getShape());
            read.attach(temporaries);
            if (pooler != null) {
                read = pooler.apply(pass, pass.dropout(read, inputDropout), poolerActivation, null);
            }
            read = norm == null ? read : norm.apply(pass, read);
            return new NDList(temporaries.ret(classifier.apply(pass, pass.dropout(read, dropout))));
        }
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return new Shape[] {new Shape(inputShapes[0].get(0), labels)};
    }
}
