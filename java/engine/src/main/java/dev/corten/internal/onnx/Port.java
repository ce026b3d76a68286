package dev.corten.internal.onnx;

import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Native;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * What a graph declares about an input or an output.
 *
 * @param type STRING also where none is declared
 * @param shape -1 for a size that is free, and (-1) where even the rank is
 */
record Port(String name, boolean isSequence, boolean isOptional, DataType type, Shape shape) {

    static List<Port> of(long model, boolean areOutputs) {
        long[] types = Native.onnxTypes(model, areOutputs);
        List<Port> ports = new ArrayList<>();
        int at = 0;
        for (String name : Native.onnxNames(model, areOutputs)) {
            int rank = (int) types[at + 3];
            int end = at + 4 + Math.max(0, rank);
            ports.add(
                    new Port(
                            name,
                            types[at] != 0,
                            types[at + 1] != 0,
                            types[at + 2] < 0 ? DataType.STRING : DataTypes.of((int) types[at + 2]),
                            rank < 0
                                    ? new Shape(-1)
                                    : new Shape(Arrays.copyOfRange(types, at + 4, end))));
            at = end;
        }
        return List.copyOf(ports);
    }
}
