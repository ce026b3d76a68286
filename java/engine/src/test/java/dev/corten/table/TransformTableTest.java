package dev.corten.table;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;

import com.google.gson.JsonArray;

import dev.corten.Compiled;
import dev.corten.Transforms;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.TestFactory;

import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Crosses the operation table with the transforms. */
@Tag("device")
class TransformTableTest {

    /** A shape depends on the values of a mask, of the counts, or of their only array. */
    private static final Pattern READS_VALUES =
            Pattern.compile(
                    "IndexedUpdate.*|NDArray.(get|set|booleanMask|nonzero|unique)|Ops.repeat");

    /** Their derivatives stop, or pass through a rounding. */
    private static final String NOT_THE_SLOPE =
            "NDArray.stopGradient|Ops.(quantize|quantizeRows|int8Linear)";

    private static final Set<DataType> DIFFERENTIATED =
            Set.of(DataType.FLOAT32, DataType.FLOAT64, DataType.COMPLEX64);

    @TestFactory
    Stream<DynamicTest> compile() {
        return everyCase(compiling());
    }

    @TestFactory
    Stream<DynamicTest> vmapAndVmapOfVmap() {
        return everyCase(mapping());
    }

    @TestFactory
    Stream<DynamicTest> jvpVjpAndVmapOfVjp() {
        return everyCase(differentiating());
    }

    @TestFactory
    Stream<DynamicTest> eachOnShardedArguments() {
        return Stream.of(compiling(), mapping(), differentiating())
                .flatMap(
                        check ->
                                someCases(
                                        2,
                                        (function, arguments, random) -> {
                                            Layout layout =
                                                    random.nextBoolean()
                                                            ? Layout.SPLIT_FIRST
                                                            : Layout.SPLIT_LAST;
                                            return check.run(
                                                    function,
                                                    Derivatives.map(arguments, layout::of),
                                                    random);
                                        }));
    }

    private static Check compiling() {
        return (function, arguments, random) -> {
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
        };
    }

    private static Check mapping() {
        return (function, arguments, random) -> {
            NDList other = another(arguments);
            PerExample.check(function, List.of(arguments, other), random);
            PerExample.check(
                    Transforms.OfList.vmap(function),
                    List.of(batch(arguments, other, other), batch(other, arguments, other)),
                    random);
            return true;
        };
    }

    private static Check differentiating() {
        return (function, arguments, random) -> {
            List<NDArray> inexact = arguments.stream().filter(Derivatives::isInexact).toList();
            return inexact.isEmpty()
                    || !inexact.stream()
                            .map(NDArray::getDataType)
                            .allMatch(DIFFERENTIATED::contains)
                    || function.method().matches(NOT_THE_SLOPE)
                    || new Derivatives(function.withoutPhases(), arguments, random).check();
        };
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
        return someCases(Integer.MAX_VALUE, check);
    }

    private static Stream<DynamicTest> someCases(int count, Check check) {
        return Table.share()
                .filter(method -> new CaseFunction(method.getValue().get(0)).takesAndGivesArrays())
                .map(
                        method ->
                                DynamicTest.dynamicTest(
                                        method.getKey(),
                                        () ->
                                                run(
                                                        method.getKey(),
                                                        Table.sample(method.getValue(), count),
                                                        check)));
    }

    private static void run(String method, List<JsonArray> rows, Check check) {
        List<Long> before = Checks.usage();
        Random random = new Random(method.hashCode());
        int unchecked = 0;
        for (JsonArray row : rows) {
            CaseFunction function = new CaseFunction(row);
            try (NDManager manager = NDManager.newBaseManager()) {
                NDList arguments = function.arguments(manager);
                try {
                    unchecked += runOrHoldMask(method, function, arguments, check, random) ? 0 : 1;
                } catch (AssertionError | RuntimeException e) {
                    List<String> types =
                            arguments.stream()
                                    .map(x -> x.getDataType() + " " + x.getShape())
                                    .toList();
                    throw new AssertionError(function + " on " + types + ": " + e, e);
                }
            }
        }
        assertEquals(0, unchecked, "cases that were nowhere smooth");
        assertEquals(before, Checks.usage());
    }

    /** Where tracing an array is rightly refused, the check runs again with that array captured. */
    private static boolean runOrHoldMask(
            String method, CaseFunction function, NDList arguments, Check check, Random random) {
        try {
            return check.run(function, arguments, random);
        } catch (IllegalStateException e) {
            if (!READS_VALUES.matcher(method).matches()
                    || !e.getMessage().contains("cannot read the traced array")) {
                throw e;
            }
        }
        if (arguments.size() == 1) {
            return true;
        }
        NDList others = new NDList(arguments);
        int position =
                IntStream.range(1, arguments.size())
                        .filter(i -> arguments.get(i).getDataType() == DataType.BOOLEAN)
                        .findFirst()
                        .orElse(1);
        NDArray mask = others.remove(position);
        return check.run(function.holding(position, mask), others, random);
    }

    private interface Check {
        boolean run(CaseFunction function, NDList arguments, Random random);
    }
}
