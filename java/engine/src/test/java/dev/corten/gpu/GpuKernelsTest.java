package dev.corten.gpu;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.norm.BatchNorm;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.Transforms;
import dev.corten.events.Connectivity;
import dev.corten.events.Streams;
import dev.corten.events.Weights;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/** Compares a GPU with the CPU on sizes that take several segments, blocks or passes. */
class GpuKernelsTest extends WithGpu {

    @Test
    void aSeedGivesTheSameNumbers() {
        assertAgree(0, on -> uniform(on, 70_001));
        assertAgree(0, on -> on.randomUniform(0, 1, new Shape(99), DataType.FLOAT64));
        assertAgree(0, on -> whole(on, Long.MAX_VALUE, 999).mod(1_000_003));
        assertAgree(1e-6, on -> on.randomNormal(new Shape(999)));
        assertAgree(0, on -> on.randomPermutation(3000));
        assertAgree(0, on -> on.samplePoisson(on.full(new Shape(9), 4f)));
    }

    @ParameterizedTest
    @ValueSource(strings = {":, :", "1:, 3:", "::-1, ::2", ":, 4:5"})
    void elementwiseWorkOnAnyLayout(String index) {
        for (DataType type : List.of(DataType.FLOAT32, DataType.BFLOAT16)) {
            assertAgree(
                    0,
                    on -> {
                        NDArray x = uniform(on, 250, 276).toType(type, false).get(index);
                        return x.mul(x.get(0)).add(x.get(":, :1"));
                    });
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"0 2 3 1", "0 3 1 2", "3 2 1 0", "1 0 2 3", "2 0 3 1"})
    void operandsWhoseAxesLieInDifferentOrders(String order) {
        int[] axes = Arrays.stream(order.split(" ")).mapToInt(Integer::parseInt).toArray();
        for (DataType type : List.of(DataType.FLOAT32, DataType.BFLOAT16)) {
            assertAgree(
                    0,
                    on -> {
                        NDArray x = large(on, type, 13, 37, 3, 14).transpose(axes);
                        return x.neg().mul(large(on, type, x.getShape().getShape()));
                    });
        }
    }

    @ParameterizedTest
    @CsvSource({"1, 70001", "3, 2049", "4200, 17", "5000, 3", "40, 1"})
    void foldsAlongEitherAxis(long rows, long columns) {
        for (int axis : new int[] {0, 1}) {
            int[] axes = {axis};
            assertAgree(0, on -> whole(on, 1000, rows, columns).sum(axes));
            assertAgree(2e-4, on -> uniform(on, rows, columns).sum(axes));
            assertAgree(0, on -> uniform(on, rows, columns).max(axes));
            assertAgree(0, on -> whole(on, 1000, rows, columns).cumSum(axis));
            assertAgree(0, on -> whole(on, 50, rows, columns).argMin(axis));
            assertAgree(0, on -> Ops.cumMax(whole(on, 1 << 30, rows, columns), axis, true, false));
        }
    }

    @ParameterizedTest
    @CsvSource({"1, 9003", "3, 2049", "130, 33", "700, 2"})
    void ordersKeepTiesAndNanInPlace(long rows, long columns) {
        Function<NDManager, NDArray> values =
                on -> whole(on, 300, rows, columns).sub(3).toType(DataType.FLOAT32, false).sqrt();
        assertAgree(0, on -> values.apply(on).sort());
        assertAgree(0, on -> values.apply(on).argSort(1, false));
        assertAgree(0, on -> whole(on, 300, columns, rows).sub(9).argSort(0, true));
        assertAgree(0, on -> values.apply(on).argMin(1));
        assertAgree(0, on -> values.apply(on).argMax(0));
        for (long k : new long[] {2, Math.min(columns, 16), Math.min(columns, 4100)}) {
            assertAgree(0, on -> values.apply(on).topK((int) k, 1, k % 4 == 0, true).get(1));
        }
    }

    @ParameterizedTest
    @CsvSource({"2, 4500", "3000, 2100", "40, 300"})
    void repeatedIndicesAddUpOrLeaveTheLast(long places, long count) {
        Function<NDManager, NDIndex> index = on -> new NDIndex(":, {}", whole(on, places, count));
        assertAgree(
                0,
                on ->
                        Ops.at(small(on, DataType.FLOAT32, 2, places, 3), index.apply(on))
                                .add(small(on, DataType.FLOAT32, 2, count, 3)));
        assertAgree(
                0,
                on -> {
                    NDArray target = uniform(on, 2, places, 3);
                    target.set(index.apply(on), uniform(on, 2, count, 3));
                    return target;
                });
    }

    @Test
    void manyFactorsOfOnePlaceMeetItsValueFirst() {
        assertAgree(
                0,
                on ->
                        Ops.at(on.create(new double[] {0}), new NDIndex("{}", whole(on, 1, 200)))
                                .multiply(on.ones(new Shape(200), DataType.FLOAT64).mul(1e10)));
    }

    @Test
    void repeatedIndicesAddUpInOrder() {
        assertAgree(
                0,
                on ->
                        Ops.at(uniform(on, 40, 5), new NDIndex("{}", whole(on, 40, 3000)))
                                .add(uniform(on, 3000, 5)));
        assertAgree(0, on -> uniform(on, 70, 90).gt(0).nonzero());
    }

    @ParameterizedTest
    @ValueSource(ints = {100, 1001, 1020, 4100, 17_001, 17_004})
    void longRows(int width) {
        assertAgree(1e-5, on -> uniform(on, 3, width).mul(9).logSoftmax(1));
        assertAgree(1e-5, on -> Ops.rmsNorm(uniform(on, 3, width), uniform(on, width), 1e-5f));
        assertAgree(
                1e-5,
                on ->
                        Ops.layerNorm(
                                uniform(on, 3, width).add(2),
                                uniform(on, width + 1).get("1:"),
                                uniform(on, width),
                                1e-5f));
        assertAgree(1e-3, on -> uniform(on, width, 3).toType(DataType.FLOAT16, false).softmax(0));
        assertAgree(
                2e-5,
                on -> {
                    NDArray cotangent = uniform(on, 3, width);
                    NDList gradients =
                            Transforms.OfList.grad(
                                            own ->
                                                    Ops.layerNorm(
                                                                    own.get(0),
                                                                    own.get(1),
                                                                    own.get(2),
                                                                    1e-5f)
                                                            .mul(cotangent)
                                                            .sum())
                                    .apply(
                                            new NDList(
                                                    uniform(on, 3, width),
                                                    uniform(on, width),
                                                    uniform(on, width)));
                    return gradients.head().concat(gradients.get(1).stack(gradients.get(2)));
                });
    }

    @ParameterizedTest
    @CsvSource({"900, 6", "7, 400", "3, 1024", "2, 2405", "3, 641", "1, 3844", "1, 131072"})
    void fourierTransformsOfAnyLength(long rows, long len) {
        double unit = Math.sqrt(len);
        assertAgree(
                3e-6, on -> large(on, DataType.FLOAT32, len, rows).fft(len, 0).real().div(unit));
        assertAgree(
                3e-6,
                on ->
                        large(on, DataType.FLOAT32, rows, len, 2)
                                .complex()
                                .ifft(len, 1)
                                .real()
                                .mul(unit));
    }

    @Test
    void aLargeComposedFunctionIsOneKernel() {
        assertAgree(1e-6, on -> Activation.selu(large(on, DataType.FLOAT32, 140_000)));
        assertAgree(
                1e-6,
                on ->
                        Transforms.grad((NDArray x) -> Activation.selu(x).tanh().sum())
                                .apply(large(on, DataType.FLOAT32, 140_000)));
        if (Shim.isPresent()) {
            NDArray x = large(manager, DataType.FLOAT32, 140_000);
            assertEquals(1, Shim.LAUNCHES.during(() -> Activation.selu(x)));
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {3, 8, 16, 30})
    void shortRows(int width) {
        assertAgree(1e-5, on -> uniform(on, 700, width).mul(9).logSoftmax(1));
        assertAgree(1e-5, on -> Ops.rmsNorm(uniform(on, 700, width), uniform(on, width), 1e-5f));
        assertAgree(1e-5, on -> uniform(on, 700, width).sum(new int[] {1}));
    }

    /** The examples' means differ, so the parts' do too. */
    @ParameterizedTest
    @ValueSource(floats = {1, 1e30f})
    void batchNormOfLongChannels(float unit) {
        assertAgree(
                2e-5,
                on -> {
                    NDArray x =
                            large(on, DataType.FLOAT32, 6, 2, 2100)
                                    .add(uniform(on, 6, 2, 1))
                                    .mul(unit);
                    NDArray cotangent = large(on, DataType.FLOAT32, 6, 2, 2100).add(1);
                    Function<NDList, NDArray> norm =
                            own ->
                                    BatchNorm.batchNorm(
                                                    own.get(0),
                                                    on.zeros(new Shape(2)),
                                                    on.ones(new Shape(2)),
                                                    own.get(1),
                                                    own.get(2),
                                                    1,
                                                    0.9f,
                                                    1e-5f,
                                                    true)
                                            .head();
                    NDList operands = new NDList(x, uniform(on, 2), uniform(on, 2));
                    NDList gradients =
                            Transforms.OfList.grad(own -> norm.apply(own).mul(cotangent).sum())
                                    .apply(operands);
                    return norm.apply(operands)
                            .concat(gradients.head().mul(unit))
                            .flatten()
                            .concat(gradients.get(1).concat(gradients.get(2)).div(12_600));
                });
    }

    @ParameterizedTest
    @ValueSource(strings = {"...", "1:", ":, 4:", ":, 1:17", ":, ::2"})
    void wholeRowsAreTakenFromAnyLayout(String index) {
        for (DataType type : new DataType[] {DataType.FLOAT32, DataType.UINT8}) {
            assertAgree(
                    0,
                    on ->
                            Ops.take(
                                    whole(on, 100, 9, 32).toType(type, false).get(index),
                                    whole(on, 8, 20),
                                    0));
        }
    }

    @Test
    void products() {
        assertAgree(0, on -> whole(on, 99, 2, 35, 40).matMul(whole(on, 99, 2, 40, 33)));
        assertAgree(1e-5, on -> uniform(on, 1, 3, 40, 9).matMul(uniform(on, 2, 1, 9, 20)));
        assertAgree(
                1e-5, on -> uniform(on, 41, 30).get("1:").transpose().matMul(uniform(on, 40, 7)));
        for (long rows : new long[] {3, 9}) {
            assertAgree(
                    1e-4,
                    on -> {
                        NDList weight = Ops.quantize(whole(on, 16, 20, 640).div(8f), 32, 4);
                        return Ops.quantizedMatMul(
                                uniform(on, rows, 640),
                                weight.get(0),
                                weight.get(1),
                                weight.get(2),
                                true,
                                32,
                                4);
                    });
            assertAgree(
                    1e-4,
                    on -> {
                        NDArray weight = uniform(on, 20, 301).toType(DataType.BFLOAT16, false);
                        return Ops.linear(
                                uniform(on, rows, 301),
                                weight,
                                uniform(on, 20),
                                FusedActivation.GELU,
                                uniform(on, rows, 20));
                    });
        }
        assertAgree(
                1e-5,
                on ->
                        Conv2d.conv2d(
                                        uniform(on, 3, 4, 17, 15),
                                        uniform(on, 6, 2, 3, 3),
                                        null,
                                        new Shape(2, 1),
                                        new Shape(1, 2),
                                        new Shape(1, 2),
                                        2)
                                .head());
    }

    /** The CPU has float64 for these. */
    @ParameterizedTest
    @ValueSource(ints = {-120, -60, 0, 60, 126})
    void float32KeepsItsDigitsAtAnyMagnitude(int exponent) {
        float unit = Math.scalb(1f, exponent);
        int[] rows = {1};
        assertAgree(1e-5, on -> uniform(on, 3, 9000).mul(unit).mean(rows).div(unit).mul(100));
        assertAgree(1e-5, on -> uniform(on, 3, 40).mul(unit / 4).norm(rows).div(unit));
        assertAgree(1e-6, on -> uniform(on, 40).mul(unit / 4).cumSum(0).div(unit));
        assertAgree(
                0,
                on -> Ops.floorDivide(uniform(on, 99).mul(unit), uniform(on, 99).mul(unit / 64)));
        assertAgree(
                1e-6,
                on -> {
                    NDArray factors = uniform(on, 2, 3000).div(50).add(1);
                    return factors.get(0).mul(unit).concat(factors.get(1).div(unit)).prod();
                });
        assertAgree(
                1e-6,
                on ->
                        uniform(on, 9, 2)
                                .mul(unit)
                                .complex()
                                .div(uniform(on, 9, 2).add(2).mul(unit).complex())
                                .real());
    }

    @Test
    void largeIntegersAndPositionsStayExact() {
        assertAgree(0, on -> on.create(new long[] {(1L << 40) + 3, -(1L << 40)}).mean());
        for (double offset : new double[] {0, 1e7 + 0.5, -3}) {
            assertAgree(
                    1e-6,
                    on ->
                            Ops.rope(
                                    uniform(on, 2, 5, 11),
                                    8,
                                    offset > 0,
                                    1e4,
                                    0.7,
                                    on.create(offset)));
        }
    }

    @Test
    void aSeedGivesTheSameSynapses() {
        for (Weights weights :
                List.of(Weights.constant(0.5), Weights.uniform(-1, 2), Weights.normal(0.1, 2))) {
            for (Streams side : Streams.values()) {
                long[] sizes =
                        side == Streams.INPUTS ? new long[] {2500, 40} : new long[] {40, 2500};
                Connectivity matrix =
                        Connectivity.of(new Shape(sizes), 0.3, weights, 11).withStreams(side);
                assertArrayEquals(
                        matrix.toDense(cpu).toByteArray(), matrix.toDense(manager).toByteArray());
                assertAgree(1e-3, on -> matrix.multiplyEvents(uniform(on, 2, sizes[1]).gt(0.5)));
                assertAgree(1e-3, on -> matrix.multiply(uniform(on, sizes[1])));
            }
        }
    }
}
