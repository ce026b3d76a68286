package dev.corten.lifetime;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.Corten;
import dev.corten.Transforms;

import java.util.concurrent.Callable;

/**
 * A program that uses the engine: its errors and a callback too, since those find classes by name.
 */
public final class Probe implements Callable<String> {

    public static void main(String[] arguments) {
        System.out.println(
                new Probe().call() + " limit " + Corten.memory(Device.cpu()).limitBytes());
    }

    @Override
    public String call() {
        try (NDManager manager = NDManager.newBaseManager()) {
            float slope = Transforms.grad(NDArray::square).apply(manager.create(21f)).getFloat();
            try {
                return "allocated " + manager.zeros(new Shape(1L << 55)).getShape();
            } catch (EngineException expected) {
                return "slope " + slope;
            }
        }
    }
}
