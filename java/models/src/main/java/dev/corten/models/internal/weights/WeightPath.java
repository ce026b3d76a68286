package dev.corten.models.internal.weights;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;

import dev.corten.models.Precision;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.Stored;
import dev.corten.models.internal.weights.Weight.Role;
import dev.corten.models.internal.weights.Weight.Source;

import java.util.ArrayList;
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

    /** It has a shift if this path has biases. */
    public Norm layerNorm(String name, String source, int width, double epsilon)
            throws MalformedModelException {
        return new Norm(
                scale(name + "Gamma", source, width),
                hasBias
                        ? vector(name + "Beta", source + ".bias", width, Parameter.Type.BETA)
                        : null,
                true,
                false,
                epsilon);
    }

    /** A vector has no columns. */
    private Weight add(
            String name, Parameter.Type type, String suffix, int columns, Source... parts)
            throws MalformedModelException {
        List<Source> sources =
                Stream.of(parts)
                        .map(part -> new Source(prefix + part.name() + suffix, part.rows()))
                        .toList();
        List<Stored> pieces = new ArrayList<>();
        for (Source source : sources) {
            pieces.add(
                    columns == 0
                            ? checkpoint.take(source.name(), source.rows())
                            : checkpoint.take(source.name(), source.rows(), columns));
        }
        long rows = sources.stream().mapToLong(Source::rows).sum();
        Role own = columns == 0 ? Role.EXACT : role;
        Shape shape = columns == 0 ? new Shape(rows) : new Shape(rows, columns);
        return block.add(
                new Weight(
                        name,
                        type,
                        own,
                        sources,
                        shape,
                        columns == 0 ? vector(pieces) : packed(pieces, own)));
    }

    private NDList vector(List<Stored> pieces) throws MalformedModelException {
        try (NDManager temporaries = checkpoint.owner().newSubManager()) {
            NDList parts = new NDList();
            for (Stored piece : pieces) {
                parts.add(piece.values(temporaries, 0, 1).flatten());
            }
            return new NDList(temporaries.ret(NDArrays.concat(parts)));
        }
    }

    private NDList packed(List<Stored> pieces, Role own) throws MalformedModelException {
        NDManager owner = checkpoint.owner();
        boolean canCode = Streaming.canCode(pieces, owner);
        if (checkpoint.keepsTypes() && block.precision() == null) {
            if (canCode && pieces.stream().allMatch(piece -> piece.type() == null)) {
                return Streaming.asStored(pieces, owner);
            }
            List<DataType> types =
                    pieces.stream()
                            .map(piece -> piece.type() == null ? DataType.FLOAT16 : piece.type())
                            .distinct()
                            .toList();
            return new NDList(
                    Streaming.floats(
                            pieces, types.size() == 1 ? types.get(0) : DataType.FLOAT32, owner));
        }
        Precision wanted =
                own.at(block.precision() == null ? Precision.FLOAT32 : block.precision());
        return switch (wanted) {
            case FLOAT32, FLOAT16, BFLOAT16 ->
                    new NDList(Streaming.floats(pieces, DataType.valueOf(wanted.name()), owner));
            default ->
                    canCode && own.codedBits(wanted) > 0
                            ? new NDList(Streaming.coded(pieces, own.codedBits(wanted), owner))
                            : Packing.pack(
                                    Streaming.floats(pieces, DataType.FLOAT32, owner), wanted);
        };
    }
}
