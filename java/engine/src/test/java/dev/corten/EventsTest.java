package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.GradientCollector;

import dev.corten.events.Connectivity;
import dev.corten.events.Spikes;
import dev.corten.events.Streams;
import dev.corten.events.Surrogate;
import dev.corten.events.Weights;

import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.UnaryOperator;

class EventsTest extends WithManager {

    private static final Connectivity SMALL =
            Connectivity.of(new Shape(7, 11), 0.4, Weights.normal(1, 2), 42);
    private static final List<BiFunction<NDArray, NDArray, Weights>> LAWS =
            List.of(
                    (weight, unused) -> Weights.constant(weight),
                    Weights::uniform,
                    Weights::normal);

    /** Functions of an input and two weight parameters, which should agree. */
    private record Twins(Function<NDList, NDList> product, Function<NDList, NDList> dense) {}

    private NDArray sparseWaves(long... shape) {
        return manager.arange((float) new Shape(shape).size()).sin().maximum(0).reshape(shape);
    }

    private NDList arguments() {
        return new NDList(sparseWaves(3, 11), manager.create(-0.5f), manager.create(1.5f));
    }

    private void forEveryProduct(Consumer<Twins> check) {
        for (Streams side : Streams.values()) {
            for (BiFunction<NDArray, NDArray, Weights> law : LAWS) {
                Function<NDList, Connectivity> matrix =
                        all ->
                                SMALL.withStreams(side)
                                        .withWeights(law.apply(all.get(1), all.get(2)));
                BiFunction<NDArray, NDList, NDList> dense =
                        (x, all) ->
                                new NDList(
                                        x.matMul(matrix.apply(all).toDense(manager).transpose()));
                UnaryOperator<NDArray> straightThrough = x -> x.add(x.sign().sub(x).stopGradient());
                check.accept(
                        new Twins(
                                all -> new NDList(matrix.apply(all).multiply(all.head())),
                                all -> dense.apply(all.head(), all)));
                check.accept(
                        new Twins(
                                all -> new NDList(matrix.apply(all).multiplyEvents(all.head())),
                                all -> dense.apply(straightThrough.apply(all.head()), all)));
            }
        }
    }

    private void assertTransformsAsDense(Function<Function<NDList, NDList>, NDList> transform) {
        forEveryProduct(
                twins -> {
                    NDList expected = transform.apply(twins.dense());
                    NDList actual = transform.apply(twins.product());
                    for (int i = 0; i < expected.size(); i++) {
                        assertClose(expected.get(i), actual.get(i), 1e-4);
                    }
                });
    }

    private static UnaryOperator<NDList> gradients(Function<NDList, NDList> function) {
        return Transforms.OfList.grad(all -> function.apply(all).head().sin().sum(), 0, 1, 2);
    }

    @Test
    void aSeedKeepsItsMatrix() {
        assertValues(
                Connectivity.of(new Shape(3, 4), 0.5, Weights.normal(1, 2), 42)
                        .toDense(manager)
                        .transpose(),
                0,
                0,
                1.80684232711792,
                -0.44256722927093506,
                0,
                0.3652392625808716,
                3.5321736335754395,
                0,
                2.5966339111328125,
                0,
                1.421738862991333,
                0);
    }

    @Test
    void gradientsAreThoseOfTheDenseMatrix() {
        assertTransformsAsDense(function -> gradients(function).apply(arguments()));
    }

    @Test
    void tangentsAreThoseOfTheDenseMatrix() {
        NDList tangents =
                new NDList(sparseWaves(3, 11).cos(), manager.create(2f), manager.create(-3f));
        assertTransformsAsDense(
                function -> Transforms.OfList.jvp(function, arguments(), tangents).derivative());
        assertTransformsAsDense(
                function ->
                        Transforms.OfList.jvp(gradients(function), arguments(), tangents)
                                .derivative());
    }

    @Test
    void vmapTakesInputsAndWeightParameters() {
        int fixed = Transforms.UNMAPPED;
        assertTransformsAsDense(
                function ->
                        Transforms.OfList.vmap(gradients(function), 0, fixed, fixed)
                                .apply(arguments()));
        NDList sweep = new NDList(sparseWaves(3, 11), sparseWaves(4).neg(), sparseWaves(4).add(1));
        assertTransformsAsDense(
                function -> Transforms.OfList.vmap(function, fixed, 0, 0).apply(sweep));
    }

    @Test
    void compiledProductsSeeNewArguments() {
        assertTransformsAsDense(
                function -> {
                    try (Compiled<NDList> compiled =
                            Transforms.OfList.compile(gradients(function))) {
                        compiled.apply(
                                new NDList(
                                        manager.ones(new Shape(3, 11)),
                                        manager.create(0f),
                                        manager.create(1f)));
                        return compiled.apply(arguments());
                    }
                });
    }

    @Test
    void theTransposeIsTheAdjoint() {
        Connectivity large =
                Connectivity.of(new Shape(30_000, 20_000), 0.003, Weights.uniform(-1, 1));
        NDArray u = sparseWaves(30_000).toType(DataType.FLOAT64, false);
        NDArray v = sparseWaves(20_000).toType(DataType.FLOAT64, false);
        assertClose(u.dot(large.multiply(v)), large.transpose().multiply(u).dot(v), 1e-9);
    }

    @Test
    void anyValueButZeroIsASpike() {
        NDArray x = sparseWaves(2, 3, 11).mul(-9);
        NDArray expected = SMALL.multiply(x.neq(0).toType(DataType.FLOAT32, false));
        assertEquals(new Shape(2, 3, 7), expected.getShape());
        assertEquals(expected, SMALL.multiplyEvents(x));
        assertEquals(expected, SMALL.multiplyEvents(x.neq(0)));
        assertEquals(expected, SMALL.multiplyEvents(x.floor().toType(DataType.INT32, false)));
    }

    @Test
    void resultsTakeTheDtypeOfTheFloatArrays() {
        NDArray spikes = sparseWaves(11).gt(0);
        for (DataType type : List.of(DataType.FLOAT16, DataType.FLOAT32, DataType.FLOAT64)) {
            Connectivity typed =
                    SMALL.withWeights(Weights.constant(manager.create(0.5f).toType(type, false)));
            assertEquals(type, typed.toDense(manager).getDataType());
            assertEquals(
                    typed.toDense(manager).matMul(spikes.toType(type, false)),
                    typed.multiplyEvents(spikes));
            assertEquals(type, SMALL.multiply(spikes.toType(type, false)).getDataType());
        }
    }

    @Test
    void aConnectivityIsAValue() {
        assertEquals(SMALL, SMALL.transpose().transpose().withWeights(Weights.normal(1, 2)));
        assertEquals(SMALL.hashCode(), SMALL.transpose().transpose().hashCode());
        assertNotEquals(SMALL, SMALL.withStreams(Streams.OUTPUTS));
        Connectivity unseeded = Connectivity.of(SMALL.getShape(), 0.4, SMALL.getWeights());
        assertNotEquals(unseeded, Connectivity.of(SMALL.getShape(), 0.4, SMALL.getWeights()));
        assertEquals(
                unseeded,
                Connectivity.of(SMALL.getShape(), 0.4, SMALL.getWeights(), unseeded.getSeed()));
    }

    @Test
    void memoryDoesNotGrowWithTheSynapses() {
        NDArray spikes = manager.ones(new Shape(20_000), DataType.BOOLEAN);
        for (Streams side : Streams.values()) {
            Corten.resetPeakMemory();
            long before = Corten.memory(manager.getDevice()).liveBytes();
            Connectivity.of(new Shape(20_000, 20_000), 0.01, Weights.normal(0, 1), 1)
                    .withStreams(side)
                    .multiplyEvents(spikes)
                    .close();
            assertTrue(
                    Corten.memory(manager.getDevice()).peakBytes() - before < 20 * spikes.size());
        }
    }

    @Test
    void badArgumentsAreNamed() {
        Class<IllegalArgumentException> illegal = IllegalArgumentException.class;
        Weights one = Weights.constant(1);
        NDArray x = sparseWaves(11);
        for (double probability : new double[] {-0.1, 1.5, Double.NaN}) {
            assertRefused(
                    illegal,
                    () -> Connectivity.of(new Shape(2, 2), probability, one),
                    "probability",
                    "" + probability);
        }
        assertRefused(illegal, () -> Connectivity.of(new Shape(2), 0.5, one), "(outputs, inputs)");
        assertRefused(illegal, () -> SMALL.multiplyEvents(sparseWaves(7)), "length 11", "(7)");
        assertRefused(illegal, () -> SMALL.multiply(manager.create(1f)), "length 11");
        assertRefused(illegal, () -> SMALL.multiply(null), "null");
        assertRefused(illegal, () -> Weights.normal(0, -1), "sigma cannot be -1");
        assertRefused(illegal, () -> Weights.uniform(2, 1), "below low");
        assertRefused(illegal, () -> Weights.constant(Double.NaN), "NaN");
        assertRefused(
                illegal,
                () -> SMALL.withWeights(Weights.uniform(0, 1e300)).multiply(x),
                "1e300",
                "float32");
        assertRefused(illegal, () -> Weights.constant(x), "rank 0");
        Weights negative = Weights.normal(manager.create(0f), manager.create(-1f));
        assertRefused(illegal, () -> SMALL.withWeights(negative).multiply(x), "sigma cannot be -1");
        assertRefused(illegal, () -> Spikes.fire(x, Surrogate.ARCTAN, 0), "sharpness");
    }

    @Test
    void surrogatesAreTheSlopesOfSmoothSteps() {
        NDArray x = manager.create(new double[] {-1e30, -0.7, -0.1, 0, 0.2, 3});
        assertValues(Spikes.fire(x), 0, 0, 0, 1, 1, 1);
        for (Surrogate surrogate : Surrogate.values()) {
            UnaryOperator<NDArray> smooth =
                    switch (surrogate) {
                        case SIGMOID -> v -> v.mul(4).tanh().div(2);
                        case ARCTAN -> v -> v.mul(2 * Math.PI).atan().div(Math.PI);
                        case TRIANGLE ->
                                v ->
                                        v.mul(2)
                                                .clip(-1, 1)
                                                .mul(v.mul(2).clip(-1, 1).abs().div(-2).add(1));
                    };
            UnaryOperator<NDArray> fire = v -> Spikes.fire(v, surrogate, 2);
            NDArray slopes = Transforms.grad(v -> smooth.apply(v).sum()).apply(x);
            assertClose(slopes, Transforms.vmap(Transforms.grad(fire)).apply(x), 1e-12);
            assertClose(slopes, Transforms.jvp(fire, x, x.onesLike()).derivative(), 1e-12);
        }
    }

    @Test
    void aSpikingLayerLearnsItsFiringRate() {
        NDArray weight = manager.create(0f);
        weight.setRequiresGradient(true);
        Connectivity layer =
                Connectivity.of(
                        new Shape(500, 100), 0.2, Weights.normal(weight, manager.create(0.1f)), 1);
        NDArray spikes = sparseWaves(100).gt(0);
        NDArray rate = null;
        for (int step = 0; step < 100; step++) {
            try (GradientCollector collector = manager.getEngine().newGradientCollector()) {
                collector.zeroGradients();
                rate = Spikes.fire(layer.multiplyEvents(spikes).sub(1)).mean();
                collector.backward(rate.sub(0.6).square());
            }
            weight.subi(weight.getGradient().mul(0.01));
        }
        assertEquals(0.6, rate.getFloat(), 0.02);
    }
}
