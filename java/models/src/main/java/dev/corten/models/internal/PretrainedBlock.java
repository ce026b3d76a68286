package dev.corten.models.internal;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.nn.AbstractBlock;
import ai.djl.nn.Parameter;
import ai.djl.training.ParameterStore;

import dev.corten.FusedActivation;
import dev.corten.Ops;

/**
 * A block whose parameters come from a checkpoint. Their order is the order in {@code .params}
 * files.
 */
abstract class PretrainedBlock extends AbstractBlock {

    /** A weight and a bias, or a layer norm's scale and shift. */
    record Affine(Parameter weight, Parameter bias) {}

    /** Applies parameters during one forward pass. */
    record Pass(ParameterStore store, Device device, boolean training) {

        NDArray value(Parameter parameter) {
            return store.getValue(parameter, device, training);
        }

        NDArray linear(NDArray x, Affine layer, FusedActivation activation, NDArray residual) {
            return Ops.linear(x, value(layer.weight), value(layer.bias), activation, residual);
        }

        NDArray layerNorm(NDArray x, Affine layer, double epsilon) {
            return Ops.layerNorm(x, value(layer.weight), value(layer.bias), epsilon);
        }
    }

    final Parameter add(String name, Parameter.Type type, NDArray values) {
        Parameter parameter = Parameter.builder().setName(name).setType(type).build();
        parameter.setArray(values);
        return addParameter(parameter);
    }

    /**
     * Adds linear layers that read the same input as one layer, with their outputs side by side.
     */
    final Affine addLinear(
            String name, Checkpoint weights, int outputs, int inputs, String... sources)
            throws MalformedModelException {
        return new Affine(
                add(
                        name + "Weight",
                        Parameter.Type.WEIGHT,
                        joined(weights, sources, ".weight", outputs, inputs)),
                add(
                        name + "Bias",
                        Parameter.Type.BIAS,
                        joined(weights, sources, ".bias", outputs)));
    }

    private static NDArray joined(
            Checkpoint weights, String[] sources, String suffix, long... shape)
            throws MalformedModelException {
        if (sources.length == 1) {
            return weights.take(sources[0] + suffix, shape);
        }
        try (NDList parts = new NDList()) {
            for (String source : sources) {
                parts.add(weights.take(source + suffix, shape));
            }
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
