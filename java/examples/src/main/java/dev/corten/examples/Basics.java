package dev.corten.examples;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import dev.corten.Corten;

/** Arrays, a product and a top-k through DJL's own API. */
public final class Basics {

    private Basics() {}

    public static void main(String[] args) {
        try (NDManager manager = NDManager.newBaseManager("Corten")) {
            System.out.printf(
                    "Corten %s on %d threads with %s%n",
                    Corten.version(), Corten.threads(), Corten.instructionSet());
            NDArray points = manager.arange(12f).reshape(4, 3);
            NDArray scores = points.matMul(manager.create(new float[] {1, -1, 0.5f})).softmax(0);
            System.out.println(scores);
            System.out.println(scores.topK(2, 0).get(1));
        }
    }
}
