package dev.corten.gpu;

import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Corten;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.function.Function;

/** Gives each test a manager on a GPU and one on the CPU. */
@Tag("gpu")
abstract class WithGpu {

    static final Device GPU = Device.gpu();

    final NDManager manager = NDManager.newBaseManager(GPU);
    final NDManager cpu = manager.newSubManager(Device.cpu());

    @AfterEach
    final void closeManager() {
        manager.close();
    }

    /** Both draw the same numbers, so the work makes its own operands. */
    final void assertAgree(double tolerance, Function<NDManager, NDArray> work) {
        assertAgreeOn(manager, tolerance, work);
    }

    final void assertAgreeOn(NDManager gpu, double tolerance, Function<NDManager, NDArray> work) {
        manager.getEngine().setRandomSeed(7);
        NDArray expected = work.apply(cpu);
        manager.getEngine().setRandomSeed(7);
        NDArray actual = work.apply(gpu);
        assertEquals(gpu.getDevice(), actual.getDevice());
        assertClose(expected, actual, tolerance);
    }

    static NDArray uniform(NDManager on, long... sizes) {
        return on.randomUniform(-1, 1, new Shape(sizes));
    }

    /** Drawn on the CPU, which is far quicker than the shim. */
    final NDArray large(NDManager on, DataType type, long... sizes) {
        return uniform(cpu, sizes).toType(type, false).toDevice(on.getDevice(), false);
    }

    /** Whole numbers, whose sums of products are exact in any order. */
    final NDArray small(NDManager on, DataType type, long... sizes) {
        return whole(cpu, 5, sizes).sub(2).toType(type, false).toDevice(on.getDevice(), false);
    }

    static NDArray whole(NDManager on, long bound, long... sizes) {
        return on.randomInteger(0, bound, new Shape(sizes), DataType.INT64);
    }

    static String profileOf(Runnable work) {
        Corten.startProfile();
        try {
            work.run();
        } finally {
            Corten.stopProfile();
        }
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        Corten.printProfile(new PrintStream(bytes, true, StandardCharsets.UTF_8));
        return bytes.toString(StandardCharsets.UTF_8);
    }
}
