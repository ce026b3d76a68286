package dev.corten.table;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDResource;
import ai.djl.ndarray.types.DataType;

import com.google.gson.JsonArray;

import dev.corten.Corten;
import dev.corten.Ops;
import dev.corten.testing.Checks;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;

import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Runs each case of the {@link Table} in every {@link Layout}, taking the instruction sets in turn.
 */
@Tag("device")
class OperationTableTest {

    @AfterAll
    static void restoreInstructionSet() {
        Corten.setInstructionSet(Corten.instructionSets().get(0));
    }

    @TestFactory
    Stream<DynamicTest> operations() {
        return Table.share()
                .map(
                        entry ->
                                DynamicTest.dynamicTest(
                                        entry.getKey(),
                                        () -> {
                                            List<Long> before = Checks.usage();
                                            for (JsonArray row :
                                                    Table.sample(
                                                            entry.getValue(), Integer.MAX_VALUE)) {
                                                for (Layout layout : Layout.values()) {
                                                    run(row, layout);
                                                }
                                            }
                                            assertEquals(before, Checks.usage());
                                        }));
    }

    @Test
    void everyMethodOfOpsIsInTheTable() {
        Set<String> missing =
                Arrays.stream(Ops.class.getDeclaredMethods())
                        .filter(method -> Modifier.isPublic(method.getModifiers()))
                        .map(
                                method ->
                                        method.getName().equals("at")
                                                ? "IndexedUpdate.set"
                                                : "Ops." + method.getName())
                        .collect(Collectors.toSet());
        missing.removeAll(Table.CASES.keySet());
        assertEquals(Set.of(), missing);
    }

    private static void run(JsonArray row, Layout layout) {
        if (Shim.isPresent()) {
            // The shim poisons only new memory, and a spare block may hold the last run's results.
            Corten.releaseCache();
        }
        List<String> instructionSets = Corten.instructionSets();
        Corten.setInstructionSet(instructionSets.get(layout.ordinal() % instructionSets.size()));
        try (NDManager manager = NDManager.newBaseManager()) {
            Set<String> described = new TreeSet<>();
            Call call =
                    new Call(
                            manager,
                            reference -> {
                                NDArray array = Table.array(manager, reference);
                                described.add(array.getDataType() + " " + array.getShape());
                                return reference.has("shape") ? array : layout.of(array);
                            });
            try {
                Object result = call.invoke(row);
                if (row.get(2).isJsonPrimitive()) {
                    assertEquals(
                            row.get(2)
                                    .getAsString()
                                    .replace("cpu()", manager.getDevice().toString()),
                            result.toString().replaceFirst(" (coo|row_sparse)", ""));
                    return;
                }
                List<NDArray> results = ((NDResource) result).getResourceNDArrays();
                JsonArray expected = row.get(2).getAsJsonArray();
                assertEquals(expected.size(), results.size());
                for (int i = 0; i < results.size(); i++) {
                    assertEquals(manager.getDevice(), results.get(i).getDevice());
                    compare(
                            Table.array(manager, expected.get(i).getAsJsonObject()),
                            results.get(i),
                            row.get(3).getAsBoolean());
                }
            } catch (AssertionError | ReflectiveOperationException | RuntimeException e) {
                throw new AssertionError(
                        row.get(0)
                                + " "
                                + row.get(1)
                                + " on "
                                + layout
                                + " "
                                + described
                                + ": "
                                + (e.getCause() == null ? e : e.getCause()),
                        e);
            }
        }
    }

    /**
     * Allows a rounding to the dtype, and a few of its compute type on terms as large as the
     * largest result.
     */
    static void compare(NDArray expected, NDArray actual, boolean unsigned) {
        assertEquals(expected.getShape(), actual.getShape());
        DataType type = expected.getDataType();
        assertEquals(type, actual.getDataType());
        if (!type.isFloating() && type != DataType.COMPLEX64) {
            assertArrayEquals(
                    expected.toByteArray(),
                    actual.toByteArray(),
                    () -> expected + " is not " + actual);
            return;
        }
        double[] wanted = numbers(unsigned ? expected.abs() : expected);
        double[] got = numbers(unsigned ? actual.abs() : actual);
        double rounding =
                type == DataType.BFLOAT16 ? 0x1p-7 : type == DataType.FLOAT16 ? 0x1p-10 : 0;
        double largest =
                Arrays.stream(wanted).filter(Double::isFinite).map(Math::abs).reduce(1, Math::max);
        double slack = largest * (type == DataType.FLOAT64 ? 1e-14 : 2e-6);
        for (int i = 0; i < wanted.length; i++) {
            double tolerance =
                    Double.isFinite(wanted[i])
                            ? rounding * Math.abs(wanted[i]) * (unsigned ? 2 : 1) + slack
                            : 0;
            assertEquals(wanted[i], got[i], tolerance, "element " + i);
        }
    }

    private static double[] numbers(NDArray array) {
        return Checks.doubles(array.getDataType() == DataType.COMPLEX64 ? array.real() : array);
    }
}
