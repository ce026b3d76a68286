package dev.corten.benchmarks;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.training.ParameterStore;

import dev.corten.AttentionOptions;
import dev.corten.ConvolutionOptions;
import dev.corten.Corten;
import dev.corten.Ops;
import dev.corten.models.Precision;

import java.io.IOException;
import java.util.Arrays;
import java.util.function.IntConsumer;
import java.util.function.Supplier;

/**
 * Corten's side of the GPU bundle's race.py. The arguments are a matrix's side, a large vector's
 * length, the batch, the encoder's tokens and the side of an image. The profiles of networks go to
 * the standard error.
 */
public final class GpuTimer {

    private static final int ROUNDS = 5;
    private static final double WARM_UP_SECONDS = 1;

    private GpuTimer() {}

    public static void main(String[] args) throws IOException, MalformedModelException {
        long[] sizes = Arrays.stream(args).mapToLong(Long::parseLong).toArray();
        try (NDManager manager = NDManager.newBaseManager(Device.gpu())) {
            NDArray matrix =
                    manager.randomUniform(0, 1, new Shape(sizes[0], sizes[0]), DataType.BFLOAT16);
            NDArray x = manager.randomUniform(0, 1, new Shape(sizes[1]));
            NDArray y = manager.randomUniform(0, 1, x.getShape());
            NDArray small = x.get(":16");
            time("bfloat16 matmul", 20, () -> matrix.matMul(matrix));
            time("large add", 20, () -> x.add(y));
            time("large exp", 20, x::exp);
            time("large sum", 20, () -> x.sum());
            time("small add", 20_000, () -> small.add(small));
            NDList middling = new NDList(x.get(":{}", sizes[1] / 32), y.get(":{}", sizes[1] / 32));
            time("compiled chain", 200, TransformTasks.compiledChain(middling).repeat());
            timeEncoders(manager, sizes[2], sizes[3]);
            timeNetwork(manager, sizes[2], sizes[4], "ResNet-18", Networks.resNet18());
            timeNetwork(manager, sizes[2], sizes[4], "MobileNetV2", Networks.mobileNetV2());
            timeLayers(manager, sizes[0], x);
            timeConvolution(manager, sizes[2], "3x3 convolution", 64, 64, 3, 1, 1, 57);
            timeConvolution(manager, sizes[2], "deep 3x3 convolution", 256, 256, 3, 1, 1, 14);
            timeConvolution(manager, sizes[2], "strided 7x7 convolution", 3, 64, 7, 2, 1, 224);
            timeConvolution(manager, sizes[2], "1x1 convolution", 64, 256, 1, 1, 1, 56);
            timeConvolution(manager, sizes[2], "grouped convolution", 256, 256, 3, 1, 32, 28);
            timeConvolution(manager, sizes[2], "depthwise convolution", 144, 144, 3, 1, 144, 56);
        }
    }

    private static void timeEncoders(NDManager manager, long batch, long tokens)
            throws IOException, MalformedModelException {
        NDArray ids =
                manager.randomInteger(
                        0, RandomEncoder.WORDS, new Shape(batch, tokens), DataType.INT64);
        try (Model encoder = RandomEncoder.load(Precision.FLOAT32);
                Model narrow = RandomEncoder.load(Precision.BFLOAT16)) {
            timeForward("encoder", encoder.getBlock(), ids);
            timeForward("encoder on one query", encoder.getBlock(), ids.get(":1, :16").duplicate());
            timeForward("bfloat16 encoder", narrow.getBlock(), ids);
            timeTraining("training the encoder", Networks.classifier(encoder.getBlock()), ids);
        }
    }

    private static void timeNetwork(
            NDManager manager, long batch, long side, String name, Block block) {
        NDArray images = manager.randomUniform(0, 1, new Shape(batch, 3, side, side));
        timeTraining("training " + name, block, images);
        timeForward(name, block, images);
    }

    private static void timeForward(String name, Block block, NDArray input) {
        ParameterStore store = new ParameterStore(input.getManager(), false);
        Runnable pass =
                () -> {
                    try (NDManager own = input.getManager().newSubManager()) {
                        own.tempAttachAll(input);
                        block.forward(store, new NDList(input), false);
                    }
                };
        timeAndProfile(name, 20, Task.repeating(pass));
    }

    private static void timeTraining(String name, Block block, NDArray input) {
        NDArray labels =
                input.getManager().randomInteger(0, 10, new Shape(input.size(0)), DataType.INT64);
        timeAndProfile(name, 5, ModelTasks.training(block, new NDList(input, labels)).repeat());
    }

    private static void timeAndProfile(String name, int calls, IntConsumer repeat) {
        time(name, calls, repeat);
        Corten.startProfile();
        repeat.accept(1);
        Corten.stopProfile();
        System.err.println("The profile of " + name);
        Corten.printProfile(System.err);
    }

    private static void timeLayers(NDManager manager, long side, NDArray x) {
        NDArray rows = x.reshape(-1, side / 8);
        NDArray scale = x.get(":{}", side / 8);
        NDArray square = manager.randomUniform(0, 1, new Shape(side / 2, side / 2));
        NDArray ids =
                manager.randomInteger(0, rows.size(0), new Shape(rows.size(0)), DataType.INT64);
        NDArray heads =
                manager.randomUniform(0, 1, new Shape(4, 16, side / 4, 64), DataType.BFLOAT16);
        NDArray longRows = x.reshape(-1, side * 4);
        NDArray longScale = x.get(":{}", side * 4);
        time("float32 matmul", 5, () -> square.matMul(square));
        time("softmax", 10, () -> rows.softmax(1));
        time("layer norm", 10, () -> Ops.layerNorm(rows, scale, scale, 1e-5));
        time("softmax of long rows", 10, () -> longRows.softmax(1));
        time(
                "layer norm of long rows",
                10,
                () -> Ops.layerNorm(longRows, longScale, longScale, 1e-5));
        time("column sums", 10, () -> rows.sum(new int[] {0}));
        time("broadcast add", 10, () -> rows.add(scale));
        time("lookup of rows", 10, () -> Ops.take(rows, ids, 0));
        time(
                "bfloat16 attention",
                5,
                () ->
                        Ops.attention(
                                heads, heads, heads, AttentionOptions.DEFAULT.withCausal(true)));
    }

    /** The sizes are the channels, filters, window, stride, groups and the images' side. */
    private static void timeConvolution(NDManager manager, long batch, String name, long... sizes) {
        NDArray images =
                manager.randomUniform(0, 1, new Shape(batch, sizes[0], sizes[5], sizes[5]));
        NDArray filters =
                manager.randomUniform(
                        0, 1, new Shape(sizes[1], sizes[0] / sizes[4], sizes[2], sizes[2]));
        ConvolutionOptions options =
                ConvolutionOptions.DEFAULT
                        .withPadding(sizes[2] / 2, sizes[2] / 2)
                        .withStride(sizes[3], sizes[3])
                        .withGroups((int) sizes[4]);
        time(name, 10, () -> Ops.convGeneral(images, filters, null, options));
    }

    private static void time(String name, int calls, Supplier<NDArray> work) {
        time(name, calls, Task.repeating(() -> work.get().close()));
    }

    /** The warm-up compiles the kernels, and Java's code. */
    private static void time(String name, int calls, IntConsumer repeat) {
        repeat.accept(1);
        for (double spent = 0; spent < WARM_UP_SECONDS; ) {
            spent += seconds(calls, repeat);
        }
        double[] seconds = new double[ROUNDS];
        Arrays.setAll(seconds, round -> seconds(calls, repeat) / calls);
        Arrays.sort(seconds);
        System.out.println(name + '\t' + calls + '\t' + seconds[ROUNDS / 2]);
    }

    private static double seconds(int calls, IntConsumer repeat) {
        long start = System.nanoTime();
        repeat.accept(calls);
        Corten.synchronize();
        return (System.nanoTime() - start) / 1e9;
    }
}
