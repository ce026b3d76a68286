package dev.corten;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.bridge.Codes.DType;
import dev.corten.internal.bridge.Codes.Failure;
import dev.corten.internal.bridge.Failures;
import dev.corten.internal.bridge.Native;

import org.junit.jupiter.api.Test;

import java.util.EnumSet;

/** The engine's registration, its boundary with the native library, and its errors. */
class EngineTest extends WithManager {

    @Test
    void cortenIsTheDefaultEngine() {
        assertSame(Engine.getEngine("Corten"), Engine.getInstance());
        assertSame(Engine.getInstance(), manager.getEngine());
        assertEquals(Device.cpu(), Engine.getInstance().defaultDevice());
    }

    @Test
    void wrongShapesNameTheOperationTheValuesAndTheRule() {
        NDArray wide = manager.ones(new Shape(2, 3));
        NDArray tall = manager.ones(new Shape(4, 5));
        assertRefused(
                IllegalArgumentException.class,
                () -> wide.matMul(tall),
                "matmul: cannot multiply (2, 3) by (4, 5): inner sizes 3 and 4 differ");
        assertRefused(
                IllegalArgumentException.class,
                () -> wide.add(tall),
                "add: cannot broadcast (2, 3) with (4, 5)");
        assertRefused(
                IllegalArgumentException.class, () -> wide.reshape(4, -1), "reshape", "6 elements");
        assertRefused(
                IllegalArgumentException.class,
                () -> wide.topK(4, 1),
                "topK",
                "4 values",
                "(2, 3)");
        assertRefused(IllegalArgumentException.class, () -> wide.softmax(2), "softmax: axis 2");
        assertRefused(IllegalArgumentException.class, () -> wide.matMul(null), "cannot be null");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.zeros(new Shape(0)).split(Integer.MAX_VALUE),
                "limit");
        assertRefused(IllegalArgumentException.class, () -> wide.get(2), "index 2", "size 2");
        assertRefused(
                IllegalArgumentException.class,
                () -> Ops.linear(wide, tall, null),
                "linear",
                "(4, 5)");
        assertRefused(
                IllegalArgumentException.class, () -> manager.zeros(new Shape(2, -1)), "negative");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.zeros(new Shape(1L << 40, 1L << 40)),
                "too many");
        assertRefused(
                EngineException.class, () -> manager.zeros(new Shape(1L << 55)), "cannot allocate");
    }

    @Test
    void staleAndInventedHandlesAreRefused() {
        long stale = Native.fromFloats(new float[1], 0, 1, new long[] {1}, DType.F32);
        assertNotEquals(-1, Native.close(stale));
        manager.create(1f);
        for (long handle : new long[] {stale, -1, 0xdead_beef_0000_0001L}) {
            assertRefused(
                    IllegalStateException.class,
                    () -> Native.add(handle, handle),
                    "names no live array");
            assertEquals(-1, Native.close(handle));
        }
    }

    @Test
    void errorsHaveKindsWhateverTheirText() {
        EngineException full =
                assertThrowsExactly(
                        EngineException.class, () -> manager.zeros(new Shape(1L << 55)));
        assertTrue(Failures.is(Failure.OUT_OF_MEMORY, full));
        IllegalStateException stale =
                assertThrowsExactly(IllegalStateException.class, () -> Native.add(-1, -1));
        assertTrue(Failures.is(Failure.STALE_HANDLE, stale));
        EngineException alike =
                assertThrowsExactly(EngineException.class, () -> Native.load(full.getMessage()));
        assertTrue(alike.getMessage().contains("cannot allocate"));
        assertFalse(Failures.is(Failure.OUT_OF_MEMORY, alike));
    }

    @Test
    void toDeviceCopiesOnRequestAndNamesAMissingDevice() {
        NDArray array = manager.arange(3f);
        assertSame(array, array.toDevice(Device.cpu(), false));
        array.toDevice(Device.cpu(), true).addi(1);
        assertValues(array, 0, 1, 2);
        assertRefused(
                EngineException.class,
                () -> array.toDevice(Device.gpu(99), false),
                "gpu(99) is not available");
        assertRefused(
                EngineException.class, () -> manager.newSubManager(Device.of("mps", -1)), "'mps'");
    }

    @Test
    void withoutAGpuTheEngineIsOnTheCpuAndSaysWhy() {
        assumeTrue(manager.getEngine().getGpuCount() == 0);
        assertEquals(Device.cpu(), manager.getEngine().getDevices(8)[0]);
        assertRefused(
                EngineException.class,
                () -> manager.newSubManager(Device.gpu()),
                "gpu(0) is not available",
                "NVIDIA driver");
    }

    @Test
    void everyNumericTypeRoundTripsAndPromotes() {
        NDArray floats = manager.create(new float[] {0, 1, 1});
        for (DataType type : EnumSet.complementOf(EnumSet.of(DataType.STRING, DataType.UNKNOWN))) {
            NDArray typed = floats.toType(type, true);
            assertEquals(type, typed.getDataType());
            assertEquals(typed, manager.create(typed.toByteBuffer(), typed.getShape(), type));
            assertValues(typed.add(floats), 0, 2, 2);
        }
        assertEquals(DataType.FLOAT32, manager.create(1L).mul(floats).getDataType());
        assertEquals(DataType.FLOAT32, floats.mul(0.5).getDataType());
        assertEquals(Long.MAX_VALUE, manager.create(Long.MAX_VALUE - 1).add(1).getLong());
    }

    @Test
    void settingsAreChecked() {
        assertRefused(IllegalArgumentException.class, () -> Corten.setThreads(0), "from 1");
        assertRefused(
                IllegalArgumentException.class,
                () -> Corten.setInstructionSet("mmx"),
                "'mmx'",
                "portable");
    }
}
