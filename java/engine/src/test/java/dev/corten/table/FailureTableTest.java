package dev.corten.table;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;

import dev.corten.Corten;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.TestFactory;

import java.lang.reflect.InvocationTargetException;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Makes the operations of the {@link Table} fail. A failure must be one of the documented
 * exceptions, and must leave no array and no byte behind, even while the manager is open.
 */
@Tag("native")
// Once other tests have left something to collect, each lack of memory prompts a full collection.
@Order(1)
class FailureTableTest {

    /** {@code make guard} takes them all. */
    private static final int CASES_PER_METHOD = 4;

    /**
     * Large enough for its buffers to be counted, which those of the table's arrays often are not.
     */
    private static final int STRETCH = 40;

    /** In a list, so not the number that names an array. */
    private static final Pattern WHOLE_NUMBER = Pattern.compile("(?<=[\\[,])-?\\d+(?=[\\],])");

    private final long limit = Corten.memory(Device.cpu()).limitBytes();

    @TestFactory
    Stream<DynamicTest> aClosedOperand() {
        return everyOperand(
                        (x, chosen) -> {
                            if (chosen) {
                                x.close();
                            }
                            return x;
                        },
                        failure ->
                                failure instanceof IllegalStateException
                                        && failure.getMessage().contains("closed"))
                // A debugger must be able to print a closed array.
                .filter(test -> !test.getDisplayName().equals("NDArray.toString"));
    }

    @TestFactory
    Stream<DynamicTest> anOperandOfAnotherShape() {
        return everyOperand(
                (x, chosen) ->
                        chosen ? x.getManager().ones(new Shape(7, 1, 11), x.getDataType()) : x,
                FailureTableTest::isDocumented);
    }

    @TestFactory
    Stream<DynamicTest> anOperandOfAnotherType() {
        return everyOperand(
                (x, chosen) ->
                        chosen
                                ? x.getManager()
                                        .ones(
                                                x.getShape(),
                                                x.getDataType().isFloating()
                                                        ? DataType.BOOLEAN
                                                        : DataType.COMPLEX64)
                                : x,
                FailureTableTest::isDocumented);
    }

    /**
     * Raises the limit step by step, so that one allocation after another is the one that fails.
     */
    @TestFactory
    Stream<DynamicTest> noMemoryLeft() {
        return everyCase(
                row -> {
                    for (int stretch : new int[] {1, STRETCH}) {
                        Throwable failure = null;
                        for (long room = 0;
                                room == 0 || isOutOfMemory(failure) && room < 1 << 26;
                                room += 64 + room / 2) {
                            failure =
                                    attempt(
                                            row,
                                            (x, position) ->
                                                    stretch == 1 || x.isScalar() || x.isEmpty()
                                                            ? x
                                                            : x.tile(0, stretch),
                                            room);
                            assertTrue(isDocumented(failure), row.get(1) + ": " + failure);
                        }
                    }
                });
    }

    /** Gives each size, axis, count and other whole number of a case the most extreme values. */
    @TestFactory
    Stream<DynamicTest> anAbsurdNumber() {
        return everyCase(
                row -> {
                    String arguments = row.get(1).toString();
                    if (arguments.contains("\"shape\"")) {
                        // A vast broadcast operand is valid, and would only take long.
                        return;
                    }
                    for (MatchResult number : WHOLE_NUMBER.matcher(arguments).results().toList()) {
                        for (long absurd :
                                new long[] {
                                    Integer.MAX_VALUE,
                                    Integer.MIN_VALUE,
                                    (1L << 40) - 1,
                                    Long.MAX_VALUE,
                                    Long.MIN_VALUE
                                }) {
                            JsonArray changed = row.deepCopy();
                            changed.set(
                                    1,
                                    JsonParser.parseString(
                                            arguments.substring(0, number.start())
                                                    + absurd
                                                    + arguments.substring(number.end())));
                            Throwable failure = attempt(changed, (x, position) -> x, 1 << 24);
                            assertTrue(isDocumented(failure), changed.get(1) + ": " + failure);
                        }
                    }
                });
    }

    private static boolean isOutOfMemory(Throwable failure) {
        return failure instanceof EngineException
                && failure.getMessage().contains("cannot allocate");
    }

    /** An operation may also accept what it was given. */
    private static boolean isDocumented(Throwable failure) {
        return failure == null
                || failure instanceof IllegalArgumentException
                || failure instanceof IllegalStateException
                || failure instanceof EngineException && !failure.getMessage().contains("internal");
    }

    private Stream<DynamicTest> everyOperand(
            BiFunction<NDArray, Boolean, NDArray> spoil, Predicate<Throwable> allowed) {
        return everyCase(
                row -> {
                    int operands = row.get(1).toString().split("\"array\"").length - 1;
                    for (int spoiled : IntStream.range(0, operands).toArray()) {
                        Throwable failure =
                                attempt(
                                        row,
                                        (x, position) -> spoil.apply(x, position == spoiled),
                                        limit);
                        assertTrue(
                                allowed.test(failure),
                                row.get(1) + ", operand " + spoiled + ": " + failure);
                    }
                });
    }

    private static Stream<DynamicTest> everyCase(Consumer<JsonArray> check) {
        return Table.CASES.entrySet().stream()
                .map(
                        method ->
                                DynamicTest.dynamicTest(
                                        method.getKey(),
                                        () ->
                                                Table.sample(method.getValue(), CASES_PER_METHOD)
                                                        .forEach(check)));
    }

    /** Returns what the call threw, or null. */
    private Throwable attempt(
            JsonArray row, BiFunction<NDArray, Integer, NDArray> prepare, long room) {
        List<Long> before = Checks.usage();
        Throwable failure = null;
        try (NDManager manager = NDManager.newBaseManager()) {
            // Equal references are separate operands.
            Map<JsonObject, NDArray> operands = new IdentityHashMap<>();
            references(row.get(1))
                    .forEach(
                            reference ->
                                    operands.put(
                                            reference,
                                            prepare.apply(
                                                    Table.array(manager, reference),
                                                    operands.size())));
            List<Long> prepared = Checks.usage();
            Corten.setMemoryLimit(Device.cpu(), prepared.get(1) + room);
            try {
                new Call(manager, operands::get).invoke(row);
            } catch (InvocationTargetException e) {
                failure = e.getCause();
            } catch (RuntimeException e) {
                failure = e;
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            } finally {
                Corten.setMemoryLimit(Device.cpu(), limit);
            }
            if (failure != null) {
                Corten.releaseCache();
                assertEquals(prepared, Checks.usage(), row.get(1) + " after " + failure);
            }
        }
        assertEquals(before, Checks.usage());
        return failure;
    }

    private static Stream<JsonObject> references(JsonElement value) {
        if (Call.has(value, "array")) {
            return Stream.of(value.getAsJsonObject());
        }
        Stream<JsonElement> parts =
                value.isJsonArray()
                        ? value.getAsJsonArray().asList().stream()
                        : value.isJsonObject()
                                ? value.getAsJsonObject().asMap().values().stream()
                                : Stream.empty();
        return parts.flatMap(FailureTableTest::references);
    }
}
