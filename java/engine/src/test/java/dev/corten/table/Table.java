package dev.corten.table;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;

import dev.corten.testing.Checks;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import java.util.zip.GZIPInputStream;

/** The cases that tests/generate/operations took from NumPy, PyTorch and MLX. */
final class Table {

    private static final List<JsonArray> ROWS = read();

    /** By method. A case has the method, arguments, results, and whether signs are arbitrary. */
    static final Map<String, List<JsonArray>> CASES =
            ROWS.stream()
                    .filter(row -> row.size() == 4)
                    .collect(
                            Collectors.groupingBy(
                                    row -> row.get(0).getAsString(),
                                    TreeMap::new,
                                    Collectors.toList()));

    private Table() {}

    /** The methods with their cases. The property {@code corten.share}, such as 3/8, takes some. */
    static Stream<Map.Entry<String, List<JsonArray>>> share() {
        String[] share = System.getProperty("corten.share", "1/1").split("/");
        List<Map.Entry<String, List<JsonArray>>> all = List.copyOf(CASES.entrySet());
        return IntStream.iterate(
                        Integer.parseInt(share[0]) - 1,
                        at -> at < all.size(),
                        at -> at + Integer.parseInt(share[1]))
                .mapToObj(all::get);
    }

    /** As many of a method's cases as the property {@code corten.cases} asks for. */
    static List<JsonArray> sample(List<JsonArray> rows, int byDefault) {
        List<JsonArray> shuffled = new ArrayList<>(rows);
        Collections.shuffle(shuffled, new Random(0));
        int count = Integer.getInteger("corten.cases", byDefault);
        return count < rows.size() ? shuffled.subList(0, count) : rows;
    }

    /** The arrays come first, each as a dtype, a shape and bytes. */
    private static List<JsonArray> read() {
        try (BufferedReader lines =
                new BufferedReader(
                        new InputStreamReader(
                                new GZIPInputStream(
                                        Files.newInputStream(
                                                Checks.reference("operations.jsonl.gz"))),
                                StandardCharsets.UTF_8))) {
            return lines.lines()
                    .skip(1)
                    .map(line -> JsonParser.parseString(line).getAsJsonArray())
                    .toList();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static NDArray array(NDManager manager, JsonObject reference) {
        JsonArray row = ROWS.get(reference.get("array").getAsInt());
        ByteBuffer bytes =
                ByteBuffer.wrap(HexFormat.of().parseHex(row.get(2).getAsString()))
                        .order(ByteOrder.LITTLE_ENDIAN);
        NDArray array =
                manager.create(
                        bytes,
                        shape(row.get(1)),
                        Call.constant(DataType.class, row.get(0).getAsString()));
        return reference.has("shape") ? array.broadcast(shape(reference.get("shape"))) : array;
    }

    private static Shape shape(JsonElement sizes) {
        return new Shape(
                sizes.getAsJsonArray().asList().stream()
                        .mapToLong(JsonElement::getAsLong)
                        .toArray());
    }
}
