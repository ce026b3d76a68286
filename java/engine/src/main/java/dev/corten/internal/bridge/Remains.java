package dev.corten.internal.bridge;

import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

/**
 * What {@link Native#close} tells of an array at no extra cost: a byte of dtype, a byte of rank
 * plus one, and the sizes in equal shares of the other bits. The rank byte is 0 if they did not
 * fit.
 */
public record Remains(long bits) {

    /** Null if unknown. */
    public DataType type() {
        return bits == Codes.NO_REMAINS ? null : DataTypes.of((int) (bits & 0xff));
    }

    /** Null if unknown. */
    public Shape shape() {
        int rank = (int) (bits >>> Byte.SIZE & 0xff) - 1;
        if (bits == Codes.NO_REMAINS || rank < 0) {
            return null;
        }
        int width = Codes.REMAINS_SIZE_BITS / Math.max(rank, 1);
        long[] sizes = new long[rank];
        long packed = bits >>> Long.SIZE - Codes.REMAINS_SIZE_BITS;
        for (int axis = rank - 1; axis >= 0; axis--) {
            sizes[axis] = packed & (1L << width) - 1;
            packed >>>= width;
        }
        return new Shape(sizes);
    }
}
