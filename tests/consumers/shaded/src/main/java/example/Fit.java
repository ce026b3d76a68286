package example;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.Transforms;

import java.util.function.UnaryOperator;

/** Fits a linear model by gradient descent, with Corten and DJL under other package names. */
public final class Fit {

    private Fit() {}

    public static void main(String[] args) {
        try (NDManager manager = NDManager.newBaseManager()) {
            NDArray truth = manager.create(new float[] {2, -3, 0.5f});
            NDArray x = manager.randomNormal(new Shape(1000, 3));
            NDArray y = x.matMul(truth);
            UnaryOperator<NDArray> slope = Transforms.grad(w -> x.matMul(w).sub(y).square().mean());
            NDArray weights = truth.zerosLike();
            for (int step = 0; step < 100; step++) {
                weights.subi(slope.apply(weights).mul(0.1));
            }
            String arrayClass = weights.getClass().getName();
            System.out.println(arrayClass + " " + weights);
            if (!arrayClass.startsWith("example.shaded.")
                    || !weights.allClose(truth, 0, 1e-3, false)) {
                throw new AssertionError("expected " + truth + " from a relocated class");
            }
        }
    }
}
