package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.training.ParameterStore;

import dev.corten.internal.bridge.Native;
import dev.corten.models.internal.architectures.Decoder;
import dev.corten.models.internal.architectures.KeyValueCache;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The families of decoders, with and without a cache, and in coded weights. */
@Tag("device")
class DecodersTest extends WithModel {

    static Stream<String> models() {
        return Stream.of(
                "qwen2",
                "qwen2-sliding",
                "qwen3",
                "mistral",
                "mistral-sliding",
                "gemma3",
                "gemma3_text",
                "gemma3_text-capped",
                "phi3",
                "smollm3",
                "smollm3-sliding");
    }

    private Decoder decoder() {
        return (Decoder) model.getBlock();
    }

    @ParameterizedTest
    @MethodSource("models")
    void matchesTransformersAlsoOnceExported(String name, @TempDir Path folder) throws Exception {
        model.load(tiny(name));
        NDList reference = reference(name);
        assertMatches(reference, 1e-4);
        long before = Native.liveArrays();
        forward(reference).close();
        assertEquals(before, Native.liveArrays());

        HuggingFace.export(model, folder);
        model.load(folder);
        assertMatches(reference, 1e-4);
    }

    /** Phi-3 turns all its keys otherwise once the text has passed 40 tokens. */
    @ParameterizedTest
    @MethodSource("models")
    void aCacheGivesTheSameLogitsInAnySteps(String name) throws Exception {
        model.load(tiny(name));
        NDList reference = reference(name);
        long[] ids = reference.get("input_ids").get(0).toType(DataType.INT64, false).toLongArray();
        try (KeyValueCache cache = decoder().newCache(manager)) {
            for (int end : new int[] {3, 4, 5, 22, 23, 25, 40, 41, 42, 80, 81, 82, 90}) {
                NDArray logits =
                        decoder()
                                .extend(
                                        cache,
                                        () -> false,
                                        Arrays.copyOfRange(ids, cache.length(), end));
                NDArray expected =
                        end <= 40 ? reference.get("short_logits") : reference.get("logits").get(0);
                assertClose(expected.get(end - 1), logits.get("0, :4"), 1e-4);
            }
        }
    }

    @Test
    void aDecoderEmbedsByItsLastToken() throws Exception {
        NDList expected = reference("qwen3-embedder");
        try (Embedder embedder = Embedder.load(tiny("qwen3-embedder"))) {
            assertClose(expected.get("documents"), manager.create(embedder.embed(texts())), 1e-4);
            assertClose(
                    expected.get("queries"), manager.create(embedder.embedQueries(texts())), 1e-4);
        }
    }

    @Test
    void soDoesALanguageModelWithoutModules() throws Exception {
        model.load(tiny("llama"), null, Map.of("head", "none"));
        try (Embedder embedder = Embedder.load(tiny("llama"));
                Tokenizer tokenizer = Tokenizer.load(tiny("llama"))) {
            NDArray states = forward(tokenizer.batch(manager, List.of("Iron"))).head();
            assertClose(states.get("0, -1"), manager.create(embedder.embed("Iron")), 1e-5);
        }
    }

    /** A GPU has no panels, and takes the groups that encoders have. */
    @Tag("cpu")
    @ParameterizedTest
    @CsvSource({"q8, 0.03, 0.3, 2e-4", "q4, 0.35, 0.2, 0.03"})
    void codedWeightsStayCloseAndSurviveAParamsFile(
            String precision, double error, double size, double inputError, @TempDir Path folder)
            throws Exception {
        NDArray ids = manager.arange(0, 210, 3, DataType.INT64).expandDims(0);
        ids.setName("input_ids");
        model.load(tiny("chat"));
        NDArray exact = forward(new NDList(ids)).head();
        long fullBytes = bytes();
        model.load(tiny("chat"), null, Map.of("precision", precision));
        NDArray rounded = forward(new NDList(ids)).head();
        double actual = rounded.sub(exact).norm().div(exact.norm()).getFloat();
        assertTrue(actual < error, "off by " + actual);
        assertTrue(bytes() < size * fullBytes, bytes() + " of " + fullBytes);

        try (KeyValueCache cache = decoder().newCache(manager)) {
            for (long id : ids.toLongArray()) {
                NDArray expected = rounded.get(0, cache.length());
                NDArray gap = decoder().extend(cache, () -> false, id).sub(expected);
                assertTrue(gap.norm().div(expected.norm()).getFloat() < 0.04, "at " + id);
            }
        }

        HuggingFace.export(model, folder.resolve("exported"));
        model.save(copy("chat", folder), "model");
        Files.delete(folder.resolve("model.safetensors"));
        try (Model saved = Model.newInstance("model")) {
            saved.load(folder);
            assertEquals(
                    rounded,
                    saved.getBlock()
                            .forward(new ParameterStore(manager, false), new NDList(ids), false)
                            .head());
        }

        // What is left is the rounding of the inputs.
        model.load(folder.resolve("exported"));
        double left =
                forward(new NDList(ids)).head().sub(rounded).norm().div(rounded.norm()).getFloat();
        assertTrue(left < inputError, "off by " + left);
    }
}
