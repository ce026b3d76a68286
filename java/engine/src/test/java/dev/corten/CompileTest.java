package dev.corten;

import static dev.corten.Transforms.compile;
import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.training.ParameterStore;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiFunction;
import java.util.function.BinaryOperator;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;

@Tag("device")
class CompileTest extends WithManager {

    private static final List<BinaryOperator<NDArray>> STEPS =
            List.of(
                    NDArray::add,
                    NDArray::sub,
                    NDArray::mul,
                    NDArray::maximum,
                    (a, b) -> b.sub(a),
                    (a, b) -> b.minimum(a),
                    (a, b) -> a.mul(a),
                    (a, b) -> b.div(a),
                    (a, b) -> a.log(),
                    (a, b) -> Activation.relu(a),
                    (a, b) -> Activation.sigmoid(a),
                    (a, b) -> Ops.rsqrt(a),
                    (a, b) -> Ops.reciprocal(a),
                    (a, b) -> a.div(b.abs().add(1)),
                    (a, b) -> a.tanh(),
                    (a, b) -> a.abs().sqrt(),
                    (a, b) -> a.mul(0.3),
                    (a, b) -> NDArrays.where(a.gt(b), a, b.neg()),
                    (a, b) -> a.clip(-2, 2).exp(),
                    (a, b) -> a.lt(b).toType(b.getDataType(), true));

    private final NDArray x = manager.arange(3f);

    @Test
    void eachSignatureIsTracedOnce() {
        AtomicInteger traces = new AtomicInteger();
        Compiled<NDArray> twice =
                compile(
                        v -> {
                            traces.incrementAndGet();
                            return v.add(v);
                        });
        for (NDArray argument :
                List.of(x, x.add(1), x.flip(0), x.get(":2"), manager.arange(3), x)) {
            assertEquals(argument.mul(2), twice.apply(argument));
        }
        assertEquals(3, traces.get());
        twice.close();
        assertRefused(
                IllegalStateException.class,
                () -> twice.apply(x),
                "the compiled function is closed");
    }

    /** The steps that are neither inputs nor views, without the numbers of values. */
    private static List<String> kernels(UnaryOperator<NDArray> function, NDArray argument) {
        try (Compiled<NDArray> compiled = compile(function)) {
            assertClose(function.apply(argument), compiled.apply(argument), 1e-5);
            return compiled.describe(argument)
                    .lines()
                    .map(line -> line.replaceAll(".* = |%\\d+,? ?", ""))
                    .filter(step -> step.matches("(?!reshape|transpose|broadcast)\\w+\\(.*"))
                    .toList();
        }
    }

    @Test
    void aLayerAndWhatFollowsItAreOneKernel() {
        ParameterStore store = new ParameterStore(manager, false);
        Block linear = Linear.builder().setUnits(5).build();
        Block convolution =
                new SequentialBlock()
                        .add(
                                Conv2d.builder()
                                        .setFilters(4)
                                        .setKernelShape(new Shape(3, 3))
                                        .optPadding(new Shape(1, 1))
                                        .build())
                        .add(BatchNorm.builder().build());
        for (Block block : List.of(linear, convolution)) {
            NDArray input =
                    manager.randomNormal(block == linear ? new Shape(3, 5) : new Shape(2, 4, 6, 6));
            block.initialize(manager, DataType.FLOAT32, input.getShape());
            List<String> steps =
                    kernels(
                            v ->
                                    Activation.relu(
                                            block.forward(store, new NDList(v), false)
                                                    .head()
                                                    .add(v)),
                            input);
            assertEquals(1, steps.size(), steps::toString);
            assertTrue(steps.get(0).endsWith(".residual().relu()"), steps::toString);
        }
    }

    /** Random graphs over dense, transposed and broadcast operands. */
    @ParameterizedTest
    @ValueSource(strings = {"FLOAT32", "FLOAT64", "FLOAT16"})
    void fusionChangesNoResult(DataType type) {
        String best = Corten.instructionSet();
        try {
            for (String instructionSet : Corten.instructionSets()) {
                Corten.setInstructionSet(instructionSet);
                try (NDManager scope = manager.newSubManager()) {
                    checkRandomGraphs(type, scope);
                }
            }
        } finally {
            Corten.setInstructionSet(best);
        }
    }

    private static void checkRandomGraphs(DataType type, NDManager manager) {
        Engine.getInstance().setRandomSeed(1);
        for (int seed = 0; seed < 60; seed++) {
            long rows = new long[] {0, 1, 7, 90}[seed % 4];
            long columns = new long[] {1, 33, 517}[seed % 3];
            NDList arguments =
                    new NDList(
                            Stream.of(
                                            manager.randomNormal(new Shape(rows, columns)),
                                            manager.randomNormal(new Shape(columns, rows))
                                                    .transpose(),
                                            manager.randomNormal(new Shape(rows, 1)),
                                            manager.randomNormal(new Shape(columns)))
                                    .map(array -> array.toType(type, false))
                                    .toList());
            Function<NDList, NDList> function = randomGraph(seed);
            try (Compiled<NDList> compiled = Transforms.OfList.compile(function)) {
                NDList actual = compiled.apply(arguments);
                NDList expected = function.apply(arguments);
                for (int result = 0; result < expected.size(); result++) {
                    assertClose(expected.get(result), actual.get(result), 0);
                }
            }
        }
    }

    private static Function<NDList, NDList> randomGraph(int seed) {
        return arguments -> {
            Random random = new Random(seed);
            NDList values = new NDList(arguments);
            for (int step = 0; step < 14; step++) {
                NDArray recent = values.get(values.size() - 1 - random.nextInt(2));
                values.add(
                        STEPS.get(random.nextInt(STEPS.size()))
                                .apply(recent, values.get(random.nextInt(values.size()))));
            }
            return new NDList(
                    values.get(values.size() - 1), values.get(random.nextInt(values.size())));
        };
    }

    @Test
    void aChainMayEndInAReduction() {
        NDArray matrix = manager.linspace(-1, 2, 300 * 701).reshape(300, 701);
        List<UnaryOperator<NDArray>> reductions =
                List.of(
                        NDArray::mean,
                        NDArray::max,
                        v -> v.mean(new int[] {0}),
                        v -> v.mean(new int[] {1}, true),
                        v -> v.min(new int[] {1}));
        for (UnaryOperator<NDArray> reduction : reductions) {
            UnaryOperator<NDArray> function = v -> reduction.apply(v.mul(v).add(1).tanh());
            try (Compiled<NDArray> compiled = compile(function)) {
                assertClose(function.apply(matrix), compiled.apply(matrix), 1e-6);
            }
        }
    }

    @Test
    void deadWorkNeverRuns() {
        NDArray zero = manager.create(0);
        try (Compiled<NDArray> compiled =
                compile(
                        v -> {
                            v.mod(v);
                            return v.add(1);
                        })) {
            assertValues(compiled.apply(zero), 1);
        }
    }

    @Test
    void randomDrawsDifferBetweenCallsAndFollowTheSeed() {
        try (Compiled<NDArray> noise =
                compile(
                        v ->
                                v.add(manager.randomNormal(v.getShape()))
                                        .sub(manager.randomNormal(v.getShape())))) {
            Engine.getInstance().setRandomSeed(3);
            NDArray first = noise.apply(x);
            assertFalse(first.allClose(x));
            assertNotEquals(first, noise.apply(x));
            Engine.getInstance().setRandomSeed(3);
            assertEquals(first, noise.apply(x));
        }
    }

    @Test
    void tracedValuesCannotBeReadAndCapturedArraysCannotBeChanged() {
        try (Compiled<NDArray> reading = compile(v -> v.mul(v.getFloat(0)));
                Compiled<NDArray> changing = compile(v -> v.add(x.addi(1)))) {
            assertRefused(
                    IllegalStateException.class,
                    () -> reading.apply(x),
                    "cannot read the traced array");
            assertRefused(
                    IllegalStateException.class,
                    () -> changing.apply(x),
                    "cannot change a captured array");
        }
        assertValues(x, 0, 1, 2);
    }

    @Test
    void aCompiledFunctionSeesAndUpdatesAVariable() {
        try (Variable total = new Variable("total", x);
                Compiled<NDArray> step =
                        compile(
                                v -> {
                                    total.update(old -> old.add(v));
                                    return total.get().sum();
                                })) {
            NDArray first = total.get(manager);
            assertValues(step.apply(x), 6);
            assertValues(step.apply(x), 9);
            total.set(x.neg());
            assertValues(step.apply(x), 0);
            assertValues(total.get(manager), 0, 0, 0);
            assertValues(first, 0, 1, 2);
        }
    }

    @Test
    void aTrainingStepCompilesWholeInFlatMemory() {
        NDArray target = manager.linspace(-1, 1, 100);
        try (Variable weights = new Variable("weights", target.zerosLike());
                Compiled<NDList> step =
                        Transforms.OfList.compile(
                                none -> {
                                    weights.update(
                                            old ->
                                                    old.sub(
                                                            Transforms.grad(
                                                                            w ->
                                                                                    w.sub(target)
                                                                                            .square()
                                                                                            .sum())
                                                                    .apply(old)
                                                                    .mul(0.1)));
                                    return new NDList();
                                })) {
            step.apply(new NDList());
            List<Long> before = Checks.usage();
            for (int count = 0; count < 100; count++) {
                step.apply(new NDList());
            }
            assertEquals(before, Checks.usage());
            assertClose(target, weights.get(manager), 1e-6);
        }
    }

    @Test
    void aVariableKeepsItsValueWhenAnUpdateIsRefusedOrACallFails() {
        try (Variable count = new Variable("count", manager.create(1));
                Compiled<NDArray> step =
                        compile(
                                v -> {
                                    count.update(old -> old.add(1));
                                    return v.mod(v);
                                })) {
            assertRefused(
                    IllegalArgumentException.class,
                    () -> count.set(manager.arange(2)),
                    "count",
                    "(2)");
            assertRefused(
                    IllegalArgumentException.class,
                    () -> count.set(manager.create(1f)),
                    "count",
                    "float32");
            assertRefused(
                    IllegalArgumentException.class,
                    () -> step.apply(manager.create(0)),
                    "division by zero");
            assertValues(count.get(manager), 1);
        }
    }

    @Test
    void threadsShareACompiledFunction() {
        try (Compiled<NDArray> compiled = compile(v -> v.mul(2).add(1).sum())) {
            IntStream.range(0, 500)
                    .parallel()
                    .forEach(
                            index -> {
                                int size = index % 9;
                                assertValues(
                                        compiled.apply(manager.arange((float) size)), size * size);
                            });
        }
    }

    @Test
    void batchNormKeepsItsStatisticsUpToDate() {
        NDArray[] mean = {manager.zeros(new Shape(2)), manager.zeros(new Shape(2))};
        NDArray[] variance = {manager.ones(new Shape(2)), manager.ones(new Shape(2))};
        BiFunction<Integer, Boolean, UnaryOperator<NDArray>> layer =
                (copy, training) ->
                        x ->
                                BatchNorm.batchNorm(
                                                x,
                                                mean[copy],
                                                variance[copy],
                                                null,
                                                null,
                                                1,
                                                0.5f,
                                                1e-5f,
                                                training)
                                        .head();
        try (Compiled<NDArray> infer = compile(layer.apply(0, false));
                Compiled<NDArray> train = compile(layer.apply(0, true))) {
            for (int step = 0; step < 4; step++) {
                NDArray x = manager.arange(6f).reshape(3, 2).mul(step + 1);
                assertClose(layer.apply(1, false).apply(x), infer.apply(x), 1e-5);
                assertClose(
                        layer.apply(1, true).apply(x),
                        (step % 2 == 0 ? train : layer.apply(0, true)).apply(x),
                        1e-5);
                assertClose(mean[1], mean[0], 1e-5);
            }
        }
    }

    @Test
    void aVariableCannotBeMadeWhileTracing() {
        try (Compiled<NDArray> function =
                compile(x -> new Variable("count", manager.create(0f)).get())) {
            assertRefused(
                    IllegalStateException.class,
                    () -> function.apply(manager.create(1f)),
                    "'count'",
                    "outside");
        }
    }

    @Test
    void anUpdateOfAVariableLeavesNothingInOtherManagers() {
        NDArray step = manager.create(2f);
        Variable total = new Variable("total", step);
        List<Long> before = Checks.usage();
        total.update(step::add);
        assertEquals(before, Checks.usage());
        assertValues(total.get(), 4);
    }

    @Test
    void aChainThatBypassesTheCachesGivesEveryResult() {
        UnaryOperator<NDList> chain =
                all -> {
                    NDArray first = all.get(0).add(all.get(1));
                    return new NDList(first, first.mul(3).sub(all.get(0)));
                };
        for (int width : new int[] {2048, 2051}) {
            NDList operands =
                    new NDList(
                            manager.arange(2200f * width).reshape(-1, width),
                            manager.arange((float) width));
            try (Compiled<NDList> compiled = Transforms.OfList.compile(chain::apply)) {
                assertEquals(chain.apply(operands), compiled.apply(operands));
            }
        }
    }
}
