package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.GradientCollector;

import dev.corten.internal.bridge.Native;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.UnaryOperator;

@Tag("device")
class GradientCollectorTest extends WithManager {

    private final NDArray x = manager.arange(4f);

    GradientCollectorTest() {
        x.setRequiresGradient(true);
    }

    private static GradientCollector open() {
        return Engine.getInstance().newGradientCollector();
    }

    private void backward(UnaryOperator<NDArray> function) {
        try (GradientCollector collector = open()) {
            collector.backward(function.apply(x));
        }
    }

    @Test
    void aNewCollectorLeavesNoStaleGradient() {
        for (int round = 0; round < 2; round++) {
            backward(v -> v.dot(v).mul(2));
            assertValues(x.getGradient(), 0, 4, 8, 12);
        }
    }

    @Test
    void gradientsAddUpWithinACollectorUntilTheyAreZeroed() {
        try (GradientCollector collector = open()) {
            collector.backward(x.square());
            collector.backward(x.mul(10));
            assertValues(x.getGradient(), 10, 12, 14, 16);
            collector.zeroGradients();
            assertValues(x.getGradient(), 0, 0, 0, 0);
        }
    }

    @Test
    void intermediatesMayBeClosedOrOverwrittenBeforeBackward() {
        backward(
                v -> {
                    try (NDArray squared = v.square()) {
                        NDArray cubed = squared.mul(v);
                        squared.muli(100);
                        cubed.set(new NDIndex(1), 7);
                        return cubed.addi(v.stopGradient()).muli(2);
                    }
                });
        assertValues(x.getGradient(), 0, 0, 24, 54);
    }

    @Test
    @Tag("cpu")
    void backwardFreesTheGraph() {
        NDArray large = manager.ones(new Shape(1000, 4));
        try (GradientCollector collector = open()) {
            long before = Native.allLiveBytes();
            NDArray loss;
            try (NDArray product = large.mul(x);
                    NDArray exponential = product.exp()) {
                loss = exponential.sum();
            }
            assertTrue(Native.allLiveBytes() > before);
            collector.backward(loss);
            assertEquals(before, Native.allLiveBytes());
            assertRefused(
                    IllegalStateException.class,
                    () -> collector.backward(loss),
                    "an earlier backward has freed");
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    @Tag("cpu")
    void aLongChainOverflowsNoStack(boolean runBackward) {
        x.getGradient().close();
        List<Long> before = Checks.usage();
        try (GradientCollector collector = open();
                NDArray sum = x.mul(1)) {
            for (int step = 1; step < 100_000; step++) {
                sum.addi(x);
            }
            if (runBackward) {
                collector.backward(sum);
            }
        }
        try (NDArray gradient = x.getGradient()) {
            assertEquals(runBackward ? 100_000 : 0, gradient.getFloat(0));
        }
        assertEquals(before, Checks.usage());
    }

    @Test
    void transformsWorkInsideACollector() {
        Compiled<NDArray> cube = Transforms.compile(v -> v.pow(3).sum());
        backward(v -> Transforms.grad(cube).apply(v));
        assertValues(x.getGradient(), 0, 6, 12, 18);
        backward(v -> Transforms.vmap(one -> one.mul(x).sum()).apply(manager.arange(3f)));
        assertValues(x.getGradient(), 3, 3, 3, 3);
        cube.close();
    }

    @Test
    void misuseIsNamed() {
        try (GradientCollector collector = open()) {
            assertRefused(
                    IllegalStateException.class,
                    GradientCollectorTest::open,
                    "already has an open gradient collector");
            NDArray loss = x.sum();
            assertRefused(
                    CompletionException.class,
                    () -> CompletableFuture.runAsync(() -> collector.backward(loss)).join(),
                    "thread");
        }
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.arange(3).setRequiresGradient(true),
                "int32");
    }

    @Test
    void anIntermediateThatRequiresAGradientKeepsItsHistoryWhenUpdated() {
        NDArray x = manager.create(2f);
        x.setRequiresGradient(true);
        try (GradientCollector collector = manager.getEngine().newGradientCollector()) {
            NDArray square = x.square();
            square.setRequiresGradient(true);
            collector.backward(square.muli(3).add(1));
        }
        assertValues(x.getGradient(), 12);
    }
}
