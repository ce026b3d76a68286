package dev.corten.examples.manual;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.GradientCollector;

import dev.corten.ArrayFiles;
import dev.corten.Compiled;
import dev.corten.ConvolutionOptions;
import dev.corten.Corten;
import dev.corten.Ops;
import dev.corten.Scanned;
import dev.corten.Sharding;
import dev.corten.Transforms;
import dev.corten.Transforms.OfList;
import dev.corten.Variable;
import dev.corten.events.Connectivity;
import dev.corten.events.Spikes;
import dev.corten.events.Surrogate;
import dev.corten.events.Weights;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.nio.file.Path;
import java.util.Map;
import java.util.function.Function;
import java.util.function.UnaryOperator;

/** The manual's samples that need no model, with a test for each page or section. */
class ArraySamplesTest {

    private final NDManager manager = NDManager.newBaseManager();

    @AfterEach
    void close() {
        manager.close();
    }

    private NDArray floats(float... values) {
        return manager.create(values);
    }

    @Test
    void lending() {
        NDArray weights = floats(2, 3);
        float[] batch = {4, 5};
        try (NDManager step = manager.newSubManager()) {
            weights.tempAttach(step);
            NDArray y = weights.mul(step.create(batch));
            assertValues(y, 8, 15);
        }
        assertEquals(1, manager.getManagedArrays().size());
        assertValues(weights, 2, 3);
    }

    @Test
    void neverClosing() {
        NDManager manager = Corten.newCollectingManager();
        manager.ones(new Shape(3));
        Corten.collect();
        assertEquals(0, manager.getManagedArrays().size());
        manager.close();
    }

    @Test
    void migration() {
        NDArray x = manager.zeros(new Shape(2, 2));
        x.set(new NDIndex("0"), row -> row.add(1));
        assertValues(x, 1, 1, 0, 0);
    }

    @Test
    void operations() {
        NDArray labels = manager.create(new int[] {2, 0, 2});
        NDArray queries = manager.ones(new Shape(1, 1, 4));
        NDArray keys = manager.ones(new Shape(1, 2, 4));
        NDArray images = manager.ones(new Shape(1, 1, 2, 2));
        NDArray kernel = manager.ones(new Shape(1, 1, 3, 3));
        NDArray counts = Ops.at(manager.zeros(new Shape(3)), new NDIndex("{}", labels)).add(1);
        NDArray scores = Ops.einsum("bqd,bkd->bqk", queries, keys);
        NDArray edges = Ops.conv2d(images, kernel, null, ConvolutionOptions.DEFAULT.withPadding(1));
        assertValues(counts, 1, 0, 2);
        assertValues(scores, 4, 4);
        assertValues(edges, 4, 4, 4, 4);
    }

    @Test
    void files(@TempDir Path folder) throws Exception {
        NDList arrays = new NDList(floats(1, 2));
        arrays.head().setName("bias");
        Path file = folder.resolve("weights.safetensors");
        ArrayFiles.save(file, arrays, Map.of("step", "1000"));
        ArrayFiles.Contents contents = ArrayFiles.load(manager, file);
        NDArray bias = contents.arrays().get("bias");
        assertValues(bias, 1, 2);
    }

    @Test
    void sharding() {
        NDArray table = manager.arange(20f).reshape(20, 1);
        NDArray rowsOnGpu0 = table.get(":8").toDevice(Corten.logicalCpu(0), false);
        NDArray rowsOnGpu1 = table.get("8:").toDevice(Corten.logicalCpu(1), false);
        NDArray queries = manager.ones(new Shape(1, 1));
        NDArray index = Sharding.join(new NDList(rowsOnGpu0, rowsOnGpu1), 0);
        NDList best = Ops.matMulTopK(queries, index.transpose(), 10, true);
        long[] rows = best.get(1).toLongArray();
        assertArrayEquals(new long[] {19, 18, 17, 16, 15, 14, 13, 12, 11, 10}, rows);
    }

    @Test
    void training() {
        NDArray x = floats(1, 2);
        x.setRequiresGradient(true);
        try (GradientCollector collector = Engine.getInstance().newGradientCollector()) {
            collector.backward(x.dot(x).mul(2));
        }
        NDArray gradient = x.getGradient();
        assertValues(gradient, 4, 8);
    }

    @Test
    void transforms() {
        Function<NDList, NDArray> loss = all -> all.get(0).dot(all.get(1)).mul(all.get(2));
        NDArray weights = floats(0, 0);
        NDArray inputs = floats(1, 2, 3, 4).reshape(2, 2);
        NDArray labels = floats(1, -1);
        UnaryOperator<NDArray> slope = Transforms.grad(x -> x.sin().sum());

        UnaryOperator<NDList> perExample =
                OfList.vmap(OfList.grad(loss, 0), Transforms.UNMAPPED, 0, 0);
        NDArray gradients = perExample.apply(new NDList(weights, inputs, labels)).head();
        assertClose(inputs.cos(), slope.apply(inputs), 1e-6);
        assertValues(gradients, 1, 2, -3, -4);
    }

    private static NDArray loss(NDArray weights, NDArray batch) {
        return weights.sub(batch).square().sum();
    }

    @Test
    void loops() {
        NDArray start = floats(0, 4);
        NDArray inputs = floats(2, 2, 6, 6).reshape(2, 2);
        Scanned<NDArray> run =
                Transforms.scan(
                        (voltage, input) -> {
                            NDArray next = voltage.mul(0.5f).add(input);
                            return new Scanned<>(next, next.max());
                        },
                        start,
                        inputs);
        NDArray last = run.carry();
        NDArray peaks = run.output();
        assertValues(last, 7, 8);
        assertValues(peaks, 4, 8);
    }

    @Test
    void variables() {
        NDArray initial = floats(0);
        Variable weights = new Variable("weights", initial);
        Compiled<NDArray> step =
                Transforms.compile(
                        batch -> {
                            var result =
                                    Transforms.valueAndGrad(w -> loss(w, batch))
                                            .apply(weights.get());
                            weights.update(w -> w.sub(result.derivative().mul(0.1f)));
                            return result.value();
                        });
        try (step) {
            assertValues(step.apply(floats(5)), 25);
            assertValues(step.apply(floats(5)), 16);
        }
    }

    @Test
    void events() {
        Engine.getInstance().setRandomSeed(1);
        Connectivity synapses =
                Connectivity.of(new Shape(100_000, 80_000), 0.01, Weights.normal(0.5, 0.1), 42);
        NDArray spikes = manager.randomUniform(0, 1, new Shape(80_000)).lt(0.01);
        NDArray currents = synapses.multiplyEvents(spikes);
        NDArray back = synapses.transpose().multiply(currents);
        assertEquals(0.005 * spikes.sum().getLong(), currents.mean().getFloat(), 0.05);
        assertEquals(new Shape(80_000), back.getShape());

        float threshold = currents.median().getFloat();
        NDArray mean = manager.create(0.5f);
        mean.setRequiresGradient(true);
        Connectivity layer = synapses.withWeights(Weights.normal(mean, manager.create(0.1f)));
        NDArray fired =
                Spikes.fire(layer.multiplyEvents(spikes).sub(threshold), Surrogate.ARCTAN, 2);
        assertTrue(Math.abs(fired.mean().getFloat() - 0.5) < 0.01);
    }
}
