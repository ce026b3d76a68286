package dev.corten.internal;

import ai.djl.util.Utils;

import java.nio.ByteBuffer;

/**
 * The natives, in the families of {@code native/bindings/src/java/exports}.
 *
 * <p>An array is a handle, and 0 is a null array. Every handle returned must be closed. A number is
 * a flag and its bits (see {@link Numbers}), a dtype a code from {@link DataTypes}, and a device a
 * GPU's ordinal or -1 for the CPU.
 */
public final class Native {

    static {
        NativeLibrary.load();
        String threads = Utils.getEnvOrSystemProperty("CORTEN_THREADS");
        if (threads != null) {
            setThreads(Integer.parseInt(threads));
        }
        String instructionSet = Utils.getEnvOrSystemProperty("CORTEN_ISA");
        if (instructionSet != null) {
            setInstructionSet(instructionSet);
        }
    }

    private Native() {}

    // Arrays

    public static native boolean close(long array);

    public static native void intern(long array, long other);

    public static native long[] shape(long x);

    public static native int dtype(long x);

    public static native long duplicate(long x);

    public static native long toType(long x, int dtype);

    public static native long toDevice(long x, int device);

    public static native long full(long[] shape, boolean isDouble, long bits, int dtype);

    public static native long arange(
            boolean areDoubles, long start, long stop, long step, int dtype);

    // Elementwise

    public static native long add(long a, long b);

    public static native long sub(long a, long b);

    public static native long mul(long a, long b);

    public static native long div(long a, long b);

    public static native long unary(int op, long x);

    public static native long binary(int op, long a, long b);

    public static native long binaryWithNumber(
            int op, long x, boolean isDouble, long bits, boolean reversed);

    public static native void unaryInPlace(int op, long target);

    public static native void binaryInPlace(
            int op, long target, long other, boolean isDouble, long bits, boolean reversed);

    public static native long select(long condition, long a, long b);

    public static native long clip(
            long x, boolean lowIsDouble, long low, boolean highIsDouble, long high);

    // Files

    public static native Object[] load(String path);

    // Indexing

    public static native long get(long x, long[] index);

    public static native void set(
            long target, long[] index, long values, boolean isDouble, long bits, int fold);

    public static native long item(long x, long[] indices);

    public static native void assign(long target, long values);

    public static native long take(long x, long indices, boolean hasAxis, long axis);

    public static native long nonzero(long x);

    // Layers

    public static native long matmul(long a, long b);

    public static native long softmax(long x, int[] axes, boolean log);

    public static native long linear(long x, long weight, long bias, int activation, long residual);

    public static native long layerNorm(
            long x, long[] trailing, long scale, long shift, double epsilon);

    public static native long attention(
            long queries,
            long keys,
            long values,
            long mask,
            double scale,
            boolean causal,
            int[] lengths);

    // Reduction

    public static native long reduce(int op, long x, int[] axes, boolean keep);

    public static native long mean(long x, int[] axes, boolean keep);

    public static native long all(long x, int[] axes, boolean keep);

    public static native long any(long x, int[] axes, boolean keep);

    public static native long normalize(long x, double p, long axis, double epsilon);

    public static native long[] topk(long x, long k, long axis, boolean largest);

    public static native boolean contentEquals(long a, long b);

    // Runtime

    public static native String version();

    public static native String[] nativeSignatures();

    public static native int threads();

    public static native void setThreads(int count);

    public static native String instructionSet();

    public static native String[] instructionSets();

    public static native void setInstructionSet(String name);

    public static native long liveArrays();

    public static native long liveBytes();

    public static native void checkDevice(int device);

    public static native int opCode(String name);

    // Shapes

    public static native long reshape(long x, long[] shape);

    public static native long flatten(long x, long first, long last);

    public static native long expandDims(long x, int[] axes);

    public static native long squeeze(long x, int[] axes);

    public static native long transpose(long x, int[] order);

    public static native long swapAxes(long x, long first, long second);

    public static native long broadcast(long x, long[] shape);

    public static native long flip(long x, int[] axes);

    public static native long concat(long[] pieces, long axis);

    public static native long stack(long[] pieces, long axis);

    public static native long[] split(long x, long count, long axis);

    public static native long[] splitAt(long x, long[] positions, long axis);

    // Transfer

    public static native long fromBytes(byte[] data, int start, int len, long[] shape, int dtype);

    public static native long fromShorts(short[] data, int start, int len, long[] shape, int dtype);

    public static native long fromInts(int[] data, int start, int len, long[] shape, int dtype);

    public static native long fromLongs(long[] data, int start, int len, long[] shape, int dtype);

    public static native long fromFloats(float[] data, int start, int len, long[] shape, int dtype);

    public static native long fromDoubles(
            double[] data, int start, int len, long[] shape, int dtype);

    public static native long fromDirect(ByteBuffer data, long[] shape, int dtype);

    public static native byte[] toBytes(long x);

    public static native int[] toInts(long x);

    public static native long[] toLongs(long x);

    public static native float[] toFloats(long x);

    public static native double[] toDoubles(long x);
}
