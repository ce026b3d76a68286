package dev.corten;

import static dev.corten.testing.Checks.assertValues;
import static dev.corten.testing.Checks.doubles;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.pooling.Pool;

import dev.corten.events.Connectivity;
import dev.corten.events.Weights;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.util.Arrays;
import java.util.Random;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/** Results that fit their dtype, although a plain formula overflows or underflows on the way. */
class ExtremeValuesTest extends WithManager {

    private static final int[] FIRST = {0};
    private static final int[] LAST = {-1};

    /** A function of a matrix with {@code f(c x) = c^degree f(x)}. */
    record Homogeneous(String name, int degree, UnaryOperator<NDArray> function) {
        @Override
        public String toString() {
            return name;
        }
    }

    static Stream<Homogeneous> functions() {
        Shape two = new Shape(2);
        Shape none = new Shape(0);
        return Stream.of(
                new Homogeneous("norm", 1, NDArray::norm),
                new Homogeneous("norm of columns", 1, x -> x.norm(FIRST)),
                new Homogeneous("3-norm", 1, x -> x.norm(3, LAST, false)),
                new Homogeneous("-2-norm", 1, x -> x.norm(-2, LAST, false)),
                new Homogeneous("spectral norm", 1, x -> x.norm(2, new int[] {0, 1}, false)),
                new Homogeneous("complex norm", 1, x -> x.reshape(-1, 2).complex().norm()),
                new Homogeneous("normalize", 0, x -> x.normalize(2, 1, 0)),
                new Homogeneous("normalize by sum", 0, x -> x.normalize(1, 0, 0)),
                new Homogeneous("std", 1, x -> Ops.std(x, FIRST, false, 1)),
                new Homogeneous("layerNorm", 0, x -> Ops.layerNorm(x, null, null, 0)),
                new Homogeneous("rmsNorm", 0, x -> Ops.rmsNorm(x, null, 0)),
                new Homogeneous("batchNorm", 0, ExtremeValuesTest::batchNorm),
                new Homogeneous("batchNorm of planes", 0, x -> batchNorm(x.reshape(2, 2, -1))),
                new Homogeneous(
                        "lpPool", 1, x -> Pool.lpPool1d(x.expandDims(0), 2, two, two, none, false)),
                new Homogeneous("atan2", 0, x -> x.atan2(x.flip(0))),
                new Homogeneous("qr", 1, x -> Ops.qr(x.transpose()).get(1).abs()),
                new Homogeneous("eigh", 1, x -> Ops.eigh(x.get(":, :4"), false).head()),
                new Homogeneous("solve", 0, x -> Ops.solve(x.get(":, :4"), x.get(":, 4:6"))));
    }

    private static NDArray batchNorm(NDArray x) {
        NDArray ones = x.getManager().ones(new Shape(x.size(1)), x.getDataType());
        NDArray zeros = ones.zerosLike();
        return BatchNorm.batchNorm(
                        x, zeros.duplicate(), ones.duplicate(), ones, zeros, 1, 1, 0, true)
                .head();
    }

    private NDArray random(Shape shape, DataType type) {
        double[] values = new Random(1).doubles(shape.size(), -1, 1).toArray();
        return manager.create(values, shape).toType(type, false);
    }

    private static void assertScaled(NDArray plain, double factor, NDArray actual) {
        double[] expected = doubles(plain);
        double largest = Arrays.stream(expected).map(Math::abs).max().orElseThrow();
        assertTrue(largest > 0 && Double.isFinite(largest));
        assertArrayEquals(
                expected,
                Arrays.stream(doubles(actual)).map(value -> value / factor).toArray(),
                largest * (actual.getDataType() == DataType.FLOAT64 ? 1e-11 : 1e-5));
    }

    private static void assertNear(double expected, NDArray actual) {
        for (double value : doubles(actual)) {
            assertEquals(expected, value, 1e-6 * Math.abs(expected));
        }
    }

    /** The operation table checks each function at ordinary sizes against its reference. */
    @ParameterizedTest
    @MethodSource("functions")
    void resultsAndGradientsScaleWithTheInput(Homogeneous each) {
        checkScaling(each, DataType.FLOAT32, 100);
        if (!each.name().startsWith("complex")) {
            checkScaling(each, DataType.FLOAT64, 900);
        }
    }

    @Test
    @Tag("device")
    void kernelsOfTheirOwnScaleOnEveryDevice() {
        functions()
                .filter(each -> each.name().matches("norm.*s|layerNorm|.*planes"))
                .forEach(this::resultsAndGradientsScaleWithTheInput);
    }

    private void checkScaling(Homogeneous each, DataType type, int exponent) {
        UnaryOperator<NDArray> function = each.function();
        NDArray x = random(new Shape(4, 20), type);
        NDArray plain = function.apply(x);
        NDArray weights = random(plain.getShape(), plain.getDataType()).flip(0).add(2);
        UnaryOperator<NDArray> gradient =
                Transforms.grad(y -> function.apply(y).mul(weights).sum());
        try (Compiled<NDArray> compiled = Transforms.compile(y -> function.apply(y.neg().neg()))) {
            for (double factor :
                    new double[] {Math.scalb(1.0, exponent), Math.scalb(1.0, -exponent)}) {
                NDArray scaled = x.mul(factor);
                double expected = Math.pow(factor, each.degree());
                assertScaled(plain, expected, function.apply(scaled));
                assertScaled(plain, expected, compiled.apply(scaled));
                NDArray both = Transforms.vmap(function).apply(x.stack(scaled));
                assertScaled(plain, 1, both.get(0));
                assertScaled(plain, expected, both.get(1));
                assertScaled(gradient.apply(x), expected / factor, gradient.apply(scaled));
            }
        }
    }

    @Test
    @Tag("device")
    void sumsAndProductsPassTheEndOfTheRangeAndComeBack() {
        assertNear(5e19, manager.create(new float[] {3e19f, 4e19f}).norm());
        assertNear(5e-30, manager.create(new float[] {3e-30f, 4e-30f}).norm());
        NDArray large = manager.create(new float[] {3e38f, 3e38f, -3e38f});
        assertNear(3e38, large.sum());
        assertNear(3e38, large.cumSum().get(-1));
        assertNear(1e38, large.mean());
        assertNear(Math.sqrt(8) * 1e38, Ops.std(large, null, false, 0));
        assertNear(Math.sqrt(1.0 / 3), large.normalize(2, 0, 1e-12).abs());
        assertNear(Math.sqrt(0.5), Ops.layerNorm(large, null, null, 1e-5).get(0));
        assertNear(Math.sqrt(0.5), batchNorm(large.tile(16).reshape(1, 1, -1)).max());
        Shape two = new Shape(2);
        assertNear(
                3e38, Pool.avgPool1d(large.reshape(1, 1, 3), two, two, new Shape(0), false, true));
        assertNear(
                2.25e38, Ops.var(manager.create(new float[] {1.5e19f, -1.5e19f}), null, false, 0));
        assertNear(1e308, manager.create(new double[] {1e308, 1e308}).mean());
        NDArray factors = manager.create(new float[] {1e30f, 1e-30f, 1e30f, 1e-30f});
        assertNear(1, factors.prod());
        assertNear(1, factors.sort().cumProd(0).get(-1));
    }

    @Test
    void noWiderTypeIsNeeded() {
        NDArray factors = manager.create(new double[] {1e300, 1e300, 1e-300, 1e-300});
        assertNear(1, factors.prod());
        assertNear(1, factors.flip(0).cumProd(0).get(-1));
        assertNear(1, factors.reshape(4, 1).repeat(1, 40).prod(FIRST));
        assertNear(1, Ops.det(Ops.diag(factors, 0)));
        NDArray terms = manager.create(new double[] {1e308, 1e308, -1e308});
        assertNear(1e308, terms.sum());
        assertValues(terms.cumSum(), 1e308, Double.POSITIVE_INFINITY, 1e308);
        assertValues(
                Ops.linspace(manager, -1e308, 1e308, 3, true, DataType.FLOAT64), -1e308, 0, 1e308);
    }

    @Test
    void determinants() {
        NDArray diagonal = manager.create(new float[] {1e30f, 1e30f, 1e-30f, 1e-30f});
        assertNear(1, Ops.det(Ops.diag(diagonal, 0)));
        assertNear(1, Ops.det(Ops.diag(diagonal.flip(0), 0).toType(DataType.COMPLEX64, false)));
        assertNear(1, Ops.det(manager.create(new float[][] {{1e30f, 1e30f}, {1e-30f, 2e-30f}})));
        assertNear(
                1,
                Ops.det(Ops.diag(manager.create(new float[] {1e3f, 1e-3f}).repeat(14), 0)).round());
        assertNear(1e-30, Transforms.grad(x -> Ops.det(Ops.diag(x, 0))).apply(diagonal.get("2:")));
        assertNear(1, Ops.diag(Ops.diag(diagonal, 0).inverse(), 0).mul(diagonal));
    }

    @Test
    @Tag("device")
    void aLargeMeanDoesNotPassForASpread() {
        NDArray constant = manager.full(new Shape(1001), 1.1e30f);
        assertValues(Ops.var(constant, null, false, 0), 0);
        assertValues(Ops.layerNorm(constant.div(1e15f), null, null, 1e-5).abs().max(), 0);
        assertValues(Ops.var(manager.create(new float[] {1e8f, 1e8f + 8}), null, false, 0), 16);
    }

    @Test
    void infinitiesAndZerosStayWhatTheyAre() {
        double infinity = Double.POSITIVE_INFINITY;
        NDArray rows =
                manager.create(new double[][] {{0, 0, 0}, {1, infinity, 2}, {1, Double.NaN, 2}});
        assertValues(rows.norm(LAST), 0, infinity, Double.NaN);
        assertValues(rows.norm(3, LAST, false), 0, infinity, Double.NaN);
        assertValues(rows.mean(LAST), 0, infinity, Double.NaN);
        assertValues(rows.prod(LAST), 0, infinity, Double.NaN);
        assertValues(Transforms.grad(NDArray::norm).apply(rows.get(0)), 0, 0, 0);
    }

    @Test
    void elementwiseFunctionsAndSlopes() {
        NDArray large = manager.create(1e30f);
        assertNear(1e-30, Transforms.grad(NDArray::asinh).apply(large));
        NDArray one = manager.ones(new Shape(1, 1));
        UnaryOperator<NDArray> gelu =
                x -> Ops.linear(x, one, null, FusedActivation.GELU_TANH, null).sum();
        assertNear(1, Transforms.grad(gelu).apply(large.reshape(1, 1)));
        assertValues(manager.create(new float[] {-1000, 1}).complex().tanh().real(), -1, 0);
    }

    @Test
    void drawsSpanTheWholeRange() {
        NDArray draws = manager.randomUniform(-3e38f, 3e38f, new Shape(1000));
        assertTrue(draws.max().getFloat() > 2e38f && draws.min().getFloat() < -2e38f);
        assertEquals(0, draws.mean().getFloat(), 5e37);

        double factor = Math.scalb(1.0, 127);
        Connectivity small =
                Connectivity.of(new Shape(30, 40), 0.2, Weights.uniform(-1.75, 1.75), 7);
        NDArray x = random(new Shape(40), DataType.FLOAT32).div(4);
        NDArray high = manager.create((float) (1.75 * factor));
        for (Weights weights :
                new Weights[] {
                    Weights.uniform(-1.75 * factor, 1.75 * factor),
                    Weights.uniform(high.neg(), high)
                }) {
            Connectivity large = small.withWeights(weights);
            assertEquals(small.toDense(manager).mul(factor), large.toDense(manager));
            assertEquals(small.multiply(x).mul(factor), large.multiply(x));
        }
    }

    @Test
    @Tag("device")
    void aLongScanDoesNotDrift() {
        // The GPU's shim runs its threads one by one.
        int length = manager.getDevice().isGpu() ? 20_000 : 1_000_000;
        NDArray tenths = manager.full(new Shape(length, 2), 0.1f);
        assertNear(length / 10.0, tenths.cumSum(0).get(-1));
        assertNear(length / 10.0, Ops.cumSum(tenths.transpose(), 1, true, true).get(":, 0"));
        assertNear((length - 1) / 10.0, Ops.cumSum(tenths, 0, false, false).get(-1));
        NDArray factors = manager.full(new Shape(length, 2), 1.00001f);
        assertNear(Math.pow(1.00001f, length), factors.cumProd(0).get(-1));
        assertNear(Math.pow(1.00001f, length), factors.prod(FIRST));
    }

    @Test
    void manyTermsInOnePlaceDoNotDrift() {
        int count = 1_000_000;
        NDArray tenths = manager.full(new Shape(count), 0.1f);
        NDArray places = manager.arange(count).mod(2).mul(5);
        assertNear(1e5, tenths.toType(DataType.COMPLEX64, false).cumSum().get(-1));
        assertNear(1e5, Transforms.grad(x -> x.cumSum().mul(0.1f).sum()).apply(tenths).get(0));
        for (int size : new int[] {6, 2 * count}) {
            NDArray sums =
                    Ops.at(manager.ones(new Shape(size)), new NDIndex("{}", places)).add(tenths);
            assertValues(sums.get(":6"), 50_001, 1, 1, 1, 1, 50_001);
        }
        NDArray table = manager.zeros(new Shape(6));
        assertNear(5e4, Transforms.grad(x -> x.take(places).mul(0.1f).sum()).apply(table).max());
        NDArray sparse = tenths.reshape(1, -1).toSparse(SparseFormat.CSR);
        assertNear(1e5, sparse.matMul(manager.ones(new Shape(count, 1))));
    }
}
