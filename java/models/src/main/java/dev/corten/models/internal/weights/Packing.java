package dev.corten.models.internal.weights;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Ops;
import dev.corten.models.Precision;

import java.util.List;

/**
 * The arrays in which a precision stores a weight: floats alone, bytes with the scales of their
 * rows, or codes with the scales and offsets of their groups.
 */
final class Packing {

    /** What each array adds to the name of its weight. */
    static final List<String> SUFFIXES = List.of("", "Scales", "Offsets");

    private Packing() {}

    static int bits(Precision precision) {
        return precision == Precision.Q4 ? 4 : 8;
    }

    static int group(Precision precision) {
        return precision == Precision.Q4 ? 32 : 64;
    }

    /** How many arrays there are, when the first has this type. */
    static int count(DataType first) {
        return first.isFloating() ? 1 : first == DataType.INT8 ? 2 : 3;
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
    static NDArray unpack(NDList parts, Precision precision) {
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
