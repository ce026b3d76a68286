package dev.corten;

import static dev.corten.Transforms.checkpoint;
import static dev.corten.Transforms.compile;
import static dev.corten.Transforms.customVjp;
import static dev.corten.Transforms.grad;
import static dev.corten.Transforms.hessian;
import static dev.corten.Transforms.jacobianForward;
import static dev.corten.Transforms.jacobianReverse;
import static dev.corten.Transforms.jvp;
import static dev.corten.Transforms.valueAndGrad;
import static dev.corten.Transforms.vjp;
import static dev.corten.Transforms.vmap;
import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;

import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Transforms.OfList;
import dev.corten.internal.bridge.Native;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.UnaryOperator;

@Tag("device")
class TransformsTest extends WithManager {

    private final NDArray x = manager.create(new double[] {1, 2, 3});

    /** Each calls a function of an array through one transform, and frees what that holds. */
    static List<BiFunction<UnaryOperator<NDArray>, NDArray, NDArray>> callers() {
        return List.of(
                (f, at) -> grad(f.andThen(NDArray::sum)).apply(at),
                (f, at) -> jvp(f, at, at).derivative(),
                (f, at) -> {
                    try (Pullback<NDArray> pullback = vjp(f, at)) {
                        return pullback.apply(at);
                    }
                },
                (f, at) -> vmap(f).apply(at),
                (f, at) -> hessian(f.andThen(NDArray::sum)).apply(at),
                (f, at) -> grad(checkpoint(f).andThen(NDArray::sum)).apply(at),
                (f, at) -> {
                    try (Compiled<NDArray> compiled = compile(vmap(grad(f)))) {
                        return compiled.apply(at);
                    }
                });
    }

    @Test
    void derivativesOfACube() {
        UnaryOperator<NDArray> cubes = v -> v.mul(v).mul(v);
        Function<NDArray, NDArray> total = cubes.andThen(NDArray::sum);
        try (ValueAndDerivative<NDArray, NDArray> both = valueAndGrad(total).apply(x)) {
            assertValues(both.value(), 36);
            assertValues(both.derivative(), 3, 12, 27);
        }
        assertValues(vmap(grad(grad(cubes))).apply(x), 6, 12, 18);
        assertValues(jvp(vmap(cubes), x, x).derivative(), 3, 24, 81);
        assertValues(hessian(total).apply(x), 6, 0, 0, 0, 12, 0, 0, 0, 18);
        try (Pullback<NDArray> pullback = vjp(cubes, x)) {
            assertValues(pullback.apply(x), 3, 24, 81);
            assertValues(pullback.apply(x.onesLike()), 3, 12, 27);
        }
    }

    @Test
    void theJacobianOfAProductIsItsMatrix() {
        NDArray matrix = manager.arange(6f).reshape(2, 3).toType(DataType.FLOAT64, false);
        assertEquals(matrix, jacobianForward(matrix::matMul).apply(x));
        assertEquals(matrix, jacobianReverse(matrix::matMul).apply(x));
    }

    @Test
    void transformsNestInEveryOrder() {
        List<UnaryOperator<UnaryOperator<NDArray>>> differentiating =
                List.of(
                        f -> grad(f.andThen(NDArray::sum)),
                        f -> v -> jvp(f, v, v.onesLike()).derivative());
        List<UnaryOperator<UnaryOperator<NDArray>>> all = new ArrayList<>(differentiating);
        all.add(Transforms::checkpoint);
        all.add(f -> v -> vmap(f).apply(v.stack(v.neg())).get(0));
        all.add(
                f ->
                        v -> {
                            try (Compiled<NDArray> compiled = compile(f)) {
                                return compiled.apply(v);
                            }
                        });
        for (int order = 0; order < 625; order++) {
            UnaryOperator<NDArray> function = v -> v.mul(2).sin();
            int derivatives = 0;
            for (int place = 1; place < 625; place *= 5) {
                int choice = order / place % 5;
                function = all.get(choice).apply(function);
                derivatives += choice < differentiating.size() ? 1 : 0;
            }
            NDArray expected = x.mul(2).add(derivatives * Math.PI / 2).sin().mul(1 << derivatives);
            assertClose(expected, function.apply(x), 1e-12);
        }
    }

    @Test
    void anInnerDerivativeIsNotConfusedWithAnOuterOne() {
        UnaryOperator<NDArray> outer = a -> a.mul(grad(a::add).apply(a));
        assertValues(grad(outer).apply(manager.create(5.0)), 1);
    }

    @Test
    void vmapTakesAxesAndUnmappedArguments() {
        NDArray matrix = manager.arange(6).reshape(3, 2);
        NDList results =
                OfList.vmap(
                                arguments -> {
                                    assertEquals(new Shape(3), arguments.head().getShape());
                                    return new NDList(
                                            arguments.head().add(arguments.get(1)),
                                            arguments.get(1).sum());
                                },
                                new int[] {-1, Transforms.UNMAPPED},
                                new int[] {1, Transforms.UNMAPPED})
                        .apply(new NDList(matrix, x));
        assertEquals(matrix.add(x.expandDims(1)), results.head());
        assertValues(results.get(1), 6);
    }

    static List<UnaryOperator<NDArray>> rearrangements() {
        return List.of(
                NDArray::transpose,
                v -> v.transpose(2, 0, 1),
                v -> v.reshape(-1, 2),
                v -> v.broadcast(2, 2, 5, 3),
                NDArray::squeeze,
                v -> v.get("::-1, :, 1:"),
                v -> {
                    NDArray frame = v.getManager().zeros(new Shape(4, 1, 3));
                    frame.set(new NDIndex("1:3"), v);
                    return frame;
                },
                v -> v.concat(v.onesLike(), 2),
                v -> v.split(3, 2).get(1),
                v -> v.stack(v.neg(), 1));
    }

    @ParameterizedTest
    @MethodSource("rearrangements")
    void rearrangingWorksUnderAnyDepthOfBatchAxes(UnaryOperator<NDArray> rearrange) {
        Random random = new Random(1);
        UnaryOperator<NDArray> mapped = rearrange;
        UnaryOperator<NDArray> looped = rearrange;
        List<Long> sizes = new ArrayList<>(List.of(2L, 1L, 3L));
        for (long batch : new long[] {2, 1, 3, 2}) {
            int in = random.nextInt(sizes.size() + 1);
            int out = random.nextInt(3);
            sizes.add(in, batch);
            mapped = vmap(mapped, in, out);
            UnaryOperator<NDArray> inner = looped;
            looped =
                    all ->
                            NDArrays.stack(
                                    new NDList(
                                            all.split(batch, in).stream()
                                                    .map(one -> inner.apply(one.squeeze(in)))
                                                    .toList()),
                                    out);
            Shape shape = new Shape(sizes);
            NDArray input = manager.arange((float) shape.size()).reshape(shape);
            assertEquals(looped.apply(input), mapped.apply(input));
        }
    }

    @Test
    void aCustomRuleReplacesTheDerivativeUnderEveryTransform() {
        UnaryOperator<NDArray> rounded =
                customVjp(NDArray::round, (argument, result, cotangent) -> cotangent.mul(result));
        NDArray at = x.add(0.25);
        assertValues(rounded.apply(at), 1, 2, 3);
        assertValues(vmap(grad(rounded)).apply(at), 1, 2, 3);
        assertValues(grad(vmap(rounded).andThen(NDArray::sum)).apply(at), 1, 2, 3);
        try (Compiled<NDArray> compiled = compile(rounded)) {
            assertValues(grad(compiled.andThen(NDArray::sum)).apply(at), 1, 2, 3);
        }
    }

    @Test
    @Tag("cpu")
    void aCheckpointKeepsNoIntermediatesAndRepeatsItsRandomDraws() {
        NDArray large = manager.ones(new Shape(10_000));
        long before = Native.allLiveBytes();
        try (Pullback<NDArray> pullback = vjp(checkpoint(v -> v.exp().sin().exp().sum()), large)) {
            assertEquals(before, Native.allLiveBytes());
            assertEquals(large.getShape(), pullback.apply(manager.create(1f)).getShape());
        }
        try (Pullback<NDArray> pullback =
                vjp(checkpoint(v -> v.mul(v.getManager().randomNormal(v.getShape()))), large)) {
            assertEquals(pullback.value(), pullback.apply(large));
        }
    }

    @ParameterizedTest
    @MethodSource("callers")
    void anExceptionLeavesNoTraceOpenAndLeaksNothing(
            BiFunction<UnaryOperator<NDArray>, NDArray, NDArray> caller) {
        NDArray large = manager.linspace(0, 1, 40);
        NDArray expected = caller.apply(NDArray::exp, large);
        ArithmeticException failure = new ArithmeticException("from the lambda");
        List<Long> before = Checks.usage();
        for (int round = 0; round < 40; round++) {
            assertSame(
                    failure,
                    assertThrows(
                            ArithmeticException.class,
                            () ->
                                    caller.apply(
                                            v -> {
                                                v.exp().mul(large.sin());
                                                throw failure;
                                            },
                                            large)));
        }
        assertEquals(before, Checks.usage());
        assertEquals(expected, caller.apply(NDArray::exp, large));
    }

    @ParameterizedTest
    @MethodSource("callers")
    void aTracedArrayCannotEscape(BiFunction<UnaryOperator<NDArray>, NDArray, NDArray> caller) {
        List<NDArray> kept = new ArrayList<>();
        caller.apply(
                v -> {
                    kept.add(v.exp());
                    return v.sin();
                },
                x);
        assertRefused(IllegalStateException.class, () -> kept.get(0).add(1), "has escaped");
    }

    @Test
    void misuseIsNamed() {
        Class<IllegalArgumentException> bad = IllegalArgumentException.class;
        assertRefused(bad, () -> grad(NDArray::exp).apply(x), "must return one float");
        assertRefused(
                bad,
                () -> grad(NDArray::sum).apply(manager.arange(3)),
                "only floats and complex numbers have");
        assertRefused(
                bad,
                () -> vmap(NDArray::exp, Transforms.UNMAPPED, 0).apply(x),
                "at least one argument must be mapped");
        assertRefused(
                bad,
                () -> vmap(NDArray::exp, 0, Transforms.UNMAPPED).apply(x),
                "depends on the example");
        assertRefused(
                bad,
                () -> OfList.vmap(all -> all).apply(new NDList(x, manager.arange(4))),
                "3",
                "4");
        assertRefused(bad, () -> jvp(NDArray::exp, x, x.get(":2")), "(2)", "(3)");
        assertRefused(
                RuntimeException.class,
                () -> vmap(v -> null).apply(x),
                "the function returned null");
        assertRefused(
                RuntimeException.class,
                () -> vmap(v -> v.mul(v.getDouble())).apply(x),
                "cannot read the traced array");
        assertRefused(
                RuntimeException.class,
                () -> endless(manager.create(1f)),
                "transforms nest at most 32 deep");
    }

    private static NDArray endless(NDArray argument) {
        return grad(TransformsTest::endless).apply(argument);
    }

    @Test
    void anOperationWithoutADerivativeThrows() {
        assertRefused(
                EngineException.class,
                () -> grad(rate -> manager.samplePoisson(rate).sum()).apply(x),
                "derivative");
    }

    @Test
    void stopGradientHidesADependence() {
        UnaryOperator<NDArray> function = v -> v.mul(v.stopGradient());
        assertEquals(x, vmap(grad(function)).apply(x));
        assertEquals(x, jvp(function, x, x.onesLike()).derivative());
    }

    @Test
    void thePhasesOfComplexSingularVectorsMoveTogether() {
        NDArray matrix = manager.arange(24f).square().sin().reshape(3, 4, 2).complex();
        NDArray direction = matrix.flip(0, 1);
        UnaryOperator<NDArray> rebuilt =
                v -> {
                    NDList factors = Ops.svd(v, false);
                    return factors.get(0).mul(factors.get(1)).matMul(factors.get(2));
                };
        assertClose(direction.real(), jvp(rebuilt, matrix, direction).derivative().real(), 1e-4);
    }

    @Test
    void aRuleMayUseConstantsOfTheFunctionAroundIt() {
        UnaryOperator<NDArray> function =
                x -> {
                    NDArray slope = manager.create(3f);
                    return Transforms.customVjp(
                                    NDArray::sin,
                                    (argument, result, cotangent) -> cotangent.mul(slope))
                            .apply(x);
                };
        NDArray x = manager.create(1f);
        assertValues(Transforms.grad(function).apply(x), 3);
        try (Compiled<NDArray> compiled = Transforms.compile(function)) {
            compiled.apply(x);
            Corten.collect();
            assertValues(Transforms.grad(compiled).apply(x), 3);
        }
    }
}
