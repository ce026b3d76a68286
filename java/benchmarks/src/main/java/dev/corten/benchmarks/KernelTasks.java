package dev.corten.benchmarks;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.norm.LayerNorm;

import dev.corten.Ops;

import java.util.concurrent.CompletableFuture;
import java.util.function.IntConsumer;

/** Single operations, through DJL's API where it has them. */
final class KernelTasks {

    private KernelTasks() {}

    static Task create(String operation, NDList operands) {
        NDArray a = operands.head();
        NDArray b = operands.size() > 1 ? operands.get(1) : null;
        return switch (operation) {
            case "add" -> new Task(calls -> add(a, b, calls), Task.of(() -> a.add(b)).samples());
            case "addOnTwoThreads" -> new Task(addOnTwoThreads(a));
            case "exp" -> Task.of(a::exp);
            case "gelu" -> Task.of(() -> Activation.gelu(a));
            case "softmax" -> Task.of(() -> a.softmax(-1));
            case "layerNorm" ->
                    Task.ofList(
                            () -> LayerNorm.layerNorm(a, b.getShape(), b, operands.get(2), 1e-5f));
            case "sum" -> Task.of(a::sum);
            case "sumColumns" -> Task.of(() -> a.sum(new int[] {0}));
            case "argMax" -> Task.of(() -> a.argMax(1));
            case "transpose" -> Task.of(() -> transposeAndCopy(a));
            case "matmul" -> Task.of(() -> a.matMul(b));
            case "top10" -> Task.ofList(() -> a.topK(10, 1));
            case "sort" -> Task.of(a::sort);
            case "argSort" -> Task.of(a::argSort);
            case "cumSum" -> Task.of(() -> a.cumSum(0));
            case "conv" ->
                    Task.ofList(
                            () ->
                                    Conv2d.conv2d(
                                            a,
                                            b,
                                            null,
                                            new Shape(1, 1),
                                            new Shape(b.size(2) / 2, b.size(3) / 2)));
            case "matMulTop10" -> Task.ofList(() -> Ops.matMulTopK(a, b, 10, true));
            default -> throw new IllegalArgumentException("no operation is named " + operation);
        };
    }

    /** Has its own loop, since an indirect call would show at the smallest size. */
    private static void add(NDArray a, NDArray b, int calls) {
        for (int call = 0; call < calls; call++) {
            a.add(b).close();
        }
    }

    /** Each thread makes half of the calls, in a manager of its own. */
    private static IntConsumer addOnTwoThreads(NDArray like) {
        float[] values = like.toFloatArray();
        return calls -> {
            Runnable half =
                    () -> {
                        try (NDManager own = like.getManager().getEngine().newBaseManager()) {
                            add(own.create(values), own.create(values), (calls + 1) / 2);
                        }
                    };
            CompletableFuture<Void> other = CompletableFuture.runAsync(half);
            half.run();
            other.join();
        };
    }

    /**
     * A duplicate would share Corten's storage and keep PyTorch's strides, but neither can flatten
     * in place.
     */
    private static NDArray transposeAndCopy(NDArray a) {
        try (NDArray transposed = a.transpose()) {
            return transposed.reshape(-1);
        }
    }
}
