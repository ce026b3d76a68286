package dev.corten.models.internal.weights;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Ops;
import dev.corten.internal.ModelOps;
import dev.corten.models.Precision;

import java.util.ArrayList;
import java.util.List;

/**
 * The arrays in which a precision stores a weight: floats alone, bytes with the scales of their
 * rows, codes with the scales and offsets of their groups, or the panels of one or more runs of
 * rows.
 */
final class Packing {

    private Packing() {}

    static int bits(Precision precision) {
        return precision == Precision.Q4 ? 4 : 8;
    }

    static int group(Precision precision) {
        return precision == Precision.Q4 ? 32 : 64;
    }

    static boolean isCoded(NDArray first) {
        return first.getDataType() == DataType.UINT8;
    }

    /** What an array adds to the name of its weight. */
    static String suffix(NDArray first, int at) {
        return at == 0 ? "" : isCoded(first) ? "Run" + at : at == 1 ? "Scales" : "Offsets";
    }

    /** Whether a weight of this shape has further arrays after these. */
    static boolean continues(NDList parts, Shape shape) {
        DataType type = parts.head().getDataType();
        if (isCoded(parts.head())) {
            return parts.size() < 3
                    && !runs(parts, shape).isEmpty()
                    && rowsOf(runs(parts, shape)) < shape.head();
        }
        return parts.size() < (type.isFloating() ? 1 : type == DataType.INT8 ? 2 : 3);
    }

    /** The shape that each array of panels stands for. Empty if one stands for none. */
    static List<Shape> runs(NDList parts, Shape shape) {
        List<Shape> runs = new ArrayList<>();
        for (NDArray part : parts) {
            long most = part.getShape().isScalar() ? 0 : part.size(0) * ModelOps.PANEL_ROWS;
            Shape own = new Shape(Math.min(most, shape.head() - rowsOf(runs)), shape.tail());
            if (own.head() == 0 || ModelOps.codedBits(part, own) == 0) {
                return List.of();
            }
            runs.add(own);
        }
        return runs;
    }

    private static long rowsOf(List<Shape> runs) {
        return runs.stream().mapToLong(Shape::head).sum();
    }

    /** Takes over float32 values. */
    static NDList pack(NDArray values, Precision precision) {
        if (precision == Precision.FLOAT32) {
            return new NDList(values);
        }
        try (values) {
            if (precision == Precision.INT8) {
                return Ops.quantizeRows(values);
            }
            if ((precision == Precision.Q8 || precision == Precision.Q4)
                    && values.size(1) % group(precision) == 0) {
                NDList parts = Ops.quantize(values, group(precision), bits(precision));
                parts.subList(1, 3)
                        .forEach(part -> part.intern(part.toType(DataType.FLOAT16, true)));
                return parts;
            }
            DataType type = precision == Precision.BFLOAT16 ? DataType.BFLOAT16 : DataType.FLOAT16;
            return new NDList(values.toType(type, true));
        }
    }

    /** Takes over the arrays, and returns their values in float32. */
    static NDArray unpack(NDList parts, Precision precision, Shape shape) {
        if (isCoded(parts.head())) {
            try (parts;
                    NDManager temporaries = parts.head().getManager().newSubManager()) {
                NDList values = new NDList();
                for (Shape run : runs(parts, shape)) {
                    NDArray all = temporaries.arange(0, (int) run.head(), 1, DataType.INT64);
                    values.add(ModelOps.codedRows(all, parts.get(values.size()), run));
                }
                return temporaries.ret(NDArrays.concat(values));
            }
        }
        if (parts.head().getDataType() == DataType.FLOAT32) {
            return parts.head();
        }
        try (parts) {
            if (parts.size() == 1) {
                return parts.head().toType(DataType.FLOAT32, true);
            }
            try (NDArray scales =
                    precision == Precision.INT8
                            ? parts.get(1).expandDims(-1)
                            : parts.get(1).toType(DataType.FLOAT32, true)) {
                return precision == Precision.INT8
                        ? parts.head().mul(scales)
                        : Ops.dequantize(
                                parts.head(),
                                scales,
                                parts.get(2),
                                group(precision),
                                bits(precision));
            }
        }
    }

    /** Returns null if the arrays hold no weight of this shape. */
    static Precision precisionOf(NDList parts, Shape shape) {
        List<Shape> found = List.of(parts.getShapes());
        DataType type = parts.head().getDataType();
        if (type.isFloating()) {
            Precision precision =
                    type == DataType.FLOAT64 ? Precision.FLOAT32 : Precision.of(type.name());
            return found.equals(List.of(shape)) ? precision : null;
        }
        if (isCoded(parts.head())) {
            List<Shape> runs = shape.dimension() == 2 ? runs(parts, shape) : List.of();
            return rowsOf(runs) != shape.head()
                    ? null
                    : ModelOps.codedBits(parts.head(), runs.get(0)) == 8
                            ? Precision.Q8
                            : Precision.Q4;
        }
        if (type == DataType.INT8) {
            return found.equals(List.of(shape, new Shape(shape.head()))) ? Precision.INT8 : null;
        }
        for (Precision precision : List.of(Precision.Q8, Precision.Q4)) {
            Shape codes = new Shape(shape.head(), shape.tail() * bits(precision) / Integer.SIZE);
            Shape groups = new Shape(shape.head(), shape.tail() / group(precision));
            if (type == DataType.UINT32 && found.equals(List.of(codes, groups, groups))) {
                return precision;
            }
        }
        return null;
    }
}
