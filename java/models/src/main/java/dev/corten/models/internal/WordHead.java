package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.nn.Parameter;

import dev.corten.FusedActivation;
import dev.corten.models.internal.PretrainedBlock.Affine;
import dev.corten.models.internal.Weight.Role;
import dev.corten.models.internal.Weight.Source;

/** The head of a masked language model, which scores every token of the vocabulary. */
record WordHead(
        Projection transform,
        FusedActivation activation,
        Affine norm,
        double epsilon,
        Projection output) {

    /** Adds its weights to the encoder. A null table stands for a stored matrix of its own. */
    static WordHead add(
            BertEncoder encoder, BertSettings settings, Checkpoint weights, Weight table)
            throws MalformedModelException {
        Family.Words names = settings.family().words;
        int width = settings.width();
        int vocabulary = settings.limits().vocabulary();
        weights.prefer(names.output() + ".bias", names.bias());
        Source transform = new Source(names.transform(), width);
        Source matrix = new Source(names.output() + ".weight", vocabulary);
        Source bias = new Source(names.bias(), vocabulary);
        return new WordHead(
                encoder.addLinear("wordTransform", weights, Role.EXACT, width, true, transform),
                names == Family.Words.ROBERTA ? FusedActivation.GELU : settings.activation(),
                encoder.addLayerNorm("wordNorm", weights, width, names.norm()),
                settings.epsilon(),
                new Projection(
                        table == null
                                ? encoder.addMatrix(
                                        "wordOutput", Role.TABLE, weights, width, matrix)
                                : table,
                        encoder.addVector("wordBias", Parameter.Type.BIAS, weights, bias)));
    }

    /** Leaves temporaries in the manager of the states. */
    NDArray logits(Pass pass, NDArray states) {
        NDArray changed = transform.apply(pass, states, activation, null);
        return output.apply(pass, pass.layerNorm(changed, norm, epsilon));
    }
}
