package dev.corten.testing;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;

import dev.corten.Corten;
import dev.corten.MemoryStatistics;

import org.junit.jupiter.api.function.Executable;

import java.nio.file.Path;
import java.util.List;

/** Assertions that the test suites share. NaN never passes as close to a number. */
public final class Checks {

    private Checks() {}

    /** Checks the exception's type, and that its message has each of the phrases. */
    public static void assertRefused(
            Class<? extends Throwable> type, Executable call, String... phrases) {
        String message = assertThrows(type, call).getMessage();
        for (String phrase : phrases) {
            assertTrue(message.contains(phrase), () -> "'" + phrase + "' is not in: " + message);
        }
    }

    /** Checks the elements in row-major order, exactly. */
    public static void assertValues(NDArray actual, double... expected) {
        assertArrayEquals(expected, doubles(actual));
    }

    public static void assertClose(NDArray expected, NDArray actual, double tolerance) {
        assertEquals(expected.getShape(), actual.getShape());
        assertEquals(expected.getDataType(), actual.getDataType());
        assertArrayEquals(doubles(expected), doubles(actual), tolerance);
    }

    public static double[] doubles(NDArray array) {
        try (NDArray converted = array.toType(DataType.FLOAT64, true)) {
            return converted.toDoubleArray();
        }
    }

    /** Live arrays, and live bytes on all devices. */
    public static List<Long> usage() {
        return List.of(
                Corten.memory(Device.cpu()).liveArrays(),
                Corten.memory().values().stream().mapToLong(MemoryStatistics::liveBytes).sum());
    }

    /** A file or folder under tests/reference. */
    public static Path reference(String name) {
        return Path.of(System.getProperty("corten.references"), name);
    }
}
