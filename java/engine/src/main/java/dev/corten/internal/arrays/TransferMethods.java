package dev.corten.internal.arrays;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.SparseFormat;

import dev.corten.internal.bridge.Buffers;
import dev.corten.internal.bridge.Codes.FormatKind;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.OwnedArray;
import dev.corten.internal.lifetimes.Placement;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.Charset;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * The methods of {@link NDArray} that copy its contents: to and from Java, and to another type or
 * device. As in DJL, a typed getter refuses an array of another type.
 */
interface TransferMethods extends NDArray {

    @Override
    default NDArray toType(DataType type, boolean copy) {
        return type == getDataType() && !copy
                ? this
                : named(Calls.array(this, x -> Native.toType(x, DataTypes.toNative(type))));
    }

    @Override
    default NDArray toDevice(Device device, boolean copy) {
        int code = Devices.checkedCode(device);
        if (!copy && (Devices.isOnlyCpu() || Calls.value(h -> Native.isOn(h[0], code), this))) {
            return this;
        }
        NDManager owner = Placement.managerOn(getManager(), Devices.of(code));
        return named(Calls.array(owner, h -> Native.toDevice(h[0], code), this));
    }

    @Override
    default NDArray duplicate() {
        return named(Calls.array(this, Native::duplicate));
    }

    private NDArray named(NDArray result) {
        ((OwnedArray) result).inheritName(getName());
        return result;
    }

    @Override
    default NDArray like() {
        return zerosLike();
    }

    @Override
    default void copyTo(NDArray target) {
        if (target instanceof CortenNDArray) {
            Calls.update(h -> Native.assign(h[0], h[1]), target, this);
        } else {
            target.set(toByteBuffer());
        }
    }

    @Override
    default void set(Buffer data) {
        long values = Buffers.toNative(data, getShape(), getDataType());
        try {
            Calls.update(h -> Native.assign(h[0], values), this);
        } finally {
            Native.close(values);
        }
    }

    /** The bytes are in native order, as {@link #toByteArray} gives them. */
    @Override
    default void set(byte[] data) {
        set(ByteBuffer.wrap(data).order(ByteOrder.nativeOrder()));
    }

    /** Always a copy on the heap: a view of native memory could be read after the array closes. */
    @Override
    default ByteBuffer toByteBuffer(boolean tryDirect) {
        return ByteBuffer.wrap(toByteArray()).order(ByteOrder.nativeOrder());
    }

    @Override
    default byte[] toByteArray() {
        return Calls.value(h -> Native.toBytes(h[0]), this);
    }

    @Override
    default float[] toFloatArray() {
        require("float", DataType.FLOAT32, DataType.FLOAT16, DataType.BFLOAT16);
        return Calls.value(h -> Native.toFloats(h[0]), this);
    }

    @Override
    default double[] toDoubleArray() {
        require("double", DataType.FLOAT64);
        return Calls.value(h -> Native.toDoubles(h[0]), this);
    }

    @Override
    default int[] toIntArray() {
        require("int", DataType.INT32, DataType.UINT32);
        return Calls.value(h -> Native.toInts(h[0]), this);
    }

    @Override
    default long[] toLongArray() {
        require("long", DataType.INT64, DataType.UINT64);
        return Calls.value(h -> Native.toLongs(h[0]), this);
    }

    @Override
    default Number[] toArray() {
        if (getDataType() != DataType.BFLOAT16) {
            return NDArray.super.toArray();
        }
        float[] values = toFloatArray();
        return IntStream.range(0, values.length).mapToObj(i -> values[i]).toArray(Number[]::new);
    }

    @Override
    default String[] toStringArray(Charset charset) {
        throw mismatch("String");
    }

    @Override
    default float getFloat(long... indices) {
        require("float", DataType.FLOAT32, DataType.FLOAT16, DataType.BFLOAT16);
        return (float) Double.longBitsToDouble(item(indices));
    }

    @Override
    default double getDouble(long... indices) {
        require("double", DataType.FLOAT64);
        return Double.longBitsToDouble(item(indices));
    }

    @Override
    default int getInt(long... indices) {
        require("int", DataType.INT32, DataType.UINT32);
        return (int) item(indices);
    }

    @Override
    default long getLong(long... indices) {
        require("long", DataType.INT64, DataType.UINT64);
        return item(indices);
    }

    @Override
    default byte getByte(long... indices) {
        require("byte", DataType.INT8, DataType.UINT8, DataType.BOOLEAN);
        return (byte) item(indices);
    }

    @Override
    default boolean getBoolean(long... indices) {
        require("boolean", DataType.BOOLEAN);
        return item(indices) != 0;
    }

    /** An integer's value, or the bits of a float as a double. */
    private long item(long[] indices) {
        return Calls.value(h -> Native.item(h[0], indices), this);
    }

    private void require(String javaType, DataType... allowed) {
        if (!Arrays.asList(allowed).contains(getDataType())) {
            throw mismatch(javaType);
        }
    }

    private IllegalStateException mismatch(String javaType) {
        return new IllegalStateException(
                "cannot read a "
                        + getDataType()
                        + " array as "
                        + javaType
                        + ": use toType to convert");
    }

    @Override
    default NDArray toDense() {
        return toSparse(SparseFormat.DENSE);
    }

    @Override
    default NDArray toSparse(SparseFormat format) {
        return named(Calls.array(this, x -> Native.toFormat(x, FormatKind.valueOf(format.name()))));
    }
}
