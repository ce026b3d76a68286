package dev.corten.benchmarks;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import dev.corten.Compiled;
import dev.corten.Transforms;

import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/** Transformed functions, and the same work done without the transform. */
final class TransformTasks {

    private TransformTasks() {}

    /** Takes two arrays of one shape. */
    static Task eagerChain(NDList operands) {
        return Task.ofList(() -> chain(operands));
    }

    static Task compiledChain(NDList operands) {
        Compiled<NDList> compiled = Transforms.OfList.compile(TransformTasks::chain);
        return Task.ofList(() -> compiled.apply(operands));
    }

    /** Takes the two weights of a perceptron, then examples and their targets. */
    static Task mappedGradients(NDList arguments) {
        UnaryOperator<NDList> mapped =
                Transforms.OfList.vmap(gradient(), Transforms.UNMAPPED, Transforms.UNMAPPED, 0, 0);
        return Task.ofList(() -> mapped.apply(arguments));
    }

    /** The examples are cut apart beforehand, and the gradients are not stacked. */
    static Task loopedGradients(NDList arguments) {
        UnaryOperator<NDList> gradient = gradient();
        List<NDList> examples =
                IntStream.range(0, (int) arguments.get(2).size(0))
                        .mapToObj(
                                row ->
                                        new NDList(
                                                arguments.get(0),
                                                arguments.get(1),
                                                arguments.get(2).get(row),
                                                arguments.get(3).get(row)))
                        .toList();
        return new Task(
                Task.repeating(() -> examples.forEach(example -> gradient.apply(example).close())));
    }

    private static UnaryOperator<NDList> gradient() {
        return Transforms.OfList.grad(
                all ->
                        all.get(2)
                                .matMul(all.get(0))
                                .tanh()
                                .dot(all.get(1))
                                .sub(all.get(3))
                                .square(),
                0,
                1);
    }

    /** Closes each intermediate at once, so that eager execution reuses its buffers. */
    private static NDList chain(NDList operands) {
        NDArray x = operands.get(0);
        NDArray y = operands.get(1);
        List<UnaryOperator<NDArray>> steps =
                List.of(
                        v -> v.add(1),
                        NDArray::tanh,
                        v -> v.mul(x),
                        v -> v.sub(y),
                        NDArray::square,
                        v -> v.add(0.5f),
                        NDArray::sqrt,
                        v -> v.mul(0.5f),
                        v -> v.maximum(y));
        NDArray value = x.mul(y);
        for (UnaryOperator<NDArray> step : steps) {
            try (NDArray previous = value) {
                value = step.apply(previous);
            }
        }
        return new NDList(value);
    }
}
