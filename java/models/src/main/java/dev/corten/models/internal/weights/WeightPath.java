package dev.corten.models.internal.weights;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.nn.Parameter;

import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Weight.Role;
import dev.corten.models.internal.weights.Weight.Source;

import java.util.List;
import java.util.stream.Stream;

/**
 * A place in a checkpoint, from which a block takes its weights. Each method gets the name of the
 * parameter, and then the name that the checkpoint has under the prefix.
 *
 * @param role what the model's precision means for its matrices
 */
public record WeightPath(
        PretrainedBlock block, Checkpoint checkpoint, String prefix, Role role, boolean hasBias) {

    public WeightPath at(String part) {
        return new WeightPath(block, checkpoint, prefix + part, role, hasBias);
    }

    public WeightPath as(Role other) {
        return new WeightPath(block, checkpoint, prefix, other, hasBias);
    }

    public WeightPath withBias(boolean other) {
        return new WeightPath(block, checkpoint, prefix, role, other);
    }

    public Weight matrix(String name, String source, int rows, int columns)
            throws MalformedModelException {
        return add(name, Parameter.Type.WEIGHT, "", columns, new Source(source, rows));
    }

    public Weight vector(String name, String source, int size, Parameter.Type type)
            throws MalformedModelException {
        return add(name, type, "", 0, new Source(source, size));
    }

    public Projection linear(String name, String source, int inputs, int outputs)
            throws MalformedModelException {
        return joined(name, inputs, new Source(source, outputs));
    }

    /** Makes one layer of those that read the same input, with their outputs side by side. */
    public Projection joined(String name, int inputs, Source... layers)
            throws MalformedModelException {
        return new Projection(
                add(name + "Weight", Parameter.Type.WEIGHT, ".weight", inputs, layers),
                hasBias ? add(name + "Bias", Parameter.Type.BIAS, ".bias", 0, layers) : null);
    }

    public Weight scale(String name, String source, int width) throws MalformedModelException {
        return vector(name, source + ".weight", width, Parameter.Type.GAMMA);
    }

    public Affine layerNorm(String name, String source, int width) throws MalformedModelException {
        return new Affine(
                scale(name + "Gamma", source, width),
                vector(name + "Beta", source + ".bias", width, Parameter.Type.BETA));
    }

    /** A vector has no columns. */
    private Weight add(
            String name, Parameter.Type type, String suffix, int columns, Source... parts)
            throws MalformedModelException {
        List<Source> sources =
                Stream.of(parts)
                        .map(part -> new Source(prefix + part.name() + suffix, part.rows()))
                        .toList();
        NDList pieces = new NDList();
        for (Source source : sources) {
            pieces.add(
                    columns == 0
                            ? checkpoint.take(source.name(), source.rows())
                            : checkpoint.take(source.name(), source.rows(), columns));
        }
        Role own = columns == 0 ? Role.EXACT : role;
        return block.add(
                new Weight(name, type, own, sources, concatenated(pieces), block.precision()));
    }

    private static NDArray concatenated(NDList parts) {
        if (parts.size() == 1) {
            return parts.head();
        }
        try (parts) {
            return NDArrays.concat(parts);
        }
    }
}
