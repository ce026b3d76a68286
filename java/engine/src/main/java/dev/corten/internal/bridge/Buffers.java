package dev.corten.internal.bridge;

import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.bridge.Codes.DType;

import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.function.IntFunction;

/** Copies Java's buffers into native arrays. A buffer's position and limit are left alone. */
public final class Buffers {

    private Buffers() {}

    /** Returns the handle of a new array. Data beyond the shape's size is ignored. */
    public static long toNative(Buffer data, Shape shape, DataType type) {
        long[] sizes = shape.getShape();
        DType dtype = DataTypes.toNative(type);
        int count = data.remaining();
        int start = data.hasArray() ? data.arrayOffset() + data.position() : 0;
        if (data instanceof ByteBuffer bytes) {
            int size = DataTypes.numberSize(type);
            if (size > 1 && bytes.order() != ByteOrder.nativeOrder()) {
                return typedToNative(asNumbers(bytes, size), sizes, dtype);
            }
            if (bytes.isDirect() && count > 0) {
                return Native.fromDirect(bytes.slice(), sizes, dtype);
            }
            byte[] array = bytes.hasArray() ? bytes.array() : new byte[count];
            if (!bytes.hasArray()) {
                bytes.get(bytes.position(), array);
            }
            return Native.fromBytes(array, start, count, sizes, dtype);
        }
        checkHolds(DataType.fromBuffer(data), type);
        return typedToNative(data, sizes, dtype);
    }

    /** A view whose reads undo the byte order. */
    private static Buffer asNumbers(ByteBuffer bytes, int size) {
        return switch (size) {
            case Short.BYTES -> bytes.asShortBuffer();
            case Integer.BYTES -> bytes.asIntBuffer();
            default -> bytes.asLongBuffer();
        };
    }

    /** A ShortBuffer serves every 16-bit type, and other buffers their own kind and width. */
    private static void checkHolds(DataType given, DataType wanted) {
        int size = given.getNumOfBytes();
        if (size != DataTypes.numberSize(wanted)
                || size != Short.BYTES && given.isFloating() != wanted.isFloating()) {
            throw new IllegalArgumentException(
                    "cannot fill a "
                            + wanted
                            + " array from "
                            + given
                            + " data: use toType to convert");
        }
    }

    private static long typedToNative(Buffer data, long[] sizes, DType dtype) {
        int count = data.remaining();
        boolean shared = data.hasArray();
        int start = shared ? data.arrayOffset() + data.position() : 0;
        if (data instanceof FloatBuffer floats) {
            FloatBuffer heap =
                    shared ? floats : FloatBuffer.allocate(count).put(floats.duplicate());
            return Native.fromFloats(heap.array(), start, count, sizes, dtype);
        } else if (data instanceof LongBuffer longs) {
            LongBuffer heap = shared ? longs : LongBuffer.allocate(count).put(longs.duplicate());
            return Native.fromLongs(heap.array(), start, count, sizes, dtype);
        } else if (data instanceof IntBuffer ints) {
            IntBuffer heap = shared ? ints : IntBuffer.allocate(count).put(ints.duplicate());
            return Native.fromInts(heap.array(), start, count, sizes, dtype);
        } else if (data instanceof DoubleBuffer doubles) {
            DoubleBuffer heap =
                    shared ? doubles : DoubleBuffer.allocate(count).put(doubles.duplicate());
            return Native.fromDoubles(heap.array(), start, count, sizes, dtype);
        }
        ShortBuffer shorts = (ShortBuffer) data;
        ShortBuffer heap = shared ? shorts : ShortBuffer.allocate(count).put(shorts.duplicate());
        return Native.fromShorts(heap.array(), start, count, sizes, dtype);
    }

    /** Joins the rows of a two-dimensional Java array into one array of the same element type. */
    public static <T> T joinRows(T[] rows, IntFunction<T> newArray) {
        int width = (int) shapeOfRows(rows).get(1);
        T joined = newArray.apply(Math.multiplyExact(rows.length, width));
        for (int row = 0; row < rows.length; row++) {
            if (Array.getLength(rows[row]) != width) {
                throw new IllegalArgumentException(
                        "create: row "
                                + row
                                + " has "
                                + Array.getLength(rows[row])
                                + " values, but row 0 has "
                                + width);
            }
            System.arraycopy(rows[row], 0, joined, row * width, width);
        }
        return joined;
    }

    public static Shape shapeOfRows(Object[] rows) {
        return new Shape(rows.length, rows.length == 0 ? 0 : Array.getLength(rows[0]));
    }
}
