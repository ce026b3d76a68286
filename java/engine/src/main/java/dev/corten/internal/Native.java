package dev.corten.internal;

import java.nio.ByteBuffer;

/**
 * The natives, in the families of {@code native/bindings/src/java/exports}.
 *
 * <p>An array is a handle, and 0 is a null array. Every handle returned must be closed. A number is
 * a flag and its bits (see {@link Numbers}), a dtype a code from {@link DataTypes}, and a device a
 * code from {@link Devices}.
 */
public final class Native {

    static {
        NativeLibrary.load();
        Settings.apply();
        NativeMemory.publishInBackground();
    }

    private Native() {}

    // Arrays

    public static native void intern(long array, long other);

    public static native long[] shape(long x);

    public static native int dtype(long x);

    public static native long duplicate(long x);

    public static native long toType(long x, int dtype);

    public static native long full(long[] shape, boolean isDouble, long bits, int dtype);

    public static native long arange(
            boolean areDoubles, long start, long stop, long step, int dtype);

    public static native long linspace(
            double start, double stop, long len, boolean endpoint, int dtype);

    public static native long eye(long rows, long columns, long offset, int dtype);

    public static native long tri(long rows, long columns, long offset, int dtype);

    public static native long[] meshgrid(long[] arrays, boolean matrix, boolean sparse);

    public static native long bitcast(long x, int dtype);

    public static native long asComplex(long x);

    public static native long asReal(long x);

    public static native String[] cells(long x, long[] positions);

    public static native int sparseFormat(long x);

    public static native long toFormat(long x, int format);

    public static native long createCoo(long values, long[] indices, long[] shape);

    public static native long createCsr(long values, long[] starts, long columns, long[] shape);

    public static native long createRowSparse(long values, long rows, long[] shape);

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

    public static native long selectRows(long condition, long a, long b);

    public static native long clip(
            long x, boolean lowIsDouble, long low, boolean highIsDouble, long high);

    public static native long clipBetween(long x, long low, long high);

    public static native long isClose(
            long a, long b, double relative, double absolute, boolean equalNan);

    public static native boolean allClose(
            long a, long b, double relative, double absolute, boolean equalNan);

    public static native boolean arrayEqual(long a, long b, boolean equalNan);

    public static native boolean allEqual(long x, boolean isDouble, long bits);

    public static native long nanToNum(
            long x, double nan, boolean replacements, double positive, double negative);

    public static native long[] divMod(long a, long b);

    public static native long round(long x, int decimals);

    public static native long softSign(long x);

    public static native long leakyRelu(long x, double slope);

    public static native long prelu(long x, long slopes);

    public static native long elu(long x, double alpha);

    public static native long selu(long x);

    public static native long swish(long x, double beta);

    public static native long mish(long x);

    // Files

    public static native Object[] load(String path);

    public static native void save(
            String path, long[] arrays, String[] names, long[] isText, String[] metadata);

    // Fourier

    public static native long fft(long x, long len, long axis, boolean inverse);

    public static native long rfft(long x, long len, long axis);

    public static native long irfft(long x, long len, long axis);

    public static native long fftOver(long x, long[] sizes, long[] axes, boolean inverse);

    public static native long stft(
            long x,
            long window,
            long len,
            long hop,
            boolean center,
            boolean normalize,
            boolean complex);

    // Images

    public static native long resize(long images, long height, long width, int mode);

    public static native long imageToTensor(long images);

    public static native long randomFlip(long images, long axis);

    public static native long interpolate(long x, long[] sizes, int mode, boolean alignCorners);

    public static native long randomColorJitter(
            long images, double brightness, double contrast, double saturation, double hue);

    public static native long multiBoxPrior(
            long map, float[] sizes, float[] ratios, float[] steps, float[] offsets, boolean clip);

    public static native long[] multiBoxTarget(
            long anchors,
            long labels,
            long scores,
            float overlap,
            float ignored,
            float negativeRatio,
            float negativeOverlap,
            int fewestNegatives);

    public static native long multiBoxDetection(
            long scores,
            long offsets,
            long anchors,
            boolean clip,
            float leastScore,
            long background,
            float overlap,
            boolean acrossClasses,
            long most);

    // Indexing

    public static native long get(long x, long[] index);

    public static native void set(
            long target, long[] index, long values, boolean isDouble, long bits, int fold);

    public static native long item(long x, long[] indices);

    public static native void assign(long target, long values);

    public static native long take(long x, long indices, boolean hasAxis, long axis);

    public static native long nonzero(long x);

    public static native long takeAlongAxis(long x, long indices, long axis);

    public static native long gatherAlong(long x, long index, long axis);

    public static native long gatherNd(long x, long index);

    public static native long put(long x, long positions, long values);

    public static native long booleanMask(long x, long mask, long axis);

    public static native long sequenceMask(long x, long lengths, double value);

    public static native long scatterAlong(long x, long index, long values, long axis);

    public static native long gatherSlices(long x, long[] starts, int[] axes, long[] sizes);

    public static native long scatterSlices(
            long x, long updates, long[] starts, int[] axes, int fold);

    public static native long oneHot(long x, long depth, double on, double off, int dtype);

    public static native long updatedAt(
            long x, long[] index, long values, boolean isDouble, long bits, int fold);

    public static native long dividedAt(
            long x, long[] index, long divisors, boolean isDouble, long bits);

    // Layers

    public static native long softmax(long x, int[] axes, boolean log);

    public static native long linear(long x, long weight, long bias, int activation, long residual);

    public static native long int8Linear(
            long x, long weight, long scales, long bias, int activation, long residual);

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

    public static native long rmsNorm(long x, long scale, double epsilon);

    public static native long dropout(long x, double rate);

    public static native long rope(
            long x,
            long frequencies,
            long offsets,
            long offset,
            long dims,
            boolean traditional,
            double base,
            double scale);

    public static native long batchNorm(
            long x,
            long mean,
            long variance,
            long scale,
            long shift,
            long axis,
            double momentum,
            double epsilon,
            boolean training);

    public static native long convolve(
            long x,
            long weight,
            long bias,
            long[] stride,
            long[] before,
            long[] after,
            long[] kernelDilation,
            long[] inputDilation,
            long groups,
            boolean flip);

    public static native long deconvolve(
            long x,
            long weight,
            long bias,
            long[] stride,
            long[] padding,
            long[] extra,
            long[] dilation,
            long groups);

    public static native long pool(
            long x, int kind, double p, long[] kernel, long[] stride, long[] padding, boolean ceil);

    public static native long globalPool(long x, int kind, double p);

    public static native long[] recurrent(
            int cell,
            long x,
            long[] states,
            long[] parameters,
            boolean biases,
            long layers,
            double dropout,
            boolean bidirectional,
            boolean batchFirst);

    // Products

    public static native long matmul(long a, long b);

    public static native long dot(long a, long b);

    public static native long inner(long a, long b);

    public static native long outer(long a, long b);

    public static native long einsum(String equation, long[] operands);

    public static native long addMm(long c, long a, long b, double alpha, double beta);

    public static native long tensorDot(long a, long b, int[] left, int[] right);

    public static native long gatherMm(long a, long b, long left, long right);

    public static native long blockMaskedMm(
            long a, long b, long block, long result, long left, long right);

    public static native long[] matmulTopk(long a, long b, long k, boolean largest);

    public static native long hadamardTransform(long x, boolean hasScale, double scale);

    public static native long solve(long a, long b);

    public static native long inverse(long x);

    public static native long det(long x);

    public static native long cholesky(long x, boolean upper);

    public static native long[] qr(long x);

    public static native long[] svd(long x, boolean full);

    public static native long[] eigh(long x, boolean upper);

    // Random

    public static native void setRandomSeed(long seed);

    /** The seed, and the number of draws since. */
    public static native long[] randomState();

    public static native void setRandomState(long seed, long draws);

    public static native long randomPermutation(long len);

    public static native long randomInteger(long low, long high, long[] shape, int dtype);

    public static native long randomUniform(double low, double high, long[] shape, int dtype);

    public static native long randomNormal(double mean, double scale, long[] shape, int dtype);

    public static native long truncatedNormal(double mean, double scale, long[] shape, int dtype);

    public static native long randomMultinomial(long trials, long chances, long[] shape);

    public static native long sampleNormal(long mean, long scale, long[] shape);

    public static native long samplePoisson(long mean, long[] shape);

    public static native long sampleGamma(long alpha, long scale, long[] shape);

    // Reduction

    public static native long reduce(int op, long x, int[] axes, boolean keep);

    public static native long mean(long x, int[] axes, boolean keep);

    public static native long all(long x, int[] axes, boolean keep);

    public static native long any(long x, int[] axes, boolean keep);

    public static native long normalize(long x, double p, long axis, double epsilon);

    public static native long[] topk(long x, long k, long axis, boolean largest);

    public static native long sort(long x, long axis);

    public static native long argSort(long x, long axis, boolean ascending);

    public static native long partition(long x, long kth, long axis);

    public static native long argPartition(long x, long kth, long axis);

    public static native long diff(long x, long order, long axis);

    public static native long trace(long x, long offset, long first, long second);

    public static native long logSumExp(long x, int[] axes, boolean keep);

    public static native long norm(long x, long order, int[] axes, boolean keep);

    public static native long euclideanNorm(long x, int[] axes, boolean keep);

    public static native long percentile(long x, double percent, int[] axes);

    public static native long argExtreme(long x, boolean hasAxis, long axis, boolean largest);

    public static native long variance(long x, int[] axes, boolean keep, long ddof, boolean root);

    public static native long numberOfElements(long x, int[] axes, boolean inverted, int dtype);

    public static native long scan(
            int op, long x, long axis, boolean reverse, boolean inclusive, int dtype);

    public static native long countNonzero(long x, int[] axes);

    public static native long[] unique(
            long x, boolean hasAxis, long axis, boolean inverse, boolean counts);

    // Runtime

    public static native String version();

    public static native String[] nativeSignatures();

    public static native int threads();

    public static native void setThreads(int count);

    public static native String instructionSet();

    public static native String[] instructionSets();

    public static native void setInstructionSet(String name);

    public static native int gpuCount();

    public static native long[] openGpus();

    public static native void checkDevice(int device);

    public static native void synchronize();

    public static native void allowTf32(boolean allowed);

    public static native boolean isTf32Allowed();

    public static native void setKernelCache(String folder);

    /** Chooses where the work makes the arrays that have no operands. */
    public static native void withHome(int device, Runnable work);

    public static native int deviceOf(long array);

    /** Never true of a sharded array. */
    public static native boolean isOn(long array, int device);

    public static native long toDevice(long x, int device);

    public static native long shard(
            long x, int[] devices, boolean isSplit, long axis, long[] sizes, boolean isFree);

    /** Whether it is free, its axis or -1, then each device and size. Empty without a sharding. */
    public static native long[] sharding(long array);

    public static native long joinPieces(long[] pieces, long axis);

    public static native long[] pieces(long x);

    public static native int opCode(String name);

    // Memory

    /** Returns the bits of {@link Remains}. A stale handle is ignored. */
    public static native long close(long array);

    public static native long liveArrays();

    public static native long liveBytes(int device);

    public static native long cachedBytes(int device);

    public static native long peakBytes(int device);

    public static native void resetPeak();

    public static native long memoryLimit(int device);

    public static native void setMemoryLimit(int device, long bytes);

    /** On every device together. */
    public static native long allLiveBytes();

    public static native void releaseCache();

    public static native void startProfile();

    public static native void stopProfile();

    public static native String profileReport();

    /** An address and a size for each. */
    public static native long[] buffers(long array);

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

    public static native long[] splitSizes(long x, long[] lengths, long axis);

    public static native long moveAxis(long x, long source, long destination);

    public static native long atLeast(long x, long rank);

    public static native long[] broadcastArrays(long[] arrays);

    public static native long rotate90(long x, long times, int[] axes);

    public static native long diagonal(long x, long offset, long first, long second);

    public static native long diag(long x, long offset);

    public static native long triangle(long x, long offset, boolean upper);

    public static native long roll(long x, long[] shifts, int[] axes);

    public static native long repeatEach(long x, long counts, long axis);

    public static native long repeatByCounts(long x, boolean whole, long[] counts);

    public static native long repeatAlong(
            long x, boolean whole, long times, boolean hasAxis, long axis);

    public static native long repeatToShape(long x, boolean whole, long[] shape);

    public static native long asStrided(long x, long[] shape, long[] strides, long offset);

    public static native long slice(long x, long[] starts, long[] stops, long[] steps);

    public static native long sliceUpdate(
            long x, long values, long[] starts, long[] stops, long[] steps);

    public static native long embedSlice(
            long x, long[] shape, long[] starts, long[] stops, long[] steps);

    public static native long pad(
            long x, long[] widths, boolean lastFirst, int mode, boolean isDouble, long bits);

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

    // Training

    public static native void setRequiresGradient(long array, boolean required);

    public static native long gradient(long array);

    public static native long stopGradient(long x);

    /** Records nothing until a thread joins. The owner is the id of a Java thread. */
    public static native long openCollector(long owner);

    public static native boolean canJoinCollector();

    /** Only for a platform thread. */
    public static native void joinCollector(long collector);

    public static native void leaveCollector();

    /** Records the work, unless the collector has closed. */
    public static native void withCollector(long collector, Runnable work);

    public static native void backward(long collector, long target);

    public static native void zeroGradients(long owner);

    /** Unlike {@link #share}, this is unseen by collectors. */
    public static native long snapshot(long array);

    public static native void overwriteWeight(long weight, long source);

    public static native void sgdUpdate(
            long[] arrays,
            double rate,
            double decay,
            double rescale,
            double clip,
            double momentum,
            boolean lazy);

    public static native void nagUpdate(
            long[] arrays,
            double rate,
            double decay,
            double rescale,
            double clip,
            double momentum,
            boolean hasState);

    public static native void adamUpdate(
            long[] arrays,
            double rate,
            double correctedRate,
            double decay,
            double rescale,
            double clip,
            double beta1,
            double beta2,
            double epsilon,
            boolean lazy,
            boolean decouplesDecay);

    public static native void adagradUpdate(
            long[] arrays, double rate, double decay, double rescale, double clip, double epsilon);

    public static native void rmspropUpdate(
            long[] arrays,
            double rate,
            double decay,
            double rescale,
            double clip,
            double rho,
            double momentum,
            double epsilon,
            boolean centered);

    public static native void adadeltaUpdate(
            long[] arrays, double decay, double rescale, double clip, double rho, double epsilon);

    // Transforms

    public static native long share(long x);

    public static native long[] shareAll(long[] arrays);

    public static native boolean isTraced(long array);

    public static native long newVariable(String name, long initial);

    public static native long newCompiled();

    public static native long[] pull(long pullback, long[] cotangents);

    public static native long[] checkpoint(Lambda function, long[] arguments);

    public static native long[] callCompiled(Lambda function, long[] arguments, long compiled);

    public static native long[] valueAndGrad(Lambda function, long[] arguments, int[] positions);

    public static native long[] vjp(Lambda function, long[] arguments, int[] positions);

    public static native long[] jvp(Lambda function, long[] arguments, long[] tangents);

    public static native long[] jacobianReverse(Lambda function, long[] arguments, int[] positions);

    public static native long[] jacobianForward(Lambda function, long[] arguments, int[] positions);

    public static native long[] hessian(Lambda function, long[] arguments, int[] positions);

    public static native long[] vmap(
            Lambda function, long[] arguments, int[] inAxes, int[] outAxes);

    public static native long[] customVjp(Lambda function, long[] arguments, Lambda rule);

    // Quantized

    public static native long[] quantize(long x, long group, long bits);

    public static native long dequantize(
            long codes, long scales, long biases, long group, long bits);

    public static native long quantizedMatMul(
            long x,
            long codes,
            long scales,
            long biases,
            boolean transposed,
            long group,
            long bits);

    public static native long gatherQmm(
            long x,
            long codes,
            long scales,
            long biases,
            long left,
            long right,
            boolean transposed,
            long group,
            long bits);

    public static native long[] quantizeRows(long x);

    // Events

    /** Without an input, gives the dense matrix. A null handle stands for the number beside it. */
    public static native long connectivity(
            long input,
            boolean events,
            long outputs,
            long inputs,
            double probability,
            long seed,
            int streams,
            int law,
            long firstArray,
            double firstNumber,
            long secondArray,
            double secondNumber);

    public static native long fire(long x, int surrogate, double sharpness);
}
