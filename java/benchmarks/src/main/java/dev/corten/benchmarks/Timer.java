package dev.corten.benchmarks;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;

import dev.corten.Corten;
import dev.corten.models.Hub;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Random;
import java.util.function.IntConsumer;

/**
 * Corten's side of compare.py. Reads lines of "calls case", and answers each with the seconds that
 * those calls took.
 */
public final class Timer {

    private Timer() {}

    public static void main(String[] args) throws IOException, MalformedModelException {
        try (NDManager manager = NDManager.newBaseManager(Corten.ENGINE_NAME);
                Model model = Model.newInstance("MiniLM", Corten.ENGINE_NAME)) {
            model.load(Hub.fetch("sentence-transformers/all-MiniLM-L6-v2", null));
            NDList operands = new NDList(random(manager, 1 << 22), random(manager, 1 << 22).neg());
            NDList perceptron =
                    new NDList(
                            random(manager, 16, 32),
                            random(manager, 32),
                            random(manager, 256, 16),
                            random(manager, 256));
            Map<String, IntConsumer> cases =
                    Map.of(
                            "add",
                            add(random(manager, 16), random(manager, 16)),
                            "matmul",
                            matMul(random(manager, 1024, 1024), random(manager, 1024, 1024)),
                            "batch",
                            encode(model, manager, 32, 128),
                            "query",
                            encode(model, manager, 1, 16),
                            "chain",
                            repeat(TransformCases.compiledChain(operands)),
                            "eager-chain",
                            repeat(TransformCases.eagerChain(operands)),
                            "gradients",
                            repeat(TransformCases.mappedGradients(perceptron)),
                            "looped-gradients",
                            repeat(TransformCases.loopedGradients(perceptron)));
            System.out.printf(
                    "%d threads, %s, Java %s%n",
                    Corten.threads(), Corten.instructionSet(), Runtime.version().feature());
            BufferedReader requests =
                    new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = requests.readLine(); line != null; line = requests.readLine()) {
                String[] request = line.split(" ", 2);
                long start = System.nanoTime();
                cases.get(request[1]).accept(Integer.parseInt(request[0]));
                System.out.println((System.nanoTime() - start) / 1e9);
            }
        }
    }

    /** Has its own loop, since an indirect call would show at this size. */
    private static IntConsumer add(NDArray a, NDArray b) {
        return calls -> {
            for (int call = 0; call < calls; call++) {
                a.add(b).close();
            }
        };
    }

    private static IntConsumer matMul(NDArray a, NDArray b) {
        return repeat(() -> a.matMul(b).close());
    }

    private static IntConsumer repeat(Runnable work) {
        return calls -> {
            for (int call = 0; call < calls; call++) {
                work.run();
            }
        };
    }

    private static IntConsumer encode(Model model, NDManager manager, int batch, int tokens) {
        Shape shape = new Shape(batch, tokens);
        NDList inputs =
                new NDList(
                        manager.create(
                                new Random(1).longs(shape.size(), 1000, 30000).toArray(), shape),
                        manager.ones(shape, DataType.INT64),
                        manager.zeros(shape, DataType.INT64));
        ParameterStore store = new ParameterStore(manager, false);
        return repeat(() -> model.getBlock().forward(store, inputs, false).close());
    }

    private static NDArray random(NDManager manager, long... sizes) {
        Shape shape = new Shape(sizes);
        return manager.create(new Random(1).doubles(shape.size(), -1, 1).toArray(), shape)
                .toType(DataType.FLOAT32, false);
    }
}
