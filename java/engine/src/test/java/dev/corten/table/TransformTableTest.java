package dev.corten.table;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;

import com.google.gson.JsonArray;

import dev.corten.Compiled;
import dev.corten.Transforms;
import dev.corten.internal.Native;

import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Crosses the operation table with the transforms. */
class TransformTableTest {

    /** Their results' shapes, or the work they do, depend on their arguments' values. */
    private static final Set<String> READ_VALUES = Set.of();

    private static final Set<DataType> DIFFERENTIATED =
            Set.of(DataType.FLOAT32, DataType.FLOAT64, DataType.COMPLEX64);

    @TestFactory
    Stream<DynamicTest> compile() {
        return everyCase(
                (function, arguments, random) -> {
                    try (Compiled<NDList> compiled = Transforms.OfList.compile(function)) {
                        for (NDList example : List.of(arguments, another(arguments))) {
                            NDList expected = function.apply(example);
                            NDList results = compiled.apply(example);
                            assertEquals(expected.size(), results.size());
                            for (int i = 0; i < results.size(); i++) {
                                OperationTableTest.compare(expected.get(i), results.get(i), false);
                            }
                        }
                    }
                    return true;
                });
    }

    @TestFactory
    Stream<DynamicTest> vmapAndVmapOfVmap() {
        return everyCase(
                (function, arguments, random) -> {
                    NDList other = another(arguments);
                    PerExample.check(function, List.of(arguments, other), random);
                    PerExample.check(
                            Transforms.OfList.vmap(function),
                            List.of(batch(arguments, other, other), batch(other, arguments, other)),
                            random);
                    return true;
                });
    }

    @TestFactory
    Stream<DynamicTest> jvpVjpAndVmapOfVjp() {
        return everyCase(
                (function, arguments, random) -> {
                    List<NDArray> inexact =
                            arguments.stream().filter(Derivatives::isInexact).toList();
                    return inexact.isEmpty()
                            || !inexact.stream()
                                    .map(NDArray::getDataType)
                                    .allMatch(DIFFERENTIATED::contains)
                            || new Derivatives(function, arguments, random).check();
                });
    }

    /** Reversing every axis keeps indices in range, and matrices symmetric and invertible. */
    private static NDList another(NDList arguments) {
        return Derivatives.map(
                arguments, x -> x.flip(IntStream.range(0, x.getShape().dimension()).toArray()));
    }

    private static NDList batch(NDList... examples) {
        return new NDList(
                IntStream.range(0, examples[0].size())
                        .mapToObj(i -> PerExample.stack(List.of(examples), i, 0))
                        .toList());
    }

    private static Stream<DynamicTest> everyCase(Check check) {
        return Table.CASES.entrySet().stream()
                .filter(method -> new CaseFunction(method.getValue().get(0)).takesAndGivesArrays())
                .map(
                        method ->
                                DynamicTest.dynamicTest(
                                        method.getKey(),
                                        () -> run(method.getKey(), method.getValue(), check)));
    }

    private static void run(String method, List<JsonArray> rows, Check check) {
        long before = Native.liveArrays();
        Random random = new Random(method.hashCode());
        int unchecked = 0;
        for (JsonArray row : rows) {
            CaseFunction function = new CaseFunction(row);
            try (NDManager manager = NDManager.newBaseManager()) {
                NDList arguments = function.arguments(manager);
                try {
                    unchecked += check.run(function, arguments, random) ? 0 : 1;
                } catch (AssertionError | RuntimeException e) {
                    if (!READ_VALUES.contains(method)
                            || !String.valueOf(e.getMessage())
                                    .contains("cannot read the traced array")) {
                        throw new AssertionError(
                                function
                                        + " on "
                                        + arguments.stream()
                                                .map(x -> x.getDataType() + " " + x.getShape())
                                                .toList()
                                        + ": "
                                        + e,
                                e);
                    }
                }
            }
        }
        assertEquals(0, unchecked, "cases that were nowhere finite");
        assertEquals(before, Native.liveArrays());
    }

    private interface Check {
        boolean run(UnaryOperator<NDList> function, NDList arguments, Random random);
    }
}
