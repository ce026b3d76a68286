package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.huggingface.translator.TextEmbeddingTranslatorFactory;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.repository.zoo.Criteria;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.training.ParameterStore;

import dev.corten.Corten;
import dev.corten.internal.bridge.Native;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** Compares with the hidden states that tests/generate/bert.py took from transformers. */
class BertTest {

    private static final double TOLERANCE = 1e-4;
    private static final String MINILM = "sentence-transformers/all-MiniLM-L6-v2";

    private final NDManager manager = NDManager.newBaseManager();
    private final Model model = Model.newInstance("bert");

    @AfterEach
    void close() {
        model.close();
        manager.close();
        Corten.setInstructionSet(Corten.instructionSets().get(0));
    }

    private NDList load(String name) throws Exception {
        model.load(
                name.equals("minilm") ? Hub.fetch(MINILM, null) : Checks.reference("bert/" + name));
        return manager.load(Checks.reference("bert/" + name + ".safetensors"));
    }

    private NDArray forward(NDArray... inputs) {
        return model.getBlock()
                .forward(new ParameterStore(manager, false), new NDList(inputs), false)
                .singletonOrThrow();
    }

    private NDArray forward(NDList reference) {
        return forward(
                reference.get("input_ids"),
                reference.get("attention_mask"),
                reference.get("token_type_ids"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"plain", "sharded", "causal", "legacy", "minilm"})
    void matchesTransformersOnEveryInstructionSet(String name) throws Exception {
        NDList reference = load(name);
        for (String instructionSet : Corten.instructionSets()) {
            Corten.setInstructionSet(instructionSet);
            NDArray hidden = forward(reference);
            assertClose(reference.get("hidden"), hidden, TOLERANCE);
            assertValues(hidden.get(reference.get("attention_mask").eq(0)).abs().max(), 0);
            assertEquals("last_hidden_state", hidden.getName());
            assertSame(manager, hidden.getManager());
        }
    }

    @Test
    void aSequenceGivesTheSameAloneAndInALargeBatch() throws Exception {
        NDList reference = load("plain");
        NDArray rows = manager.create(new Random(1).longs(300, 0, 4).toArray());
        NDArray batch =
                forward(
                        reference.get("input_ids").get(rows),
                        reference.get("attention_mask").get(rows),
                        reference.get("token_type_ids").get(rows));
        assertEquals(forward(reference).get(rows), batch);
        assertEquals(
                forward(reference).get("1, :5"),
                forward(
                        reference.get("input_ids").get("1, :5"),
                        manager.ones(new Shape(5)),
                        reference.get("token_type_ids").get("1, :5")));
    }

    @Test
    void maskAndTypesAreOptionalAndAnyIntegerTypeWorks() throws Exception {
        NDArray ids = load("plain").get("input_ids");
        NDArray expected = forward(ids, ids.onesLike(), ids.zerosLike());
        assertEquals(expected, forward(ids));
        assertEquals(expected, forward(ids.toType(DataType.INT32, false), ids.gte(0)));
    }

    @Test
    void paddingIsNeverRead() throws Exception {
        NDList reference = load("plain");
        NDArray mask = reference.get("attention_mask");
        reference.get("input_ids").set(mask.eq(0), -7);
        assertClose(reference.get("hidden"), forward(reference), TOLERANCE);
        assertValues(forward(reference.get("input_ids"), mask.zerosLike()).abs().max(), 0);
        assertEquals(new Shape(0, 3, 24), forward(manager.zeros(new Shape(0, 3))).getShape());
    }

    @Test
    void badInputsNameTheCauseAndLeakNothing() throws Exception {
        NDArray ids = load("plain").get("input_ids");
        NDArray unknown = ids.add(50);
        NDArray twos = ids.onesLike().mul(2);
        NDArray tooLong = manager.zeros(new Shape(1, 41));
        NDArray cube = ids.expandDims(0);
        long before = Native.liveArrays();
        assertRefused(
                IllegalArgumentException.class,
                () -> forward(unknown),
                "token id",
                "vocab_size is 50");
        assertRefused(
                IllegalArgumentException.class, () -> forward(ids, twos, twos), "token type 2");
        assertRefused(IllegalArgumentException.class, () -> forward(tooLong), "position 40");
        assertRefused(
                IllegalArgumentException.class,
                () -> forward(ids, tooLong),
                "mask",
                "(1, 41)",
                "(4, 33)");
        assertRefused(IllegalArgumentException.class, () -> forward(cube), "(1, 4, 33)");
        assertRefused(
                IllegalArgumentException.class, () -> forward(ids, twos, twos, twos), "4 arrays");
        forward(ids).close();
        assertEquals(before, Native.liveArrays());
    }

    @Test
    void oneBlockServesSeveralThreads() throws Exception {
        NDList reference = load("plain");
        NDArray expected = forward(reference);
        ExecutorService threads = Executors.newFixedThreadPool(4);
        Callable<NDArray> task = () -> forward(reference);
        for (Future<NDArray> result : threads.invokeAll(Collections.nCopies(40, task))) {
            assertEquals(expected, result.get());
        }
        threads.shutdown();
    }

    @Test
    void parametersRoundTripThroughAParamsFile(@TempDir Path folder) throws Exception {
        NDList reference = load("plain");
        assertEquals(new Shape(-1, -1, 24), model.describeOutput().valueAt(0));
        model.save(folder, "bert");
        model.getBlock()
                .getParameters()
                .values()
                .forEach(parameter -> parameter.getArray().muli(0));
        assertValues(forward(reference).abs().max(), 0);
        model.load(folder, "bert");
        assertClose(reference.get("hidden"), forward(reference), TOLERANCE);
    }

    @Test
    void djlsOwnCriteriaAndTranslatorEmbedText() throws Exception {
        Criteria<String, float[]> criteria =
                Criteria.builder()
                        .setTypes(String.class, float[].class)
                        .optModelPath(Hub.fetch(MINILM, null))
                        .optTranslatorFactory(new TextEmbeddingTranslatorFactory())
                        .build();
        List<String> sentences = Files.readAllLines(Checks.reference("bert/minilm.txt"));
        NDArray expected =
                manager.load(Checks.reference("bert/minilm.safetensors")).get("embeddings");
        long before = Native.liveArrays();
        List<float[]> together;
        try (ZooModel<String, float[]> loaded = criteria.loadModel();
                Predictor<String, float[]> embedder = loaded.newPredictor()) {
            assertEquals(Corten.ENGINE_NAME, loaded.getNDManager().getEngine().getEngineName());
            together = embedder.batchPredict(sentences);
            for (int i = 0; i < sentences.size(); i++) {
                assertArrayEquals(together.get(i), embedder.predict(sentences.get(i)), 1e-7f);
            }
        }
        assertEquals(before, Native.liveArrays());
        assertClose(expected, manager.create(together.toArray(float[][]::new)), 1e-5);
    }

    @Test
    void namedInputsGoByTheirNamesAndFractionsAreRefused() throws Exception {
        NDList reference = load("plain");
        NDArray ids = reference.get("input_ids");
        assertEquals(
                forward(reference),
                forward(reference.get("token_type_ids"), ids, reference.get("attention_mask")));
        assertRefused(IllegalArgumentException.class, () -> forward(ids, ids), "no name twice");
        assertRefused(
                IllegalArgumentException.class,
                () -> forward(ids.add(0.5)),
                "token ids",
                "whole numbers");
    }

    @Test
    void anotherFolderReplacesTheFirstAndOtherWeightsCannotBePicked() throws Exception {
        load("plain").close();
        long withOneModel = Native.liveArrays();
        try (NDList reference = load("causal");
                NDArray hidden = forward(reference)) {
            assertClose(reference.get("hidden"), hidden, TOLERANCE);
        }
        assertEquals(withOneModel, Native.liveArrays());
        assertRefused(
                MalformedModelException.class,
                () -> model.load(Checks.reference("bert/plain"), "model_fp16"),
                "'model_fp16'");
    }
}
