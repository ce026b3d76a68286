package dev.corten;

import static dev.corten.Transforms.UNMAPPED;
import static dev.corten.Transforms.compile;
import static dev.corten.Transforms.cond;
import static dev.corten.Transforms.grad;
import static dev.corten.Transforms.scan;
import static dev.corten.Transforms.vmap;
import static dev.corten.Transforms.whileLoop;
import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.GradientCollector;

import dev.corten.Transforms.OfList;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.UnaryOperator;

/** The first three functions are those that tests/generate/control.py gives to JAX. */
@Tag("device")
class ControlFlowTest extends WithManager {

    private static final double TOLERANCE = 1e-9;

    private final NDList jax = manager.load(Checks.reference("control.safetensors"));
    private final NDArray x = manager.create(new float[] {1, 2, 3});

    private static NDArray recurrent(NDList all) {
        Scanned<NDArray> run =
                scan(
                        (state, input) -> {
                            NDArray next = state.matMul(all.get(0)).add(input).tanh();
                            return new Scanned<>(next, next.sum());
                        },
                        all.get(1),
                        all.get(2));
        return run.output().square().sum().add(run.carry().prod());
    }

    private static NDArray piecewise(NDArray x) {
        return cond(x.sum().gt(0), v -> v.sum().log().mul(v), v -> v.sin().mul(3), x).sum();
    }

    private static NDArray grown(NDArray x) {
        return whileLoop(v -> v.square().sum().lt(50), v -> v.mul(1.5).add(v.sin()), x);
    }

    private void assertAsJax(String name, UnaryOperator<NDArray> function, NDArray argument) {
        assertClose(jax.get(name), function.apply(argument), TOLERANCE);
        try (Compiled<NDArray> compiled = compile(function)) {
            assertClose(jax.get(name), compiled.apply(argument), TOLERANCE);
        }
    }

    @Test
    void aScanHasTheDerivativesOfJax() {
        NDArray weight = jax.get("weight");
        NDArray state = jax.get("state");
        NDArray inputs = jax.get("inputs");
        UnaryOperator<NDList> each =
                OfList.vmap(
                        OfList.grad(ControlFlowTest::recurrent, 0, 1, 2), UNMAPPED, UNMAPPED, 0);
        List<String> names = List.of("of weight", "of state", "of inputs");
        for (String name : names) {
            assertAsJax(
                    name,
                    v -> each.apply(new NDList(weight, state, v)).get(names.indexOf(name)),
                    inputs);
        }
        assertAsJax(
                "hessian",
                Transforms.hessian(v -> recurrent(new NDList(weight, v, inputs.get(0)))),
                state);
    }

    @Test
    void eachExampleTakesItsOwnBranch() {
        assertAsJax("piecewise", vmap(ControlFlowTest::piecewise), jax.get("rows"));
        assertAsJax("piecewise slopes", vmap(grad(ControlFlowTest::piecewise)), jax.get("rows"));
    }

    @Test
    void eachExampleTakesItsOwnNumberOfTurns() {
        NDArray rows = jax.get("rows");
        assertAsJax("grown", vmap(ControlFlowTest::grown), rows);
        assertAsJax(
                "grown jacobians", vmap(Transforms.jacobianForward(ControlFlowTest::grown)), rows);
        assertClose(
                jax.get("grown jacobians").get(0),
                Transforms.jacobianReverse(ControlFlowTest::grown).apply(rows.get(0)),
                TOLERANCE);
        assertRefused(
                IllegalStateException.class,
                () -> vmap(grad(v -> grown(v).sum())).apply(rows),
                "whileLoop",
                "use scan");
    }

    @Test
    void aBodyIsTracedOnceAndLeavesNothingBehind() {
        AtomicInteger traces = new AtomicInteger();
        UnaryOperator<NDArray> slope =
                grad(
                        v ->
                                OfList.scan(
                                                carry -> {
                                                    traces.incrementAndGet();
                                                    return new Scanned<>(
                                                            new NDList(carry.head().sin()),
                                                            new NDList());
                                                },
                                                new NDList(v),
                                                50)
                                        .carry()
                                        .head()
                                        .sum());
        UnaryOperator<NDArray> unrolled =
                grad(
                        v -> {
                            for (int turn = 0; turn < 50; turn++) {
                                v = v.sin();
                            }
                            return v.sum();
                        });
        assertClose(unrolled.apply(x), slope.apply(x), 1e-6);
        assertEquals(1, traces.get());
        List<Long> before = Checks.usage();
        slope.apply(x).close();
        assertEquals(before, Checks.usage());
    }

    @Test
    void aCollectorSeesWhatTheBodyCaptures() {
        NDArray rate = manager.create(2f);
        rate.setRequiresGradient(true);
        try (GradientCollector collector = manager.getEngine().newGradientCollector()) {
            collector.backward(
                    scan(
                                    (total, each) ->
                                            new Scanned<>(total.mul(rate).add(each), total),
                                    manager.create(0f),
                                    x)
                            .carry());
        }
        // Of rate² + 2 rate + 3.
        assertValues(rate.getGradient(), 6);
    }

    @Test
    void variablesAreCarried() {
        try (Variable total = new Variable("total", manager.create(0f))) {
            UnaryOperator<NDArray> addLarge =
                    v -> {
                        total.update(sum -> sum.add(v));
                        return v;
                    };
            NDArray seen =
                    scan(
                                    (carry, each) ->
                                            new Scanned<>(
                                                    cond(each.gt(1), addLarge, v -> v, each),
                                                    total.get()),
                                    manager.create(0f),
                                    x)
                            .output();
            assertValues(seen, 0, 2, 5);
            assertValues(total.get(), 5);
        }
    }

    @Test
    void faultsNameTheirCause() {
        Class<IllegalArgumentException> bad = IllegalArgumentException.class;
        assertRefused(
                bad,
                () -> scan((carry, each) -> new Scanned<>(carry.sum(), each), x, x),
                "scan",
                "carried array 0");
        assertRefused(bad, () -> scan((carry, each) -> null, x, x), "scan", "null");
        assertRefused(bad, () -> scan(Scanned::new, x, x.sum()), "scan", "axis");
        assertRefused(
                bad,
                () -> OfList.scan(Scanned::new, new NDList(), new NDList(x, x.get(":2"))),
                "3 turns",
                "array 1");
        assertRefused(
                bad,
                () -> OfList.scan(carry -> new Scanned<>(new NDList(), carry), new NDList(x), 2),
                "carries 1 arrays");
        assertRefused(
                bad,
                () -> OfList.scan(carry -> new Scanned<>(carry, carry), new NDList(x), -1),
                "-1 turns");
        assertRefused(bad, () -> cond(x.gt(1), v -> v, v -> v, x), "cond", "one element");
        assertRefused(
                bad,
                () -> vmap(v -> cond(v.gt(1), a -> a, a -> a.reshape(1), v)).apply(x),
                "cond",
                "one branch");
        assertRefused(
                bad,
                () -> whileLoop(v -> v.sum().lt(9), v -> v.toType(DataType.FLOAT64, true), x),
                "whileLoop",
                "float64");
        assertRefused(
                IllegalStateException.class,
                () -> whileLoop(v -> manager.create(v.sum().getFloat() < 9), v -> v, x),
                "traced");
    }

    @Test
    void anInterruptEndsAnEndlessLoop() {
        NDArray one = manager.ones(new Shape());
        Thread.currentThread().interrupt();
        try {
            assertRefused(
                    IllegalStateException.class,
                    () -> whileLoop(v -> v.gt(0), NDArray::abs, one),
                    "interrupted");
        } finally {
            assertTrue(Thread.interrupted());
        }
    }
}
