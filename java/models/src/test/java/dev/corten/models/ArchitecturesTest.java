package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;

import dev.corten.Ops;
import dev.corten.internal.bridge.Native;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.nio.file.Path;
import java.util.Map;
import java.util.stream.Stream;

@Tag("device")
class ArchitecturesTest extends WithModel {

    static Stream<String> models() {
        return Stream.concat(
                Stream.of("bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "modernbert")
                        .flatMap(
                                kind ->
                                        Stream.of("-hidden", "-sequences", "-tokens", "-answers")
                                                .map(kind::concat)),
                Stream.of("modernbert-mean", "llama", "llama3", "llama-biased"));
    }

    @ParameterizedTest
    @MethodSource("models")
    void matchesTransformersAndLeaksNothing(String name) throws Exception {
        model.load(tiny(name));
        NDList reference = reference(name);
        assertMatches(reference, 1e-4);
        long before = Native.liveArrays();
        forward(reference).close();
        assertEquals(before, Native.liveArrays());
    }

    @ParameterizedTest
    @MethodSource("models")
    void takesOneSequenceAndAnEmptyBatch(String name) throws Exception {
        model.load(tiny(name));
        NDList reference = reference(name);
        NDArray ids = reference.get("input_ids");
        ParameterStore store = new ParameterStore(manager, false);
        NDArray alone = model.getBlock().forward(store, new NDList(ids.get(0)), false).head();
        assertClose(reference.get(alone.getName()).get(0), alone, 1e-4);
        assertEquals(
                new Shape(0).addAll(alone.getShape()),
                model.getBlock()
                        .forward(store, new NDList(ids.get(":0")), false)
                        .head()
                        .getShape());
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "roberta-sequences",
                "mpnet-tokens",
                "modernbert-mean",
                "llama-biased",
                "gemma3_text"
            })
    void gradientsReachEveryParameter(String name) throws Exception {
        model.load(tiny(name));
        try (GradientCollector collector = manager.getEngine().newGradientCollector()) {
            NDList inputs = new NDList(reference(name).get("input_ids"));
            collector.backward(
                    model.getBlock()
                            .forward(new ParameterStore(manager, false), inputs, true)
                            .head()
                            .square()
                            .sum());
        }
        for (Parameter parameter : model.getBlock().getParameters().values()) {
            assertTrue(
                    parameter.getArray().getGradient().abs().max().getFloat() > 0,
                    parameter.getName());
        }
    }

    @ParameterizedTest
    @CsvSource({"float16, 0.003", "bfloat16, 0.02", "Q8, 0.03", "int8, 0.05"})
    void lowerPrecisionsStayCloseAndSurviveAParamsFile(
            String precision, double error, @TempDir Path folder) throws Exception {
        NDList inputs = reference("bert-hidden");
        for (String name : new String[] {"wide", "llama", "llama-biased"}) {
            inputs.get("input_ids").modi(30);
            model.load(tiny(name));
            NDArray exact = forward(inputs).head();
            long fullBytes = bytes();
            model.load(tiny(name), null, Map.of("precision", precision));
            NDArray rounded = forward(inputs).head();
            assertEquals(DataType.FLOAT32, rounded.getDataType());
            double actual = rounded.sub(exact).norm().div(exact.norm()).getFloat();
            assertTrue(actual < error, name + " is off by " + actual);
            assertTrue(bytes() < 0.65 * fullBytes, name);

            model.save(folder, name);
            model.getBlock().getParameters().values().forEach(each -> each.getArray().muli(0));
            model.load(folder, name);
            assertEquals(rounded, forward(inputs).head());
            long before = Native.liveArrays();
            forward(inputs).close();
            assertEquals(before, Native.liveArrays());
        }
    }

    @ParameterizedTest
    @CsvSource({"q8, 64, 8", "q4, 32, 4"})
    void groupsComputeAsTheirRoundedWeightsDo(String precision, int group, int bits)
            throws Exception {
        NDList inputs = reference("bert-hidden");
        inputs.get("input_ids").modi(30);
        model.load(tiny("wide"));
        for (Parameter parameter : model.getBlock().getParameters().values()) {
            if (parameter.getType() == Parameter.Type.WEIGHT
                    && (parameter.getName().contains("embeddings")
                            || parameter.getArray().size(1) % group != 0)) {
                parameter.getArray().intern(parameter.getArray().toType(DataType.FLOAT16, true));
            } else if (parameter.getType() == Parameter.Type.WEIGHT) {
                NDList parts = Ops.quantize(parameter.getArray(), group, bits);
                parts.replaceAll(
                        x ->
                                x.getDataType().isFloating()
                                        ? x.toType(DataType.FLOAT16, true)
                                                .toType(DataType.FLOAT32, true)
                                        : x);
                parameter
                        .getArray()
                        .intern(
                                Ops.dequantize(
                                        parts.get(0), parts.get(1), parts.get(2), group, bits));
            }
        }
        NDArray expected = forward(inputs).head();
        model.load(tiny("wide"), null, Map.of("precision", precision));
        assertClose(expected, forward(inputs).head(), 1e-4);
    }

    @Test
    void modernBertScoresWords(@TempDir Path folder) throws Exception {
        edit(
                copy("modernbert-words", folder).resolve("config.json"),
                "\\{",
                "{\"position_embedding_type\": \"sans_pos\",");
        model.load(folder);
        NDList reference = reference("modernbert-words");
        assertClose(reference.get("logits"), forward(reference).get("logits").get("..., :8"), 1e-4);
    }

    @Test
    void aHeadCanBeLeftOut() throws Exception {
        model.load(tiny("bert-sequences"), null, Map.of("head", "none"));
        assertEquals(
                new Shape(3, 70, 8),
                forward(reference("bert-sequences")).get("last_hidden_state").getShape());
    }

    @Test
    void refusalsNameTheCause(@TempDir Path folder) throws Exception {
        assertRefused(
                IllegalArgumentException.class,
                () -> model.load(tiny("wide"), null, Map.of("precision", "int3")),
                "'int3'",
                "bfloat16");
        assertRefused(
                IllegalArgumentException.class,
                () -> model.load(tiny("wide"), null, Map.of("head", "big")),
                "'big'");
        edit(copy("llama3", folder).resolve("config.json"), "\"llama3\"", "\"dynamic\"");
        assertRefused(
                MalformedModelException.class, () -> model.load(folder), "rope_type 'dynamic'");

        model.load(tiny("roberta-sequences"));
        NDList inputs = reference("roberta-sequences");
        inputs.get("attention_mask").muli(0);
        assertRefused(
                IllegalArgumentException.class, () -> forward(inputs), "sequence 0 has no token");
        NDArray tooLong = manager.full(new Shape(79), 5);
        tooLong.setName("input_ids");
        assertRefused(
                IllegalArgumentException.class, () -> forward(new NDList(tooLong)), "position 80");
    }

    @Test
    void ropeSettingsMayHaveTheirOlderNames(@TempDir Path folder) throws Exception {
        edit(
                copy("llama-biased", folder).resolve("config.json"),
                "(?s)\"rope_parameters\": \\{.*?}",
                "\"rope_theta\": 100, \"rope_scaling\": {\"type\": \"linear\", \"factor\": 2}");
        model.load(folder);
        assertMatches(reference("llama-biased"), 1e-4);
    }
}
