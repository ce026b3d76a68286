package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import ai.djl.Model;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.repository.zoo.Criteria;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.training.ParameterStore;
import ai.djl.translate.TranslatorFactory;

import com.google.gson.Gson;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.AfterEach;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/** Runs models beside what tests/generate/models took from transformers. */
abstract class WithModel {

    final NDManager manager = NDManager.newBaseManager();
    final Model model = Model.newInstance("model");

    @AfterEach
    void close() {
        model.close();
        manager.close();
    }

    static Path tiny(String name) {
        return Checks.reference("models/" + name);
    }

    static Path copy(String name, Path target) throws IOException {
        try (Stream<Path> files = Files.walk(tiny(name))) {
            for (Path file : files.skip(1).toList()) {
                Files.copy(file, target.resolve(tiny(name).relativize(file)));
            }
        }
        return target;
    }

    static void edit(Path file, String pattern, String replacement) throws IOException {
        Files.writeString(file, Files.readString(file).replaceFirst(pattern, replacement));
    }

    static List<String> texts() throws IOException {
        return List.of(
                new Gson().fromJson(Files.readString(tiny("sentences.json")), String[].class));
    }

    /** With one that passes every model's limit. */
    static List<String> textsAndALongOne() throws IOException {
        List<String> texts = new ArrayList<>(texts());
        texts.add(
                "Wolfgang lives in Berlin, where the old bridges of steel slowly rust in the rain. "
                        .repeat(40));
        return texts;
    }

    /** Runs a batch through Criteria. The factory may be null. */
    @SuppressWarnings("unchecked")
    static <I, O> List<O> predict(
            Path folder,
            TranslatorFactory factory,
            Map<String, ?> arguments,
            Class<O> result,
            List<I> inputs)
            throws Exception {
        Criteria<I, O> criteria =
                Criteria.builder()
                        .setTypes((Class<I>) inputs.get(0).getClass(), result)
                        .optModelPath(folder)
                        .optTranslatorFactory(factory)
                        .optArguments(Map.copyOf(arguments))
                        .build();
        try (ZooModel<I, O> loaded = criteria.loadModel();
                Predictor<I, O> predictor = loaded.newPredictor()) {
            return predictor.batchPredict(inputs);
        }
    }

    long bytes() {
        return model.getBlock().getParameters().values().stream()
                .map(Parameter::getArray)
                .mapToLong(array -> array.size() * array.getDataType().getNumOfBytes())
                .sum();
    }

    NDList reference(String name) {
        return manager.load(tiny(name + ".safetensors"));
    }

    NDList forward(NDList reference) {
        NDList inputs =
                new NDList(
                        Stream.of("input_ids", "attention_mask", "token_type_ids")
                                .map(reference::get)
                                .filter(Objects::nonNull)
                                .toList());
        return model.getBlock().forward(new ParameterStore(manager, false), inputs, false);
    }

    /** A reference may have only the first features. */
    void assertMatches(NDList reference, double tolerance) {
        NDList outputs = forward(reference);
        Shape[] shapes =
                model.getBlock()
                        .getOutputShapes(new Shape[] {reference.get("input_ids").getShape()});
        assertEquals(List.of(shapes), List.of(outputs.getShapes()));
        for (NDArray output : outputs) {
            NDArray expected = reference.get(output.getName());
            assertClose(expected, output.get("..., :{}", expected.getShape().tail()), tolerance);
            assertSame(manager, output.getManager());
        }
    }
}
