package dev.corten.examples;

import static dev.corten.Transforms.UNMAPPED;
import static dev.corten.Transforms.compile;
import static dev.corten.Transforms.hessian;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Activation;

import dev.corten.Compiled;
import dev.corten.Transforms.OfList;
import dev.corten.Variable;

import java.util.function.UnaryOperator;

/** Per-example gradients, a Hessian and a compiled training step, for a logistic regression. */
public final class Transforms {

    private Transforms() {}

    public static void main(String[] args) {
        try (NDManager manager = NDManager.newBaseManager("Corten")) {
            NDArray points = manager.create(new float[][] {{1, 2}, {2, -1}, {-1, -2}, {1, 1}});
            NDArray signs = manager.create(new float[] {1, -1, -1, -1});
            NDArray start = manager.create(new float[] {0.5f, -0.25f});

            // The loss is written for one example. Vmap runs its gradient on all of them at once.
            UnaryOperator<NDList> gradient = OfList.grad(Transforms::loss, 0);
            UnaryOperator<NDList> perExample = OfList.vmap(gradient, UNMAPPED, 0, 0);
            System.out.println("The gradient of each example's loss:");
            System.out.println(perExample.apply(new NDList(start, points, signs)).head());

            UnaryOperator<NDArray> total = weights -> loss(new NDList(weights, points, signs));
            System.out.println("The Hessian of the total loss:");
            System.out.println(hessian(total).apply(start));

            try (Variable weights = new Variable("weights", start);
                    Compiled<NDArray> step =
                            compile(
                                    rate -> {
                                        NDArray slope =
                                                gradient.apply(
                                                                new NDList(
                                                                        weights.get(),
                                                                        points,
                                                                        signs))
                                                        .head();
                                        weights.update(old -> old.sub(slope.mul(rate)));
                                        return total.apply(weights.get());
                                    })) {
                NDArray rate = manager.create(0.2f);
                for (int count = 1; count <= 5; count++) {
                    System.out.printf(
                            "Loss after compiled step %d: %.4f%n",
                            count, step.apply(rate).getFloat());
                }
            }
        }
    }

    /** Takes the weights, points and the signs of their classes. */
    private static NDArray loss(NDList arguments) {
        NDArray margins = arguments.get(1).matMul(arguments.get(0)).mul(arguments.get(2));
        return Activation.softPlus(margins.neg()).sum();
    }
}
