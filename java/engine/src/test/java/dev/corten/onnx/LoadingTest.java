package dev.corten.onnx;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.repository.zoo.Criteria;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.training.ParameterStore;

import dev.corten.Corten;
import dev.corten.testing.Checks;
import dev.corten.testing.Links;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import java.io.ByteArrayOutputStream;
import java.io.FileNotFoundException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** What a program for DJL's ONNX Runtime engine relies on. */
class LoadingTest {

    private static final Case SUM = Case.named("plain/sum");
    private static final Case NETWORK = Case.named("network");

    private final NDManager manager = NDManager.newBaseManager();
    private final Model model = Model.newInstance("own");

    @TempDir Path folder;

    @AfterEach
    void close() {
        model.close();
        manager.close();
    }

    private NDArray row(String name, float first, float second) {
        NDArray row = manager.create(new float[][] {{first, second}});
        row.setName(name);
        return row;
    }

    private void assertSubtracts() {
        assertValues(
                Case.forward(model, new NDList(row(null, 5, 7), row(null, 1, 2))).get(1), 4, 5);
    }

    @ParameterizedTest
    @CsvSource({
        "own.onnx,",
        "own,",
        "place.onnx,",
        "model.onnx,",
        "onnx/model.onnx,",
        "größe 1.onnx, größe 1",
        "a.onnx, a.onnx"
    })
    void aFolderIsSearched(String file, String prefix) throws Exception {
        Path place = folder.resolve("place");
        Files.createDirectories(place.resolve("onnx"));
        Files.copy(SUM.file(), place.resolve(file));
        model.load(place, prefix);
        assertSubtracts();
    }

    @Test
    void savedWeightsKeepTheirGraphAndLeaveOtherModelsAlone() throws Exception {
        Case first = new Case(Files.copy(NETWORK.file(), folder.resolve("first.onnx")));
        Files.copy(SUM.file(), folder.resolve("own.onnx"));
        try (Model saved = first.load(Map.of())) {
            saved.save(folder, null);
        }
        model.load(folder);
        assertSubtracts();
        Files.write(first.file(), Files.readAllBytes(SUM.file()));
        model.load(folder, "first");
        Case.Run run = NETWORK.run(manager, 0);
        Case.compare(run.outputs(), Case.forward(model, run.inputs()), Case.CLOSE);
    }

    @Test
    void aClosedModelSaysSo() throws Exception {
        model.load(NETWORK.file());
        Block block = model.getBlock();
        NDList inputs = NETWORK.run(manager, 0).inputs();
        model.close();
        assertRefused(
                IllegalStateException.class,
                () -> block.forward(new ParameterStore(manager, false), inputs, false),
                "closed");
    }

    @Test
    void aStreamLoads() throws Exception {
        try (InputStream in = Files.newInputStream(SUM.file())) {
            model.load(in);
        }
        assertSubtracts();
    }

    @Test
    void whatIsMissingIsNamed() throws Exception {
        assertRefused(FileNotFoundException.class, () -> model.load(folder), ".onnx");
        assertRefused(FileNotFoundException.class, () -> model.load(folder, "a.onnx"), "a.onnx");
        Path alone = Files.copy(Case.named("external").file(), folder.resolve("model.onnx"));
        assertRefused(MalformedModelException.class, () -> model.load(alone), "external.data");
        assertRefused(
                MalformedModelException.class,
                () -> model.load(Files.newInputStream(alone)),
                "external");
    }

    @Test
    void linksIntoASiblingFolderAreAnOrdinaryModel() throws Exception {
        Path snapshot = Files.createDirectory(folder.resolve("snapshot"));
        Path blobs = Files.createDirectory(folder.resolve("blobs"));
        for (String name : List.of("external.onnx", "external.data", "external.0.npz")) {
            Path blob =
                    Files.copy(
                            Case.REFERENCES.resolve(name), blobs.resolve("blob" + name.hashCode()));
            Links.create(snapshot.resolve(name), blob);
        }
        Case linked = new Case(snapshot.resolve("external.onnx"));
        linked.check(Case.CLOSE);
        Files.delete(snapshot.resolve("external.data"));
        Links.create(snapshot.resolve("external.data"), Case.REFERENCES.resolve("external.data"));
        assertRefused(MalformedModelException.class, () -> linked.load(Map.of()), "outside");
    }

    @Test
    void criteriaTakeTheOptionsThatOnlyTune() throws Exception {
        Criteria<NDList, NDList> criteria =
                Criteria.builder()
                        .setTypes(NDList.class, NDList.class)
                        .optModelPath(NETWORK.file())
                        .optEngine(Corten.ENGINE_NAME)
                        .optOption("intraOpNumThreads", "2")
                        .optOption("optLevel", "ALL_OPT")
                        .build();
        try (ZooModel<NDList, NDList> loaded = criteria.loadModel();
                Predictor<NDList, NDList> predictor = loaded.newPredictor()) {
            Case.Run run = NETWORK.run(manager, 1);
            Case.compare(run.outputs(), predictor.predict(run.inputs()), Case.CLOSE);
        }
        assertRefused(
                IllegalArgumentException.class,
                () -> SUM.load(Map.of("customOpLibrary", "a.so")),
                "customOpLibrary");
    }

    @Test
    void inputsGoByNameAndOutputsCarryTheirs() throws Exception {
        model.load(SUM.file());
        NDList outputs = Case.forward(model, new NDList(row("b", 1, 2), row("a", 5, 7)));
        assertEquals(List.of("sum", "rest"), outputs.stream().map(NDArray::getName).toList());
        assertValues(outputs.get("rest"), 4, 5);
        assertSame(manager, outputs.head().getManager());
        assertEquals(List.of("a", "b"), model.describeInput().keys());
        assertEquals(new Shape(-1, 2), model.describeOutput().valueAt(0));
        assertEquals(Map.of("größe", "東京"), model.getBlock().getCustomMetadata());
    }

    @Test
    void aWrongInputIsNamed() throws Exception {
        model.load(SUM.file());
        NDArray plain = row(null, 1, 2);
        assertWrong("got 1 inputs, and the model takes [a, b]", plain);
        assertWrong("[a, c]", row("a", 1, 2), row("c", 1, 2));
        assertWrong("all inputs or none", row("a", 1, 2), plain);
        assertWrong(
                "'b' wants float32 (n, 2), but got int64 (1, 2)",
                plain,
                plain.toType(DataType.INT64, true));
        assertWrong("'a' wants float32 (n, 2), but got float32 (2, 1)", plain.transpose(), plain);
        assertWrong("Add 'sum'", plain.tile(0, 2), plain.tile(0, 3));
    }

    private void assertWrong(String phrase, NDArray... inputs) {
        assertRefused(
                IllegalArgumentException.class,
                () -> Case.forward(model, new NDList(inputs)),
                phrase);
    }

    @Test
    void manyThreadsShareAModelAndNothingStays() throws Exception {
        List<Long> before = Checks.usage();
        try (Model shared = NETWORK.load(Map.of());
                NDManager outer = manager.newSubManager()) {
            Case.Run run = NETWORK.run(outer, 1);
            IntStream.range(0, 200)
                    .parallel()
                    .forEach(
                            at ->
                                    Case.compare(
                                            run.outputs(),
                                            Case.forward(shared, run.inputs()),
                                            Case.CLOSE));
        }
        assertEquals(before, Checks.usage());
    }

    @Test
    void theProfileNamesNodes() throws Exception {
        model.load(NETWORK.file());
        Corten.startProfile();
        Case.forward(model, NETWORK.run(manager, 0).inputs());
        Corten.stopProfile();
        ByteArrayOutputStream text = new ByteArrayOutputStream();
        Corten.printProfile(new PrintStream(text, true, StandardCharsets.UTF_8));
        assertTrue(text.toString(StandardCharsets.UTF_8).contains("'logits'"), text::toString);
    }
}
