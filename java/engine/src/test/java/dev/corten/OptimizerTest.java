package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.optimizer.Optimizer.OptimizerBuilder;
import ai.djl.training.tracker.Tracker;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

@Tag("device")
class OptimizerTest extends WithManager {

    private static final Tracker RATE = Tracker.fixed(0.1f);

    static List<String> names() {
        return List.of(
                "sgd",
                "momentum",
                "nag",
                "adam",
                "adamW",
                "adagrad",
                "rmsprop",
                "centered",
                "adadelta");
    }

    /** With the settings of tests/generate/training.py. */
    static Optimizer optimizer(String name) {
        return switch (name) {
            case "sgd" -> shared(Optimizer.sgd()).setLearningRateTracker(RATE).build();
            case "momentum" ->
                    shared(Optimizer.sgd()).setLearningRateTracker(RATE).optMomentum(0.8f).build();
            case "nag" ->
                    shared(Optimizer.nag()).setLearningRateTracker(RATE).setMomentum(0.8f).build();
            case "adam" -> shared(Optimizer.adam()).optLearningRateTracker(RATE).build();
            case "adamW" -> shared(Optimizer.adamW()).optLearningRateTracker(RATE).build();
            case "adagrad" -> shared(Optimizer.adagrad()).optLearningRateTracker(RATE).build();
            case "rmsprop" -> shared(Optimizer.rmsprop()).optLearningRateTracker(RATE).build();
            case "centered" ->
                    shared(Optimizer.rmsprop())
                            .optLearningRateTracker(RATE)
                            .optCentered(true)
                            .build();
            default -> shared(Optimizer.adadelta()).optEpsilon(1e-3f).build();
        };
    }

    private static <B extends OptimizerBuilder<B>> B shared(B builder) {
        return builder.setRescaleGrad(0.5f).optClipGrad(0.7f).optWeightDecays(0.02f);
    }

    @ParameterizedTest
    @MethodSource("names")
    void sixStepsEndWherePyTorchsDo(String name) throws IOException {
        NDList reference = manager.load(Checks.reference("training/optimizers.safetensors"));
        for (DataType type : List.of(DataType.FLOAT32, DataType.FLOAT64)) {
            NDArray weight = reference.get("start").toType(type, true);
            NDArray before = weight.duplicate();
            Optimizer optimizer = optimizer(name);
            for (int step = 0; step < 6; step++) {
                optimizer.update(
                        "weight", weight, reference.get("gradients").get(step).toType(type, true));
            }
            assertClose(reference.get(name).toType(type, true), weight, 2e-5);
            assertEquals(reference.get("start").toType(type, true), before);
        }
    }

    @ParameterizedTest
    @MethodSource("names")
    void memoryStaysFlat(String name) {
        try (Model model = Model.newInstance(name)) {
            model.setBlock(
                    new SequentialBlock()
                            .add(Linear.builder().setUnits(30).build())
                            .add(Activation::relu)
                            .add(Linear.builder().setUnits(20).build()));
            try (Trainer trainer =
                    model.newTrainer(
                            new DefaultTrainingConfig(Loss.l2Loss())
                                    .optOptimizer(optimizer(name)))) {
                trainer.initialize(new Shape(1, 20));
                NDArray inputs = manager.linspace(-1, 1, 160).reshape(8, 20);
                List<List<Long>> usage = new ArrayList<>();
                for (int step = 0; step < 50; step++) {
                    TrainingTest.step(trainer, inputs, inputs);
                    usage.add(Checks.usage());
                }
                assertEquals(Set.of(usage.get(1)), Set.copyOf(usage.subList(1, 50)));
            }
        }
    }

    @Test
    void aGradientOfAnotherShapeIsRefused() {
        NDArray weight = manager.ones(new Shape(3));
        assertRefused(
                IllegalArgumentException.class,
                () -> optimizer("adam").update("weight", weight, manager.ones(new Shape(4))),
                "(3)",
                "(4)");
        assertValues(weight, 1, 1, 1);
    }
}
