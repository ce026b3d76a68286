package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.nn.AbstractBlock;
import ai.djl.nn.Parameter;

import dev.corten.models.Precision;

/**
 * A block whose parameters come from a checkpoint. Their order is the order in {@code .params}
 * files.
 */
abstract class PretrainedBlock extends AbstractBlock {

    /** A layer norm's parameters. */
    record Affine(Parameter scale, Parameter shift) {}

    /** A linear layer in a checkpoint. */
    record Source(String name, int outputs) {}

    final Parameter add(String name, Parameter.Type type, NDArray values) {
        return add(Parameter.builder().setName(name).setType(type), values);
    }

    final Parameter addFrozen(String name, NDArray values) {
        return add(
                Parameter.builder()
                        .setName(name)
                        .setType(Parameter.Type.OTHER)
                        .optRequiresGrad(false),
                values);
    }

    private Parameter add(Parameter.Builder builder, NDArray values) {
        Parameter parameter = builder.build();
        parameter.setArray(values);
        return addParameter(parameter);
    }

    /**
     * Adds linear layers that read the same input as one layer, with their outputs side by side.
     */
    final Projection addLinear(
            String name,
            Checkpoint weights,
            Precision precision,
            int inputs,
            boolean hasBias,
            Source... sources)
            throws MalformedModelException {
        NDList matrices = new NDList();
        NDList biases = new NDList();
        for (Source source : sources) {
            matrices.add(weights.take(source.name + ".weight", source.outputs, inputs));
            if (hasBias) {
                biases.add(weights.take(source.name + ".bias", source.outputs));
            }
        }
        return new Projection(
                Weight.of(joined(matrices), precision, this, name + "Weight"),
                hasBias ? add(name + "Bias", Parameter.Type.BIAS, joined(biases)) : null);
    }

    private static NDArray joined(NDList parts) {
        if (parts.size() == 1) {
            return parts.head();
        }
        try (parts) {
            return NDArrays.concat(parts);
        }
    }

    final Affine addLayerNorm(String name, Checkpoint weights, int width, String source)
            throws MalformedModelException {
        return new Affine(
                add(name + "Gamma", Parameter.Type.GAMMA, weights.take(source + ".weight", width)),
                add(name + "Beta", Parameter.Type.BETA, weights.take(source + ".bias", width)));
    }
}
