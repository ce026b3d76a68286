package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.training.ParameterStore;

import dev.corten.ArrayFiles;
import dev.corten.events.Connectivity;
import dev.corten.events.Streams;
import dev.corten.events.Weights;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.stream.Stream;

/** Opens what tests/generate/Format1.java stored with the first release, and gets its results. */
class FirstReleaseTest extends WithModel {

    private final NDList results = manager.load(stored("results.safetensors"));

    private static Path stored(String name) {
        return Checks.reference("format1/" + name);
    }

    private void assertCounting(List<NDArray> arrays, int count) {
        assertEquals(count, arrays.size());
        for (NDArray array : arrays) {
            assertEquals(
                    manager.arange(6).reshape(2, 3).toType(DataType.valueOf(array.getName()), true),
                    array);
        }
    }

    @Test
    void arrays() throws IOException {
        assertEquals(
                manager.arange(6f).reshape(2, 3).transpose(),
                manager.load(stored("one.npy")).head());
        NDList archive = manager.load(stored("all.npz"));
        assertEquals(manager.create(new String[] {"déjà", "", "🙂"}), archive.get("arr_0"));
        assertCounting(archive.subNDList(1), 10);
        ArrayFiles.Contents contents = ArrayFiles.load(manager, stored("all.safetensors"));
        assertCounting(contents.arrays(), 11);
        assertEquals(Map.of("größe", "\"1\""), contents.metadata());
    }

    @ParameterizedTest
    @ValueSource(longs = {0, 42, Long.MIN_VALUE})
    void theSynapsesOfASeed(long seed) {
        Map<String, Weights> laws =
                Map.of(
                        "constant",
                        Weights.constant(2),
                        "uniform",
                        Weights.uniform(1, 3),
                        "normal",
                        Weights.normal(1, 2));
        for (Streams side : Streams.values()) {
            laws.forEach(
                    (law, weights) ->
                            assertEquals(
                                    results.get("synapses " + seed + ' ' + side + ' ' + law),
                                    Connectivity.of(new Shape(9, 14), 0.3, weights, seed)
                                            .withStreams(side)
                                            .toDense(manager)));
        }
    }

    @Test
    void theSynapsesOfManySegments() {
        Connectivity tall = Connectivity.of(new Shape(300_000, 2), 0.001, Weights.constant(1), 7);
        assertEquals(results.get("tall"), tall.toDense(manager).flatten().nonzero());
    }

    private NDList run(NDArray input) {
        return model.getBlock()
                .forward(new ParameterStore(manager, false), new NDList(input), false);
    }

    @Test
    void theParametersOfABlock() throws Exception {
        model.setBlock(
                new SequentialBlock()
                        .add(Linear.builder().setUnits(4).build())
                        .add(BatchNorm.builder().build())
                        .add(Activation.tanhBlock())
                        .add(Linear.builder().setUnits(4).build()));
        model.load(stored(""), "block");
        assertEquals("kept", model.getProperty("Note"));
        assertClose(results.get("block"), run(manager.arange(8f).reshape(2, 4)).head(), 1e-5);
    }

    /** Each is the folder under tests/reference, in two parts, and the precision. */
    static List<String> models() throws IOException {
        try (Stream<Path> files = Files.list(stored("models"))) {
            return files.map(file -> file.getFileName().toString().replace("-0000.params", ""))
                    .sorted()
                    .toList();
        }
    }

    @ParameterizedTest
    @MethodSource("models")
    void theParametersOfAHuggingFaceModel(String name) throws Exception {
        String[] parts = name.split("_");
        model.load(
                Checks.reference(parts[0] + '/' + parts[1]),
                null,
                Map.of(Precision.OPTION, parts[2]));
        model.load(stored("models"), name);
        NDList outputs = run(manager.create(new long[][] {{5, 9, 7, 21, 12}}));
        List<NDArray> expected =
                results.stream().filter(result -> result.getName().startsWith(name + ' ')).toList();
        assertFalse(expected.isEmpty());
        for (NDArray result : expected) {
            NDArray output = outputs.get(result.getName().substring(name.length() + 1));
            assertNotNull(output, result.getName());
            // Another CPU may round an input to the next byte.
            assertClose(result, output, parts[2].equals("int8") ? 0.02 : 1e-4);
        }
    }

    @Test
    void aCachedModelNeedsNoNetwork() throws Exception {
        Properties settings = (Properties) System.getProperties().clone();
        System.setProperty("CORTEN_CACHE", stored("cache").toString());
        System.setProperty("HF_ENDPOINT", "a request would fail");
        try (Embedder embedder = Embedder.load("tests/tiny")) {
            assertClose(
                    results.get("embedding"),
                    manager.create(embedder.embed("Wet iron rusts.")),
                    1e-5);
        } finally {
            System.setProperties(settings);
        }
    }
}
