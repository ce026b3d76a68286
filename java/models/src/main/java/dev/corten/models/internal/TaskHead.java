package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.Precision;

/** Turns hidden states into logits, always in float32. */
final class TaskHead extends PretrainedBlock {

    enum Task {
        SEQUENCES("ForSequenceClassification"),
        TOKENS("ForTokenClassification"),
        ANSWERS("ForQuestionAnswering");

        private final String suffix;

        Task(String suffix) {
            this.suffix = suffix;
        }

        /** Returns null for a class of transformers that has none of these heads. */
        static Task of(String architecture) {
            for (Task task : values()) {
                if (architecture.endsWith(task.suffix)) {
                    return task;
                }
            }
            return null;
        }
    }

    private final Task task;
    private final int labels;
    private final Projection pooler;
    private final FusedActivation poolerActivation;
    private final Projection classifier;

    TaskHead(Task task, BertSettings settings, Checkpoint weights) throws MalformedModelException {
        this.task = task;
        Family family = settings.family();
        int width = settings.width();
        String source =
                switch (task) {
                    case SEQUENCES -> family.classifier;
                    case TOKENS -> "classifier";
                    case ANSWERS -> "qa_outputs";
                };
        labels = task == Task.ANSWERS ? 2 : weights.rows(source + ".weight");
        pooler =
                task == Task.SEQUENCES
                        ? addLinear(
                                "pooler",
                                weights,
                                Precision.FLOAT32,
                                width,
                                true,
                                new Source(family.pooler, width))
                        : null;
        poolerActivation =
                family == Family.DISTILBERT ? FusedActivation.RELU : FusedActivation.TANH;
        classifier =
                addLinear(
                        "classifier",
                        weights,
                        Precision.FLOAT32,
                        width,
                        true,
                        new Source(source, labels));
    }

    /**
     * From the states of the real tokens to a model's named outputs. Temporaries stay in the
     * manager of the states.
     */
    NDList predict(ParameterStore store, NDArray states, PackedTokens tokens, boolean training) {
        NDArray read =
                task == Task.SEQUENCES
                        ? Ops.take(states, states.getManager().create(tokens.starts()), 0)
                        : states;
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

    private static NDArray named(String name, NDArray array) {
        array.setName(name);
        return array;
    }

    /** The shapes that {@link #predict} gives for token ids of a shape. */
    Shape[] outputShapes(Shape ids) {
        return switch (task) {
            case SEQUENCES -> new Shape[] {ids.slice(0, ids.dimension() - 1).add(labels)};
            case TOKENS -> new Shape[] {ids.add(labels)};
            case ANSWERS -> new Shape[] {ids, ids};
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
        try (NDArray pooled =
                pooler == null ? null : pooler.apply(pass, x, poolerActivation, null)) {
            return new NDList(classifier.apply(pass, pooled == null ? x : pooled));
        }
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return new Shape[] {new Shape(inputShapes[0].get(0), labels)};
    }
}
