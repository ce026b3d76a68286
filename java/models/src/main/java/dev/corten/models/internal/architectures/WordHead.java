package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.nn.Parameter;

import dev.corten.FusedActivation;
import dev.corten.models.internal.weights.Norm;
import dev.corten.models.internal.weights.Pass;
import dev.corten.models.internal.weights.Projection;
import dev.corten.models.internal.weights.Weight;
import dev.corten.models.internal.weights.Weight.Role;
import dev.corten.models.internal.weights.WeightPath;

/** The head of a masked language model, which scores every token of the vocabulary. */
record WordHead(Projection transform, FusedActivation activation, Norm norm, Projection output) {

    /** A null table stands for a stored matrix of its own. */
    static WordHead of(WeightPath path, BertSettings settings, Weight table)
            throws MalformedModelException {
        Family.Words names = settings.family().words;
        int width = settings.width();
        int words = settings.limits().vocabulary();
        ModernSettings modern = settings.modern();
        path.checkpoint().prefer(names.output() + ".bias", names.bias());
        return new WordHead(
                path.withBias(modern == null || modern.hasHeadBias())
                        .linear("wordTransform", names.transform(), width, width),
                modern != null
                        ? modern.headActivation()
                        : names == Family.Words.ROBERTA
                                ? FusedActivation.GELU
                                : settings.activation(),
                settings.norm(path, "wordNorm", names.norm()),
                new Projection(
                        table == null
                                ? path.as(Role.TABLE)
                                        .matrix(
                                                "wordOutput",
                                                names.output() + ".weight",
                                                words,
                                                width)
                                : table,
                        modern != null && !modern.hasWordBias()
                                ? null
                                : path.vector(
                                        "wordBias", names.bias(), words, Parameter.Type.BIAS)));
    }

    /** Leaves temporaries in the manager of the states. */
    NDArray logits(Pass pass, NDArray states) {
        NDArray changed = transform.apply(pass, states, activation, null);
        return output.apply(pass, norm.apply(pass, changed));
    }
}
