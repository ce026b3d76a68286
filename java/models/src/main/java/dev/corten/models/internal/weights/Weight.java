package dev.corten.models.internal.weights;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.nn.Activation;
import ai.djl.nn.Parameter;
import ai.djl.nn.core.Embedding;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.internal.Freezing;
import dev.corten.internal.ModelOps;
import dev.corten.models.Precision;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * A vector or an (out, in) matrix, held in the parameters of a {@link Packing}. Results belong to
 * the manager of the input.
 */
public final class Weight {

    /** What a model's precision means for a weight. */
    public enum Role {
        EXACT,
        /** Nothing multiplies it, so rounding it further would gain no speed. */
        TABLE,
        MATRIX,
        /** A decoder's matrix, which mostly meets a single row. */
        DECODING,
        /** The one that gives its queries, keys and values, which is small and sensitive. */
        ATTENDING,

        /** A decoder's table of words, or the matrix that scores them. Its errors weigh most. */
        VOCABULARY;

        /** The bits of its codes on the CPU, or 0 if it is not held in panels. */
        int codedBits(Precision precision) {
            int least =
                    switch (this) {
                        case DECODING -> 4;
                        case ATTENDING, VOCABULARY -> 5;
                        default -> 0;
                    };
            return precision == Precision.Q4
                    ? least
                    : precision == Precision.Q8 && least > 0 ? 8 : 0;
        }

        Precision at(Precision precision) {
            return this == EXACT || precision == Precision.FLOAT32
                    ? Precision.FLOAT32
                    : this == TABLE ? Precision.FLOAT16 : precision;
        }
    }

    /** Some rows of a weight, with their name in a checkpoint. */
    public record Source(String name, int rows) {}

    final String name;
    private final Parameter.Type type;
    private final Role role;
    private final List<Source> sources;
    private final Shape shape;
    private final List<Parameter> parts = new ArrayList<>();
    private Precision precision;

    /** The shape that each part stands for, if they are panels. */
    private List<Shape> runs;

    /** Takes over the arrays of a {@link Packing}. */
    Weight(
            String name,
            Parameter.Type type,
            Role role,
            List<Source> sources,
            Shape shape,
            NDList packed) {
        this.name = name;
        this.type = type;
        this.role = role;
        this.sources = sources;
        this.shape = shape;
        hold(packed);
    }

    boolean hasMoreThan(NDList stored) {
        return Packing.continues(stored, shape);
    }

    /** A product with such a weight gives each row the same result, whatever the other rows. */
    public boolean isCodedOrVector() {
        return !runs.isEmpty() || shape.dimension() == 1;
    }

    /** Takes over float32 values. */
    private NDList pack(NDArray values, Precision wanted) {
        if (role.codedBits(wanted) == 0
                || shape.tail() % ModelOps.GROUP != 0
                || values.getDevice().isGpu()) {
            return Packing.pack(values, wanted);
        }
        try (values) {
            return new NDList(ModelOps.encode(values, role.codedBits(wanted)));
        }
    }

    List<Parameter> parameters() {
        return parts;
    }

    public Precision precision() {
        return precision;
    }

    /** Takes over packed arrays. Its parameters stay the same objects, for a trainer's sake. */
    void hold(NDList packed) {
        boolean wasFloating = parts.size() == 1 && runs.isEmpty();
        boolean isFloating = packed.head().getDataType().isFloating();
        List<String> names =
                IntStream.range(0, packed.size())
                        .mapToObj(at -> name + Packing.suffix(packed.head(), at))
                        .toList();
        runs = Packing.isCoded(packed.head()) ? Packing.runs(packed, shape) : List.of();
        precision = Packing.precisionOf(packed, shape);
        Freezing.freeze(packed.head());
        // The names of the later parts depend on the form.
        while (parts.size() > 1
                && (parts.size() > packed.size() || !parts.get(1).getName().equals(names.get(1)))) {
            parts.remove(parts.size() - 1).close();
        }
        for (int at = 0; at < packed.size(); at++) {
            if (at == parts.size()) {
                Parameter part =
                        Parameter.builder()
                                .setName(names.get(at))
                                .setType(isFloating ? type : Parameter.Type.OTHER)
                                .optRequiresGrad(isFloating)
                                .build();
                if (at > 0) {
                    packed.get(at).attach(parts.get(0).getArray().getManager());
                }
                part.setArray(packed.get(at));
                parts.add(part);
                continue;
            }
            Parameter part = parts.get(at);
            if (!isFloating) {
                part.freeze(true);
            }
            part.getArray().intern(packed.get(at));
            if (isFloating && !wasFloating) {
                part.freeze(false);
            }
        }
    }

    private NDArray unpacked() {
        return Packing.unpack(
                new NDList(parts.stream().map(part -> part.getArray().stopGradient()).toList()),
                precision,
                shape);
    }

    void cast(Precision wanted) {
        if (role.at(wanted) != precision) {
            hold(pack(unpacked(), role.at(wanted)));
        }
    }

    /**
     * Checks arrays from a {@code .params} file, and returns them ready to hold.
     *
     * @param wanted the model's precision, or null to keep that of the file
     */
    NDList fitted(NDList stored, Precision wanted) throws MalformedModelException {
        Precision found = Packing.precisionOf(stored, shape);
        if (found == null) {
            throw new MalformedModelException(
                    "the parameter "
                            + name
                            + " is "
                            + stored.head().getDataType()
                            + " "
                            + stored.head().getShape()
                            + ", but the model's settings imply "
                            + shape);
        }
        Precision target = wanted == null && role != Role.EXACT ? found : role.at(wanted);
        boolean fits = target == found && stored.head().getDataType() != DataType.FLOAT64;
        if (Packing.isCoded(stored.head()) && stored.head().getDevice().isGpu()) {
            return pack(
                    Packing.unpack(stored, found, shape),
                    wanted == null ? Precision.FLOAT16 : target);
        }
        return fits ? stored : pack(Packing.unpack(stored, found, shape), target);
    }

    /** Adds new float32 arrays under the names of a checkpoint. */
    public void export(Map<String, NDArray> named) {
        try (NDArray values = unpacked()) {
            long[] rows = sources.stream().mapToLong(Source::rows).toArray();
            NDList pieces = Ops.splitSizes(values, rows, 0);
            for (int at = 0; at < rows.length; at++) {
                named.put(sources.get(at).name, pieces.get(at));
            }
        }
    }

    /** For a weight in floating point. */
    public NDArray value(Pass pass) {
        return part(pass, 0);
    }

    private NDArray part(Pass pass, int at) {
        return at < parts.size() ? pass.value(parts.get(at)) : null;
    }

    /** The bias may be null. */
    public ModelOps.Linear linear(Pass pass, NDArray bias) {
        return new ModelOps.Linear(value(pass), part(pass, 1), part(pass, 2), bias, shape.head());
    }

    /** Returns rows in float32, which belong to the manager of the indices. */
    public NDArray rows(Pass pass, NDArray indices) {
        if (runs.size() == 1) {
            return ModelOps.codedRows(indices, value(pass), shape);
        }
        NDList picked = new NDList(parts.size());
        for (Parameter part : parts) {
            picked.addAll(Embedding.embedding(indices, pass.value(part), SparseFormat.DENSE));
        }
        return Packing.unpack(picked, precision, shape);
    }

    /** Leaves temporaries in the manager of {@code x}. */
    public static NDArray activate(NDArray x, FusedActivation activation) {
        return switch (activation) {
            case NONE -> x;
            case RELU -> Activation.relu(x);
            case GELU -> Activation.gelu(x);
            case GELU_TANH ->
                    Ops.sigmoid(
                                    x.square()
                                            .muli(0.044715)
                                            .addi(1)
                                            .muli(x)
                                            .muli(2 * Math.sqrt(2 / Math.PI)))
                            .muli(x);
            case SILU -> Activation.swish(x, 1);
            case SIGMOID -> Ops.sigmoid(x);
            case TANH -> x.tanh();
            case HARD_SWISH -> Ops.hardSwish(x);
        };
    }
}
