package dev.corten.onnx;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.nn.Parameter;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;

import dev.corten.Transforms;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.function.UnaryOperator;

/** A loaded model is trained, saved, differentiated and rounded as any other. */
class TuningTest {

    private static final Case NETWORK = Case.named("network");

    private final NDManager manager = NDManager.newBaseManager();

    @TempDir Path folder;

    @AfterEach
    void close() {
        manager.close();
    }

    /** Pulls the first output towards zero, and returns the share of the loss that is left. */
    private static float train(Model model, NDList inputs) {
        DefaultTrainingConfig config =
                new DefaultTrainingConfig(Loss.l2Loss())
                        .optOptimizer(
                                Optimizer.adam()
                                        .optLearningRateTracker(Tracker.fixed(0.02f))
                                        .build());
        float[] losses = new float[20];
        try (Trainer trainer = model.newTrainer(config)) {
            trainer.initialize(inputs.getShapes());
            for (int step = 0; step < losses.length; step++) {
                try (GradientCollector collector = trainer.newGradientCollector()) {
                    NDArray loss = trainer.forward(inputs).head().square().mean();
                    collector.backward(loss);
                    losses[step] = loss.getFloat();
                }
                trainer.step();
            }
        }
        return losses[losses.length - 1] / losses[0];
    }

    @ParameterizedTest
    @ValueSource(strings = {"network", "external", "bert-script", "llama-dynamo"})
    void aTunedModelIsSavedWhole(String name) throws Exception {
        Case source = Case.named(name);
        NDList inputs = source.run(manager, 1).inputs();
        try (Model model = source.load(Map.of());
                Model again = Model.newInstance("tuned")) {
            assertTrue(train(model, inputs) < 0.6);
            model.save(folder.resolve("first"), "tuned");
            again.load(Files.move(folder.resolve("first"), folder.resolve("moved")));
            assertClose(
                    Case.forward(model, inputs).head(), Case.forward(again, inputs).head(), 1e-6);
        }
    }

    @Test
    void statisticsStayAndFrozenWeightsToo() throws Exception {
        try (Model model = NETWORK.load(Map.of());
                Model fresh = NETWORK.load(Map.of())) {
            model.getBlock().getParameters().get("hidden").freeze(true);
            train(model, NETWORK.run(manager, 1).inputs());
            for (Parameter own : model.getBlock().getParameters().values()) {
                NDArray first = fresh.getBlock().getParameters().get(own.getName()).getArray();
                assertEquals(
                        own.getName().matches("mean|variance|hidden"),
                        own.getArray().contentEquals(first),
                        own.getName());
            }
        }
    }

    @Test
    void aModelFromAStreamIsSavedInAnotherPrecision() throws Exception {
        NDList inputs = NETWORK.run(manager, 1).inputs();
        try (Model model = Model.newInstance("own");
                Model again = Model.newInstance("own")) {
            model.load(Files.newInputStream(NETWORK.file()));
            train(model, inputs);
            NDArray tuned = Case.forward(model, inputs).head();
            model.quantize();
            assertClose(tuned, Case.forward(model, inputs).head(), 0.1);
            model.save(folder, null);
            again.load(folder);
            assertClose(Case.forward(model, inputs).head(), Case.forward(again, inputs).head(), 0);
            assertRefused(
                    IllegalArgumentException.class, () -> again.cast(DataType.FLOAT16), "int8");
        }
    }

    @ParameterizedTest
    @CsvSource({"float16, 3e-3", "bfloat16, 2e-2", "int8, 5e-2", "q8, 2e-2", "q4, 0.3"})
    void thePrecisionAppliesAtLoad(String precision, double tolerance) throws Exception {
        Case.Run run = NETWORK.run(manager, 1);
        try (Model model = NETWORK.load(Map.of("precision", precision))) {
            Case.compare(
                    run.outputs(),
                    Case.forward(model, run.inputs()),
                    new Case.Tolerance(0, 0, tolerance));
            assertTrue(
                    model.getBlock().getParameters().values().stream()
                            .anyMatch(
                                    own ->
                                            own.getName().startsWith("hidden")
                                                    && own.getArray().getDataType()
                                                            != DataType.FLOAT32));
        }
    }

    @Test
    @Tag("device")
    void transformsSeeThroughAModel() throws Exception {
        try (Model model = NETWORK.load(Map.of())) {
            UnaryOperator<NDArray> logits = x -> Case.forward(model, new NDList(x)).head();
            NDArray images = NETWORK.run(manager, 1).inputs().head();
            images.setName(null);
            NDArray gradient = Transforms.grad(x -> logits.apply(x).sum()).apply(images);
            NDArray step = gradient.sign().mul(1e-3);
            NDArray change =
                    logits.apply(images.add(step)).sub(logits.apply(images.sub(step))).sum().div(2);
            assertNotEquals(0, change.getFloat(), 1e-3);
            assertClose(change, gradient.mul(step).sum(), 0.01 * change.getFloat());
            assertClose(
                    logits.apply(images),
                    Transforms.vmap(x -> logits.apply(x.expandDims(0)).get(0)).apply(images),
                    1e-5);
        }
    }
}
