package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.modality.Classifications;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;

import dev.corten.ArrayFiles;
import dev.corten.Corten;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;

/** What was trained is what comes back. */
class FinetuningTest extends WithModel {

    @TempDir Path folder;

    private NDList inputs() {
        NDArray ids = manager.arange(2, 14).reshape(2, 6);
        ids.setName("input_ids");
        return new NDList(ids);
    }

    private NDArray output(Model loaded, NDList inputs, boolean training) {
        return loaded.getBlock()
                .forward(new ParameterStore(manager, false), inputs, training)
                .head();
    }

    private NDArray output(Model loaded) {
        return output(loaded, inputs(), false);
    }

    private void train() {
        try (Trainer trainer = model.newTrainer(new DefaultTrainingConfig(Loss.l2Loss()))) {
            try (GradientCollector collector = trainer.newGradientCollector()) {
                collector.backward(trainer.forward(inputs()).head().sin().sum());
            }
            trainer.step();
        }
    }

    private NDArray outputOf(Path path, String prefix, Map<String, ?> options) throws Exception {
        try (Model other = Model.newInstance("other")) {
            other.load(path, prefix, options);
            return output(other);
        }
    }

    @Test
    void everyWayToLoadGivesTheSavedWeights() throws Exception {
        Path base = copy("embedder", Files.createDirectory(folder.resolve("base")));
        model.load(base);
        NDArray original = output(model);
        train();
        model.save(base, "mini");
        NDArray first = output(model);
        train();
        NDArray expected;
        try (Tokenizer tokenizer = Tokenizer.load(base)) {
            expected =
                    forward(tokenizer.batch(manager, List.of("q iron", "q x")))
                            .get("sentence_embedding");
        }
        model.save(base, "mini");
        model.save(folder.resolve("new"), "mini");
        HuggingFace.export(model, folder.resolve("exported"));
        for (Path saved : List.of(base, folder.resolve("new"), folder.resolve("exported"))) {
            assertEquals(output(model), outputOf(saved, null, null));
            List<String> texts = List.of("iron", "x");
            try (Embedder embedder = Embedder.load(saved);
                    Embedder small = Embedder.load(saved, Precision.FLOAT16)) {
                assertClose(expected, manager.create(embedder.embed(texts)), 1e-6);
                assertClose(expected, manager.create(small.embed(texts)), 1e-2);
            }
            assertClose(
                    expected,
                    manager.create(
                            predict(saved, null, Map.of(), float[].class, texts)
                                    .toArray(float[][]::new)),
                    1e-6);
        }
        assertNotEquals(original, first);
        assertEquals(output(model), outputOf(base, "mini", null));
        assertEquals(first, outputOf(base, "mini", Map.of("epoch", 0)));
        assertEquals(first, outputOf(base.resolve("mini-0000.params"), null, null));
        assertEquals(original, outputOf(base, null, Map.of("hasParameter", "false")));
        assertRefused(
                MalformedModelException.class,
                () -> outputOf(base, "mine", null),
                "'mine'",
                "[mini]");
        assertRefused(
                FileAlreadyExistsException.class,
                () -> HuggingFace.export(model, folder.resolve("new")),
                "mini-0000.params");
        model.save(base, "second");
        assertRefused(MalformedModelException.class, () -> Embedder.load(base), "[mini, second]");
        try (Embedder picked = Embedder.load(base.resolve("second-0000.params"));
                Embedder untrained = Embedder.load(base.resolve("model.safetensors"))) {
            assertClose(expected.get(0), manager.create(picked.embed("iron")), 1e-6);
            assertArrayEquals(
                    reference("sentences").get("embeddings").get(0).toFloatArray(),
                    untrained.embed(texts().get(0)),
                    1e-5f);
        }
    }

    @Test
    void oneFolderHoldsSeveralModels() throws Exception {
        Map<String, NDArray> outputs = new TreeMap<>();
        for (String name :
                List.of("bert-hidden", "bert-sequences", "wide", "llama3", "mpnet-tokens")) {
            model.load(tiny(name));
            model.save(folder, name);
            outputs.put(name, output(model));
        }
        for (String name : outputs.keySet()) {
            assertEquals(outputs.get(name), outputOf(folder, name, null));
            model.load(folder, name);
            assertEquals(outputs.get(name), output(model));
        }
        model.load(tiny("bert-hidden"));
        assertRefused(
                MalformedModelException.class,
                () ->
                        model.load(
                                Files.newInputStream(folder.resolve("bert-sequences-0000.params"))),
                "more weights",
                "poolerWeight");
    }

    @Test
    void anExportReplacesOnlyAnEarlierOne() throws Exception {
        Path other = Case.folder(folder.resolve("other"), "{}", "models/wide");
        model.load(tiny("bert-hidden"));
        assertRefused(
                FileAlreadyExistsException.class,
                () -> HuggingFace.export(model, other),
                "no earlier export");
        assertEquals(stored(tiny("wide")), stored(other));
        HuggingFace.export(model, folder.resolve("own"));
        train();
        HuggingFace.export(model, folder.resolve("own"));
        assertEquals(output(model), outputOf(folder.resolve("own"), null, null));
    }

    @Test
    void savedWeightsTakeANewHead() throws Exception {
        String cased =
                "{tokenizer_config.json: {do_lower_case: false}, sentence_bert_config.json:"
                        + " {do_lower_case: true, max_seq_length: 9}}";
        Path base = Case.folder(folder.resolve("base"), cased, "models/embedder");
        model.load(base);
        train();
        model.save(base, "net");
        NDArray trained = output(model);
        model.load(base, null, Map.of("labels", "spam,ham"));
        model.save(base, "net");
        assertEquals(trained, outputOf(base, null, Map.of("head", "none")));
        assertEquals(output(model), outputOf(base, null, Map.of("labels", "spam,ham")));
        assertNotEquals(output(model), outputOf(base, null, Map.of("labels", "ham,spam")));
        assertEquals(
                new Shape(2, 6, 3),
                outputOf(base, null, Map.of("head", "tokens", "labels", "a,b,c")).getShape());

        model.load(base, null, Map.of("labels", "score"));
        model.save(base, "net");
        HuggingFace.export(model, folder.resolve("exported"));
        try (Reranker saved = Reranker.load(base);
                Reranker exported = Reranker.load(folder.resolve("exported"));
                Tokenizer before = Tokenizer.load(base);
                Tokenizer after = Tokenizer.load(folder.resolve("exported"))) {
            assertArrayEquals(saved.score("Rust", texts()), exported.score("Rust", texts()));
            assertEquals(before.batch(manager, texts()), after.batch(manager, texts()));
        }
    }

    @Test
    void aTrainersOtherDevicesFollowALoadAndACast() throws Exception {
        Device[] devices = {Device.cpu(), Corten.logicalCpu(1)};
        model.load(tiny("bert-sequences"));
        model.save(folder, "net");
        try (Trainer trainer =
                model.newTrainer(new DefaultTrainingConfig(Loss.l2Loss()).optDevices(devices))) {
            for (int round = 0; round < 3; round++) {
                try (GradientCollector collector = trainer.newGradientCollector()) {
                    for (Device device : devices) {
                        collector.backward(
                                trainer.forward(inputs().toDevice(device, true)).head().sum());
                    }
                }
                trainer.step();
                if (round == 0) {
                    model.load(folder, "net");
                } else {
                    model.cast(DataType.BFLOAT16);
                }
                assertArrayEquals(
                        output(model).toFloatArray(),
                        trainer.evaluate(inputs().toDevice(devices[1], true))
                                .head()
                                .toFloatArray());
            }
        }
    }

    private static void wrap(Model loaded) {
        loaded.setBlock(
                new SequentialBlock()
                        .add(loaded.getBlock())
                        .add(Linear.builder().setUnits(2).build()));
    }

    @Test
    void aBlockAroundTheEncoderMustBeSetAgain() throws Exception {
        Path base = Case.folder(folder.resolve("base"), "{}", "text/bert-words", "text/letters");
        model.load(base);
        wrap(model);
        model.getBlock().initialize(model.getNDManager(), DataType.FLOAT32, new Shape(1, 1));
        train();
        model.save(base, "wrapped");
        model.save(folder.resolve("alone"), "wrapped");
        assertRefused(MalformedModelException.class, () -> Embedder.load(base), "setBlock");
        assertRefused(
                MalformedModelException.class, () -> outputOf(base, "wrapped", null), "setBlock");
        assertRefused(
                MalformedModelException.class,
                () -> outputOf(folder.resolve("alone"), null, null),
                "setBlock");
        assertRefused(
                IllegalArgumentException.class,
                () -> HuggingFace.export(model, folder),
                "head and labels");
        try (Model other = Model.newInstance("wrapped")) {
            other.load(base);
            wrap(other);
            other.load(base, "wrapped");
            assertEquals(output(model), output(other));
        }
    }

    @Test
    void aFileThatDoesNotFitChangesNothing() throws Exception {
        model.load(tiny("bert-hidden"));
        model.save(folder, "cut");
        Path file = folder.resolve("cut-0000.params");
        Files.write(file, Arrays.copyOf(Files.readAllBytes(file), (int) Files.size(file) - 9));
        train();
        NDArray trained = output(model);
        assertRefused(
                MalformedModelException.class, () -> model.load(folder, "cut"), "cut-0000.params");
        try (Model wide = Model.newInstance("wide")) {
            wide.load(tiny("wide"));
            wide.save(folder, "wide");
        }
        assertRefused(
                MalformedModelException.class,
                () -> model.load(Files.newInputStream(folder.resolve("wide-0000.params"))),
                "word_embeddings",
                "(57, 64)");
        assertEquals(trained, output(model));
        Case.folder(folder, "{config.json: {vocab_size: 16000000, num_hidden_layers: 4000}}");
        assertRefused(
                MalformedModelException.class,
                () -> outputOf(folder, "cut", null),
                "config.json",
                "more weights");
    }

    private Map<String, NDArray> stored(Path source) throws IOException {
        Map<String, NDArray> arrays = new TreeMap<>();
        for (NDArray array :
                ArrayFiles.load(manager, source.resolve("model.safetensors")).arrays()) {
            arrays.put(array.getName(), array.toType(DataType.FLOAT32, false));
        }
        return arrays;
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "bert-hidden",
                "bert-sequences",
                "bert-tokens",
                "roberta-sequences",
                "xlm-roberta-answers",
                "distilbert-hidden",
                "distilbert-sequences",
                "mpnet-hidden",
                "mpnet-sequences",
                "llama",
                "llama-biased"
            })
    void anExportHasTheWeightsThatTransformersWrote(String name) throws Exception {
        model.load(tiny(name));
        HuggingFace.export(model, folder);
        assertEquals(stored(tiny(name)), stored(folder));
        model.load(folder);
        assertMatches(reference(name), 1e-4);
    }

    @ParameterizedTest
    @CsvSource({"embedder, bert", "roberta-hidden, roberta", "distilbert-tokens, distilbert"})
    void aNewHeadIsSavedExportedAndServed(String name, String family) throws Exception {
        Path base = Case.folder(folder.resolve("base"), "{}", "models/" + name, "text/letters");
        model.load(base, null, Map.of("head", "sequences", "labels", List.of("a, b", "c")));
        train();
        model.save(base, "topics");
        model.save(folder.resolve("new"), "topics");
        HuggingFace.export(model, folder.resolve("exported"));
        assertEquals(
                stored(tiny(family + "-sequences")).keySet(),
                stored(folder.resolve("exported")).keySet());
        assertFalse(Files.exists(folder.resolve("exported/modules.json")));
        for (Path saved : List.of(base, folder.resolve("new"), folder.resolve("exported"))) {
            assertEquals(output(model), outputOf(saved, null, null));
            Classifications result =
                    predict(saved, null, Map.of(), Classifications.class, List.of("iron")).get(0);
            assertEquals(Set.of("a, b", "c"), Set.copyOf(result.getClassNames()));
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"BFLOAT16", "FLOAT16", "INT8"})
    void aCastGivesTheModelOfThatPrecision(DataType type) throws Exception {
        model.load(tiny("wide"));
        train();
        HuggingFace.export(model, folder.resolve("exported"));
        model.cast(type);
        model.save(folder.resolve("cast"), "cast");
        assertEquals(
                outputOf(folder.resolve("exported"), null, Map.of("precision", type)),
                output(model));
        assertEquals(outputOf(folder.resolve("cast"), null, null), output(model));
        train();
        assertRefused(IllegalArgumentException.class, () -> model.cast(DataType.INT64), "int64");
        model.cast(DataType.FLOAT32);
        assertTrue(
                model.getBlock().getParameters().values().stream()
                        .allMatch(
                                each ->
                                        each.requiresGradient()
                                                && each.getArray().getDataType()
                                                        == DataType.FLOAT32));
        train();
    }

    /** A rate too small to drop anything takes the path of dropout, but must change nothing. */
    @ParameterizedTest
    @ValueSource(
            strings = {
                "models/bert-sequences",
                "models/mpnet-tokens",
                "models/distilbert-answers",
                "bert/causal",
                "models/llama"
            })
    void dropoutWorksInTrainingAlone(String name) throws Exception {
        NDList reference = manager.load(Checks.reference(name + ".safetensors"));
        NDList inputs = new NDList(reference.get("input_ids"), reference.get("attention_mask"));
        model.load(Checks.reference(name), null, Map.of("dropout", 0));
        NDArray exact = output(model, inputs, true);
        assertEquals(output(model, inputs, false), exact);
        model.load(Checks.reference(name), null, Map.of("dropout", "1e-12"));
        assertClose(exact, output(model, inputs, true), 1e-4);
        model.load(
                Checks.reference(name),
                null,
                name.contains("llama") ? Map.of("dropout", 0.1) : Map.of());
        assertEquals(exact, output(model, inputs, false));
        Engine.getInstance().setRandomSeed(1);
        NDArray dropped = output(model, inputs, true);
        assertNotEquals(dropped, output(model, inputs, true));
        Engine.getInstance().setRandomSeed(1);
        assertEquals(dropped, output(model, inputs, true));
    }

    static Stream<Case> dropouts() throws IOException {
        return Case.all("dropouts");
    }

    /** At a rate of 1 dropout is no longer random, so each of its places can be compared. */
    @ParameterizedTest
    @MethodSource("dropouts")
    void eachRateWorksWhereItDoesInTransformers(Case expected) throws Exception {
        model.load(expected.writeTo(folder));
        assertArrayEquals(
                expected.get("output", float[].class),
                output(model, inputs(), true).toFloatArray(),
                1e-4f);
    }
}
