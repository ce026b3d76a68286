package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.arrays.Apply;
import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Codes.BinaryOp;
import dev.corten.internal.bridge.Codes.ReduceOp;
import dev.corten.internal.bridge.Codes.UnaryOp;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Numbers;

import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * Operations that DJL's {@link NDArray} lacks, or has with another meaning. Meanings follow NumPy
 * and MLX, and axes count from the end when negative. A result belongs to the manager of the first
 * array passed.
 */
public final class Ops {

    private Ops() {}

    // Creation

    /**
     * Returns the values from {@code start} up to but not including {@code stop}. Whole numbers are
     * exact at any size.
     */
    public static NDArray arange(
            NDManager manager, Number start, Number stop, Number step, DataType type) {
        boolean doubles =
                Numbers.isDouble(start) || Numbers.isDouble(stop) || Numbers.isDouble(step);
        long[] bits = new long[3];
        Number[] given = {start, stop, step};
        Arrays.setAll(
                bits,
                at -> doubles ? Numbers.bits(given[at].doubleValue()) : given[at].longValue());
        return Calls.created(
                manager,
                h -> Native.arange(doubles, bits[0], bits[1], bits[2], DataTypes.toNative(type)));
    }

    /** Returns evenly spaced values, which end at {@code stop} or one step before it. */
    public static NDArray linspace(
            NDManager manager,
            double start,
            double stop,
            long count,
            boolean endpoint,
            DataType type) {
        return Calls.created(
                manager,
                h -> Native.linspace(start, stop, count, endpoint, DataTypes.toNative(type)));
    }

    /** Returns one value everywhere. Unlike DJL's, the value does not pass through a float. */
    public static NDArray full(NDManager manager, Shape shape, Number value, DataType type) {
        return Calls.created(
                manager,
                h ->
                        Native.full(
                                shape.getShape(),
                                Numbers.isDouble(value),
                                Numbers.bits(value),
                                DataTypes.toNative(type)));
    }

    public static NDArray identity(NDManager manager, long size, DataType type) {
        return Calls.created(manager, h -> Native.eye(size, size, 0, DataTypes.toNative(type)));
    }

    /**
     * Returns ones at and below a diagonal. A positive offset names one above the main diagonal.
     */
    public static NDArray tri(
            NDManager manager, long rows, long columns, long offset, DataType type) {
        return Calls.created(
                manager, h -> Native.tri(rows, columns, offset, DataTypes.toNative(type)));
    }

    /** Zeroes what lies above a diagonal of the last two axes. */
    public static NDArray tril(NDArray x, long offset) {
        return Calls.array(x, a -> Native.triangle(a, offset, false));
    }

    /** Zeroes what lies below a diagonal of the last two axes. */
    public static NDArray triu(NDArray x, long offset) {
        return Calls.array(x, a -> Native.triangle(a, offset, true));
    }

    /**
     * Returns coordinate grids. Without {@code matrixIndexing} (NumPy's "ij") the first two axes
     * are swapped; {@code sparse} grids are not broadcast.
     */
    public static NDList meshgrid(NDList arrays, boolean matrixIndexing, boolean sparse) {
        return Calls.list(
                h -> Native.meshgrid(h, matrixIndexing, sparse), arrays.toArray(NDArray[]::new));
    }

    /** Returns a matrix with a vector on a diagonal, or that diagonal of a matrix. */
    public static NDArray diag(NDArray x, long offset) {
        return Calls.array(x, a -> Native.diag(a, offset));
    }

    // Views

    /** Inserts axes of size 1 at these positions of the result. */
    public static NDArray expandDims(NDArray x, int... axes) {
        return Calls.moved(x, a -> Native.expandDims(a, axes));
    }

    public static NDArray moveAxis(NDArray x, int source, int destination) {
        return Calls.moved(x, a -> Native.moveAxis(a, source, destination));
    }

    public static NDArray broadcastTo(NDArray x, Shape shape) {
        return Calls.moved(x, a -> Native.broadcast(a, shape.getShape()));
    }

    public static NDList broadcastArrays(NDArray... arrays) {
        return Calls.list(Native::broadcastArrays, arrays);
    }

    /**
     * Returns any layout over the row-major elements of {@code x}. Strides count elements, and a
     * view that leaves the array is refused.
     */
    public static NDArray asStrided(NDArray x, Shape shape, long[] strides, long offset) {
        return Calls.moved(x, a -> Native.asStrided(a, shape.getShape(), strides, offset));
    }

    /**
     * Reads the same bytes as another type. The last axis grows or shrinks where the sizes differ.
     */
    public static NDArray view(NDArray x, DataType type) {
        return Calls.array(x, a -> Native.bitcast(a, DataTypes.toNative(type)));
    }

    public static NDArray atLeast1d(NDArray x) {
        return Calls.moved(x, a -> Native.atLeast(a, 1));
    }

    public static NDArray atLeast2d(NDArray x) {
        return Calls.moved(x, a -> Native.atLeast(a, 2));
    }

    public static NDArray atLeast3d(NDArray x) {
        return Calls.moved(x, a -> Native.atLeast(a, 3));
    }

    // Pieces

    /**
     * Takes Python's {@code start:stop:step} of each axis. Bounds are clamped, so {@link
     * Long#MIN_VALUE} stops a negative step past the first element. Null steps are all 1.
     */
    public static NDArray slice(NDArray x, long[] starts, long[] stops, long[] steps) {
        return Calls.moved(x, a -> Native.slice(a, starts, stops, steps));
    }

    /** Returns a copy with the values broadcast into a {@link #slice}. */
    public static NDArray sliceUpdate(
            NDArray x, NDArray values, long[] starts, long[] stops, long[] steps) {
        return Calls.array(x, values, (a, b) -> Native.sliceUpdate(a, b, starts, stops, steps));
    }

    /** Returns zeros of a shape with {@code x} in a {@link #slice} of them. */
    public static NDArray embedSlice(
            NDArray x, Shape shape, long[] starts, long[] stops, long[] steps) {
        return Calls.array(x, a -> Native.embedSlice(a, shape.getShape(), starts, stops, steps));
    }

    /** Sets every element in place, and returns {@code x}. */
    public static NDArray fill(NDArray x, Number value) {
        x.set(new NDIndex(), value);
        return x;
    }

    /** Cuts before each position. Unlike DJL's, a leading 0 gives an empty first piece. */
    public static NDList split(NDArray x, long[] positions, int axis) {
        return Calls.list(h -> Native.splitAt(h[0], positions, axis), x);
    }

    public static NDList splitSizes(NDArray x, long[] lengths, int axis) {
        return Calls.list(h -> Native.splitSizes(h[0], lengths, axis), x);
    }

    /** Repeats each element along an axis by its own count. */
    public static NDArray repeat(NDArray x, NDArray counts, int axis) {
        return Calls.array(x, counts, (a, b) -> Native.repeatEach(a, b, axis));
    }

    /**
     * Pads with a constant. There is a {before, after} pair for each axis, or one for all. A
     * negative width cuts.
     */
    public static NDArray pad(NDArray x, long[][] widths, Number value) {
        return pad(x, widths, PadMode.CONSTANT, value);
    }

    public static NDArray pad(NDArray x, long[][] widths, PadMode mode) {
        return pad(x, widths, mode, 0);
    }

    private static NDArray pad(NDArray x, long[][] widths, PadMode mode, Number value) {
        if (Arrays.stream(widths).anyMatch(pair -> pair.length != 2)) {
            throw new IllegalArgumentException(
                    "pad: widths must be pairs, not " + Arrays.deepToString(widths));
        }
        int rank = x.getShape().dimension();
        if (widths.length != 1 && widths.length != rank) {
            throw new IllegalArgumentException(
                    "pad: " + widths.length + " pairs of widths do not fit " + x.getShape());
        }
        long[] flat =
                IntStream.range(0, rank)
                        .mapToObj(axis -> widths[axis % widths.length])
                        .flatMapToLong(Arrays::stream)
                        .toArray();
        return Calls.array(
                x,
                a ->
                        Native.pad(
                                a,
                                flat,
                                false,
                                mode.kind,
                                Numbers.isDouble(value),
                                Numbers.bits(value)));
    }

    /**
     * Shifts with wrap-around. One shift serves every axis. With null axes, the flattened array is
     * shifted.
     */
    public static NDArray roll(NDArray x, long[] shifts, int[] axes) {
        return Calls.moved(x, a -> Native.roll(a, shifts, axes));
    }

    // Comparison

    /** Returns whether the shapes and the values are the same, whatever the data types. */
    public static boolean arrayEqual(NDArray a, NDArray b, boolean equalNan) {
        return Calls.value(h -> Native.arrayEqual(h[0], h[1], equalNan), a, b);
    }

    /** Returns whether {@link #isClose} holds everywhere. Unlike DJL's, the arrays broadcast. */
    public static boolean allClose(
            NDArray a, NDArray b, double relative, double absolute, boolean equalNan) {
        return Calls.value(h -> Native.allClose(h[0], h[1], relative, absolute, equalNan), a, b);
    }

    /** Returns {@code |a - b| <= absolute + relative × |b|}. */
    public static NDArray isClose(
            NDArray a, NDArray b, double relative, double absolute, boolean equalNan) {
        return Calls.array(a, b, (x, y) -> Native.isClose(x, y, relative, absolute, equalNan));
    }

    public static NDArray isPosInf(NDArray x) {
        return Apply.binary(BinaryOp.EQ, x, Double.POSITIVE_INFINITY);
    }

    public static NDArray isNegInf(NDArray x) {
        return Apply.binary(BinaryOp.EQ, x, Double.NEGATIVE_INFINITY);
    }

    /**
     * Replaces NaN, and turns the infinities into the type's largest and smallest finite values.
     */
    public static NDArray nanToNum(NDArray x, double nan) {
        return Calls.array(x, a -> Native.nanToNum(a, nan, false, 0, 0));
    }

    public static NDArray nanToNum(
            NDArray x, double nan, double positiveInfinity, double negativeInfinity) {
        return Calls.array(
                x, a -> Native.nanToNum(a, nan, true, positiveInfinity, negativeInfinity));
    }

    /**
     * Returns {@code a} where the condition is non-zero and {@code b} elsewhere. All three
     * broadcast.
     */
    public static NDArray where(NDArray condition, NDArray a, NDArray b) {
        return Calls.array(h -> Native.select(h[0], h[1], h[2]), condition, a, b);
    }

    /** Limits values to bounds that broadcast. Either may be null. */
    public static NDArray clip(NDArray x, NDArray min, NDArray max) {
        return Calls.array(h -> Native.clipBetween(h[0], h[1], h[2]), x, min, max);
    }

    // Arithmetic and bits

    public static NDArray reciprocal(NDArray x) {
        return Apply.unary(UnaryOp.RECIPROCAL, x);
    }

    /** Returns one over the square root. */
    public static NDArray rsqrt(NDArray x) {
        return Apply.unary(UnaryOp.RSQRT, x);
    }

    /** Returns {@code exp(x) - 1}, accurately near zero. */
    public static NDArray expm1(NDArray x) {
        return Apply.unary(UnaryOp.EXPM1, x);
    }

    /** Returns {@code log(1 + x)}, accurately near zero. */
    public static NDArray log1p(NDArray x) {
        return Apply.unary(UnaryOp.LOG1P, x);
    }

    public static NDArray sigmoid(NDArray x) {
        return Apply.unary(UnaryOp.SIGMOID, x);
    }

    /** Returns {@code x × clip(x + 3, 0, 6) / 6}. */
    public static NDArray hardSwish(NDArray x) {
        return Apply.unary(UnaryOp.HARD_SWISH, x);
    }

    /** Rounds the quotient down. Integers divided by zero throw. */
    public static NDArray floorDivide(NDArray x, NDArray y) {
        return Apply.binary(BinaryOp.FLOOR_DIVIDE, x, y);
    }

    public static NDArray floorDivide(NDArray x, Number y) {
        return Apply.binary(BinaryOp.FLOOR_DIVIDE, x, y);
    }

    /** Returns {@code log(exp(x) + exp(y))} without overflow. */
    public static NDArray logAddExp(NDArray x, NDArray y) {
        return Apply.binary(BinaryOp.LOG_ADD_EXP, x, y);
    }

    public static NDArray logAddExp(NDArray x, Number y) {
        return Apply.binary(BinaryOp.LOG_ADD_EXP, x, y);
    }

    /** Returns the floored quotient and the remainder. */
    public static NDList divMod(NDArray x, NDArray y) {
        return Calls.list(h -> Native.divMod(h[0], h[1]), x, y);
    }

    /** Rounds half to even at a decimal place, which lies before the point if negative. */
    public static NDArray round(NDArray x, int decimals) {
        return Calls.array(x, a -> Native.round(a, decimals));
    }

    public static NDArray bitwiseAnd(NDArray x, NDArray y) {
        return Apply.binary(BinaryOp.BITWISE_AND, x, y);
    }

    public static NDArray bitwiseAnd(NDArray x, Number y) {
        return Apply.binary(BinaryOp.BITWISE_AND, x, y);
    }

    public static NDArray bitwiseOr(NDArray x, NDArray y) {
        return Apply.binary(BinaryOp.BITWISE_OR, x, y);
    }

    public static NDArray bitwiseOr(NDArray x, Number y) {
        return Apply.binary(BinaryOp.BITWISE_OR, x, y);
    }

    public static NDArray bitwiseXor(NDArray x, NDArray y) {
        return Apply.binary(BinaryOp.BITWISE_XOR, x, y);
    }

    public static NDArray bitwiseXor(NDArray x, Number y) {
        return Apply.binary(BinaryOp.BITWISE_XOR, x, y);
    }

    /** A count that is negative or past the type's width shifts every bit out. */
    public static NDArray leftShift(NDArray x, NDArray y) {
        return Apply.binary(BinaryOp.LEFT_SHIFT, x, y);
    }

    public static NDArray leftShift(NDArray x, Number y) {
        return Apply.binary(BinaryOp.LEFT_SHIFT, x, y);
    }

    /** Keeps the sign of a signed type. */
    public static NDArray rightShift(NDArray x, NDArray y) {
        return Apply.binary(BinaryOp.RIGHT_SHIFT, x, y);
    }

    public static NDArray rightShift(NDArray x, Number y) {
        return Apply.binary(BinaryOp.RIGHT_SHIFT, x, y);
    }

    // Reductions, where null axes are all of them

    public static NDArray all(NDArray x, int[] axes, boolean keepDims) {
        return Calls.array(x, a -> Native.all(a, axes, keepDims));
    }

    public static NDArray any(NDArray x, int[] axes, boolean keepDims) {
        return Calls.array(x, a -> Native.any(a, axes, keepDims));
    }

    /** Returns the sum of squared deviations, divided by the count less {@code ddof}. */
    public static NDArray var(NDArray x, int[] axes, boolean keepDims, int ddof) {
        return Calls.array(x, a -> Native.variance(a, axes, keepDims, ddof, false));
    }

    /** Returns the square root of {@link #var}. */
    public static NDArray std(NDArray x, int[] axes, boolean keepDims, int ddof) {
        return Calls.array(x, a -> Native.variance(a, axes, keepDims, ddof, true));
    }

    public static NDArray logSumExp(NDArray x, int[] axes, boolean keepDims) {
        return Calls.array(x, a -> Native.logSumExp(a, axes, keepDims));
    }

    /** Normalizes over several axes together. */
    public static NDArray softmax(NDArray x, int[] axes) {
        int[] listed = axes != null ? axes : IntStream.range(0, x.getShape().dimension()).toArray();
        return Calls.array(x, a -> Native.softmax(a, listed, false));
    }

    /**
     * Returns the number of elements along the axes, or if {@code inverted} along the others, as a
     * scalar.
     */
    public static NDArray numberOfElements(NDArray x, int[] axes, boolean inverted, DataType type) {
        return Calls.array(
                x, a -> Native.numberOfElements(a, axes, inverted, DataTypes.toNative(type)));
    }

    // Scans, where an exclusive one leaves out the element in each result's own place

    public static NDArray cumSum(NDArray x, int axis, boolean reverse, boolean inclusive) {
        return Apply.scan(ReduceOp.SUM, x, axis, reverse, inclusive);
    }

    public static NDArray cumProd(NDArray x, int axis, boolean reverse, boolean inclusive) {
        return Apply.scan(ReduceOp.PROD, x, axis, reverse, inclusive);
    }

    public static NDArray cumMax(NDArray x, int axis, boolean reverse, boolean inclusive) {
        return Apply.scan(ReduceOp.MAX, x, axis, reverse, inclusive);
    }

    public static NDArray cumMin(NDArray x, int axis, boolean reverse, boolean inclusive) {
        return Apply.scan(ReduceOp.MIN, x, axis, reverse, inclusive);
    }

    // Order

    /**
     * Puts the {@code kth} value in its sorted place, with no larger one before it and no smaller
     * one after.
     */
    public static NDArray partition(NDArray x, long kth, int axis) {
        return Calls.array(x, a -> Native.partition(a, kth, axis));
    }

    /** Returns the positions of {@link #partition}. */
    public static NDArray argPartition(NDArray x, long kth, int axis) {
        return Calls.array(x, a -> Native.argPartition(a, kth, axis));
    }

    // Indexing

    /** Indexes the flattened array. */
    public static NDArray take(NDArray x, NDArray indices) {
        return Calls.array(x, indices, (a, i) -> Native.take(a, i, false, 0));
    }

    /** Replaces an axis by the shape of the indices. */
    public static NDArray take(NDArray x, NDArray indices, int axis) {
        return Calls.array(x, indices, (a, i) -> Native.take(a, i, true, axis));
    }

    /** Picks along one axis, with the other axes broadcast. */
    public static NDArray takeAlongAxis(NDArray x, NDArray indices, int axis) {
        return Calls.array(x, indices, (a, i) -> Native.takeAlongAxis(a, i, axis));
    }

    /**
     * Takes slices of the given sizes, which start at the indices along {@code axes} and at 0 along
     * the others. The result has the indices' shape, then those sizes.
     */
    public static NDArray gather(NDArray x, NDList indices, int[] axes, long[] sliceSizes) {
        return Calls.array(
                h ->
                        Native.gatherSlices(
                                h[0], Arrays.copyOfRange(h, 1, h.length), axes, sliceSizes),
                Calls.join(x, indices));
    }

    /**
     * Returns a copy with slices replaced by updates that are shaped like the result of {@link
     * #gather}. The last update of an element wins.
     */
    public static NDArray scatter(NDArray x, NDList indices, NDArray updates, int[] axes) {
        return scatter(x, indices, updates, axes, null);
    }

    public static NDArray scatterAdd(NDArray x, NDList indices, NDArray updates, int[] axes) {
        return scatter(x, indices, updates, axes, ReduceOp.SUM);
    }

    public static NDArray scatterProd(NDArray x, NDList indices, NDArray updates, int[] axes) {
        return scatter(x, indices, updates, axes, ReduceOp.PROD);
    }

    public static NDArray scatterMax(NDArray x, NDList indices, NDArray updates, int[] axes) {
        return scatter(x, indices, updates, axes, ReduceOp.MAX);
    }

    public static NDArray scatterMin(NDArray x, NDList indices, NDArray updates, int[] axes) {
        return scatter(x, indices, updates, axes, ReduceOp.MIN);
    }

    private static NDArray scatter(
            NDArray x, NDList indices, NDArray updates, int[] axes, ReduceOp fold) {
        return Calls.array(
                h ->
                        Native.scatterSlices(
                                h[0], h[1], Arrays.copyOfRange(h, 2, h.length), axes, fold),
                Calls.join(x, new NDList(updates).addAll(indices)));
    }

    /** Starts an update that leaves {@code x} unchanged, as in {@code at(x, index).add(1)}. */
    public static IndexedUpdate at(NDArray x, NDIndex index) {
        return new IndexedUpdate(x, index);
    }

    // Products

    /** Returns {@code alpha × (a × b) + beta × c}. */
    public static NDArray addMm(NDArray c, NDArray a, NDArray b, double alpha, double beta) {
        return Calls.array(h -> Native.addMm(h[0], h[1], h[2], alpha, beta), c, a, b);
    }

    /** Sums products over the last {@code count} axes of {@code a} and the first of {@code b}. */
    public static NDArray tensorDot(NDArray a, NDArray b, int count) {
        if (count < 0 || count > a.getShape().dimension()) {
            throw new IllegalArgumentException(
                    "tensorDot: cannot sum over " + count + " axes of " + a.getShape());
        }
        return tensorDot(
                a, b, IntStream.range(-count, 0).toArray(), IntStream.range(0, count).toArray());
    }

    public static NDArray tensorDot(NDArray a, NDArray b, int[] axesOfA, int[] axesOfB) {
        return Calls.array(a, b, (x, y) -> Native.tensorDot(x, y, axesOfA, axesOfB));
    }

    public static NDArray outer(NDArray a, NDArray b) {
        return Calls.array(a, b, Native::outer);
    }

    public static NDArray inner(NDArray a, NDArray b) {
        return Calls.array(a, b, Native::inner);
    }

    /**
     * Evaluates an equation such as {@code "bij,bjk->bik"}, which may have an ellipsis and repeated
     * letters.
     */
    public static NDArray einsum(String equation, NDArray... operands) {
        return Calls.array(h -> Native.einsum(equation, h), operands);
    }

    /**
     * Multiplies with masks, any of them null, on the blocks of the result and of each operand. A
     * block is 32 or 64 wide. A mask that is not boolean scales its blocks. Masked work is skipped.
     */
    public static NDArray blockMaskedMm(
            NDArray a,
            NDArray b,
            int blockSize,
            NDArray resultMask,
            NDArray maskOfA,
            NDArray maskOfB) {
        return Calls.array(
                h -> Native.blockMaskedMm(h[0], h[1], blockSize, h[2], h[3], h[4]),
                a,
                b,
                resultMask,
                maskOfA,
                maskOfB);
    }

    /**
     * Multiplies the matrices at row-major batch indices, without copying them. Null indices take
     * each matrix in turn.
     */
    public static NDArray gatherMm(NDArray a, NDArray b, NDArray indicesOfA, NDArray indicesOfB) {
        return Calls.array(
                h -> Native.gatherMm(h[0], h[1], h[2], h[3]), a, b, indicesOfA, indicesOfB);
    }

    /**
     * Returns the orthonormal Walsh-Hadamard transform of the last axis, whose size is 1, 12, 20 or
     * 28 times a power of two.
     */
    public static NDArray hadamardTransform(NDArray x) {
        return Calls.array(x, a -> Native.hadamardTransform(a, false, 0));
    }

    public static NDArray hadamardTransform(NDArray x, double scale) {
        return Calls.array(x, a -> Native.hadamardTransform(a, true, scale));
    }

    // Convolution of (batch, in, ...) with a weight of (out, in / groups, ...) and a bias that may
    // be null

    public static NDArray conv1d(
            NDArray x, NDArray weight, NDArray bias, ConvolutionOptions options) {
        return convGeneral(withSpatialAxes(1, x), weight, bias, options);
    }

    public static NDArray conv2d(
            NDArray x, NDArray weight, NDArray bias, ConvolutionOptions options) {
        return convGeneral(withSpatialAxes(2, x), weight, bias, options);
    }

    public static NDArray conv3d(
            NDArray x, NDArray weight, NDArray bias, ConvolutionOptions options) {
        return convGeneral(withSpatialAxes(3, x), weight, bias, options);
    }

    /** Convolves over any number of spatial axes. */
    public static NDArray convGeneral(
            NDArray x, NDArray weight, NDArray bias, ConvolutionOptions options) {
        return Calls.array(
                h ->
                        Native.convolve(
                                h[0],
                                h[1],
                                h[2],
                                options.stride,
                                options.low,
                                options.high,
                                options.kernelDilation,
                                options.inputDilation,
                                options.groups,
                                options.flip),
                x,
                weight,
                bias);
    }

    private static NDArray withSpatialAxes(int count, NDArray x) {
        if (x.getShape().dimension() != count + 2) {
            throw new IllegalArgumentException(
                    "conv"
                            + count
                            + "d: needs an input of rank "
                            + (count + 2)
                            + ", not "
                            + x.getShape());
        }
        return x;
    }

    // Fused

    /** Returns {@code x × weightᵀ + bias}, for a weight of (out, in). The bias may be null. */
    public static NDArray linear(NDArray x, NDArray weight, NDArray bias) {
        return linear(x, weight, bias, FusedActivation.NONE, null);
    }

    /**
     * Returns {@code activation(x × weightᵀ + bias) + residual} in one pass. The bias and the
     * residual may be null. The weight is packed on first use, and stays so until it changes.
     */
    public static NDArray linear(
            NDArray x, NDArray weight, NDArray bias, FusedActivation activation, NDArray residual) {
        return Calls.array(
                h -> Native.linear(h[0], h[1], h[2], activation.op, h[3]),
                x,
                weight,
                bias,
                residual);
    }

    /** Normalizes the last axis, then scales and shifts it. The scale and the shift may be null. */
    public static NDArray layerNorm(NDArray x, NDArray scale, NDArray shift, double epsilon) {
        return Calls.array(h -> Native.layerNorm(h[0], null, h[1], h[2], epsilon), x, scale, shift);
    }

    /**
     * Returns {@code softmax(queries × keysᵀ × scale) × values} for arrays of (..., heads, tokens,
     * width), without storing all the scores. Keys and values may have fewer heads, each shared by
     * a group of query heads. A query that sees no key gives zeros.
     */
    public static NDArray attention(
            NDArray queries, NDArray keys, NDArray values, AttentionOptions options) {
        return Calls.array(
                h ->
                        Native.attention(
                                h[0],
                                h[1],
                                h[2],
                                h[3],
                                options.scale,
                                options.causal,
                                options.sequenceLengths,
                                options.reach),
                queries,
                keys,
                values,
                options.mask);
    }

    /** Divides by the root mean square of the last axis, then scales. The scale may be null. */
    public static NDArray rmsNorm(NDArray x, NDArray scale, double epsilon) {
        return Calls.array(h -> Native.rmsNorm(h[0], h[1], epsilon), x, scale);
    }

    /**
     * Applies rotary position embedding to the first {@code dims} features of (..., tokens,
     * features). Positions start at the offset, and are multiplied by the scale. The traditional
     * form pairs neighbouring features instead of the two halves.
     */
    public static NDArray rope(
            NDArray x, int dims, boolean traditional, double base, double scale, long offset) {
        return Calls.array(x, a -> Native.rope(a, 0, 0, offset, dims, traditional, base, scale));
    }

    /** Takes one offset, or one for each element of the first axis. */
    public static NDArray rope(
            NDArray x, int dims, boolean traditional, double base, double scale, NDArray offsets) {
        return Calls.array(
                x, offsets, (a, o) -> Native.rope(a, 0, o, 0, dims, traditional, base, scale));
    }

    /**
     * Takes the divisors of the positions, MLX's {@code freqs}, in place of the powers of a base.
     * Null offsets are 0.
     */
    public static NDArray rope(
            NDArray x,
            int dims,
            boolean traditional,
            NDArray frequencies,
            double scale,
            NDArray offsets) {
        return Calls.array(
                h -> Native.rope(h[0], h[1], h[2], 0, dims, traditional, Double.NaN, scale),
                x,
                frequencies,
                offsets);
    }

    /**
     * Returns the {@code k} largest or smallest values in each row of {@code a × b}, and their
     * columns, without storing the whole product.
     */
    public static NDList matMulTopK(NDArray a, NDArray b, int k, boolean largest) {
        return Calls.list(h -> Native.matmulTopk(h[0], h[1], k, largest), a, b);
    }

    // Quantized, in groups of 32, 64 or 128 along the last axis, at 2, 4 or 8 bits

    /** Returns the uint32 codes, the scales and the biases of matrices, in MLX's layout. */
    public static NDList quantize(NDArray weight, int groupSize, int bits) {
        return Calls.list(h -> Native.quantize(h[0], groupSize, bits), weight);
    }

    /** Returns {@code codes × scales + biases}, in the dtype of the scales. */
    public static NDArray dequantize(
            NDArray codes, NDArray scales, NDArray biases, int groupSize, int bits) {
        return Calls.array(
                h -> Native.dequantize(h[0], h[1], h[2], groupSize, bits), codes, scales, biases);
    }

    /**
     * Returns {@code x × weightᵀ}, or without {@code transpose} {@code x × weight}, from the
     * weight's codes.
     */
    public static NDArray quantizedMatMul(
            NDArray x,
            NDArray codes,
            NDArray scales,
            NDArray biases,
            boolean transpose,
            int groupSize,
            int bits) {
        return Calls.array(
                h -> Native.quantizedMatMul(h[0], h[1], h[2], h[3], transpose, groupSize, bits),
                x,
                codes,
                scales,
                biases);
    }

    /** Like {@link #gatherMm}, with quantized matrices on the right. */
    public static NDArray gatherQmm(
            NDArray x,
            NDArray codes,
            NDArray scales,
            NDArray biases,
            NDArray indicesOfX,
            NDArray indicesOfCodes,
            boolean transpose,
            int groupSize,
            int bits) {
        return Calls.array(
                h ->
                        Native.gatherQmm(
                                h[0], h[1], h[2], h[3], h[4], h[5], transpose, groupSize, bits),
                x,
                codes,
                scales,
                biases,
                indicesOfX,
                indicesOfCodes);
    }

    /** Returns a weight as int8 and the float32 scale of each row, for {@link #int8Linear}. */
    public static NDList quantizeRows(NDArray weight) {
        return Calls.list(h -> Native.quantizeRows(h[0]), weight);
    }

    /**
     * Like {@link #linear}, but rounds each row of {@code x} to 8 bits and multiplies integers.
     * Derivatives pass through the rounding unchanged.
     */
    public static NDArray int8Linear(
            NDArray x,
            NDArray weight,
            NDArray scales,
            NDArray bias,
            FusedActivation activation,
            NDArray residual) {
        return Calls.array(
                h -> Native.int8Linear(h[0], h[1], h[2], h[3], activation.op, h[4]),
                x,
                weight,
                scales,
                bias,
                residual);
    }

    // Linear algebra on the last two axes

    /**
     * Returns the x of {@code a × x = b}, where {@code b} is one vector or matrices. A singular
     * matrix throws.
     */
    public static NDArray solve(NDArray a, NDArray b) {
        return Calls.array(a, b, Native::solve);
    }

    /**
     * Returns the lower or upper factor, reading only that triangle. A matrix that is not positive
     * definite throws.
     */
    public static NDArray cholesky(NDArray x, boolean upper) {
        return Calls.array(x, a -> Native.cholesky(a, upper));
    }

    /** Returns the reduced Q and R. */
    public static NDList qr(NDArray x) {
        return Calls.list(h -> Native.qr(h[0]), x);
    }

    /**
     * Returns U, the falling singular values, and the adjoint of V. With {@code fullMatrices}, U
     * and V are square.
     */
    public static NDList svd(NDArray x, boolean fullMatrices) {
        return Calls.list(h -> Native.svd(h[0], fullMatrices), x);
    }

    /**
     * Returns the rising eigenvalues of a Hermitian matrix and its eigenvectors as columns, reading
     * only one triangle.
     */
    public static NDList eigh(NDArray x, boolean upper) {
        return Calls.list(h -> Native.eigh(h[0], upper), x);
    }

    public static NDArray det(NDArray x) {
        return Calls.array(x, Native::det);
    }
}
