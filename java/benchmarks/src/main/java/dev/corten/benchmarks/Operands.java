package dev.corten.benchmarks;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;

/** The same values as serve.py makes from the same text. */
final class Operands {

    private Operands() {}

    static NDList create(NDManager manager, List<String> texts) {
        NDList operands = new NDList();
        for (String text : texts) {
            String[] parts = text.split(":");
            long[] sizes = Arrays.stream(parts[1].split("x")).mapToLong(Long::parseLong).toArray();
            boolean isTransposed = parts.length > 2;
            Shape shape = isTransposed ? new Shape(sizes[1], sizes[0]) : new Shape(sizes);
            NDArray stored = fill(manager, parts[0], shape, operands.size());
            operands.add(isTransposed ? stored.transpose() : stored);
        }
        return operands;
    }

    private static NDArray fill(NDManager manager, String kind, Shape shape, long seed) {
        DataType type =
                switch (kind) {
                    case "f32" -> DataType.FLOAT32;
                    case "f64" -> DataType.FLOAT64;
                    case "i32" -> DataType.INT32;
                    default -> DataType.INT64;
                };
        ByteBuffer values =
                manager.allocateDirect(Math.toIntExact(shape.size() * type.getNumOfBytes()));
        for (long at = 0; values.hasRemaining(); at++) {
            long mixed = (at + (seed << 40)) * 0x9E3779B97F4A7C15L;
            int bits = (int) ((mixed ^ mixed >>> 32) * 0xBF58476D1CE4E5B9L >>> 40);
            switch (kind) {
                case "f32" -> values.putFloat(bits * 0x1p-23f - 1);
                case "f64" -> values.putDouble(bits * 0x1p-23 - 1);
                case "i32" -> values.putInt((bits >> 8) - (1 << 15));
                case "ids" -> values.putLong(1000 + bits % 29000);
                case "labels" -> values.putLong(bits % 10);
                case "ones" -> values.putLong(1);
                case "ragged" ->
                        values.putLong(
                                at < shape.tail()
                                                || at % shape.tail()
                                                        < 8 + at / shape.tail() * 37 % 83
                                        ? 1
                                        : 0);
                default -> throw new IllegalArgumentException("no operand is of kind " + kind);
            }
        }
        return manager.create(values.flip(), shape, type);
    }
}
