package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.nn.Parameter;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterServer;
import ai.djl.training.Trainer;
import ai.djl.training.initializer.Initializer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/** The reference is float32 training, which {@link OptimizerTest} compares with PyTorch's. */
class SixteenBitTrainingTest extends WithManager {

    private static final List<DataType> TYPES = List.of(DataType.FLOAT16, DataType.BFLOAT16);
    private static final Device[] DEVICES = {Device.of("vcpu", 0), Device.of("vcpu", 1)};

    private static Optimizer adam(float rate) {
        return Optimizer.adam().optLearningRateTracker(Tracker.fixed(rate)).build();
    }

    private static Optimizer sgd(float rate) {
        return Optimizer.sgd().setLearningRateTracker(Tracker.fixed(rate)).build();
    }

    private NDArray filled(float value, DataType type) {
        return manager.full(new Shape(3), value, type);
    }

    private void assertFollowsFloat32(
            String name,
            DataType type,
            UnaryOperator<NDArray> asWeight,
            UnaryOperator<NDArray> asGradient) {
        manager.getEngine().setRandomSeed(5);
        Shape shape = new Shape(7, 701);
        NDArray start = manager.randomNormal(shape).toType(type, false);
        NDArray narrow = asWeight.apply(start.duplicate());
        NDArray wide = asWeight.apply(start.toType(DataType.FLOAT32, true));
        Optimizer optimizer = OptimizerTest.optimizer(name);
        Optimizer reference = OptimizerTest.optimizer(name);
        for (int step = 0; step < 6; step++) {
            // Their squares vanish in float16, and most steps in either type.
            NDArray gradient = manager.randomNormal(shape).mul(1e-4f).toType(type, false);
            gradient.set(new NDIndex(step), 0);
            optimizer.update("w", narrow, asGradient.apply(gradient));
            reference.update("w", wide, asGradient.apply(gradient.toType(DataType.FLOAT32, true)));
        }
        assertClose(wide.toType(type, true), narrow, 0);
    }

    @ParameterizedTest
    @MethodSource("dev.corten.OptimizerTest#names")
    void everyOptimizerEndsWhereFloat32Does(String name) {
        UnaryOperator<NDArray> same = UnaryOperator.identity();
        for (DataType type : TYPES) {
            assertFollowsFloat32(name, type, same, same);
            assertFollowsFloat32(name, type, same, g -> g.toSparse(SparseFormat.ROW_SPARSE));
            assertFollowsFloat32(name, type, Sharding.split(1, DEVICES)::shard, same);
            assertFollowsFloat32(
                    name,
                    type,
                    Sharding.split(0, DEVICES)::shard,
                    g -> g.toSparse(SparseFormat.ROW_SPARSE));
        }
    }

    @Test
    @Tag("device")
    void aLazyUpdateEndsWhereFloat32Does() {
        assertFollowsFloat32(
                "adam",
                DataType.FLOAT16,
                weight -> weight,
                g -> g.toSparse(SparseFormat.ROW_SPARSE));
    }

    @Test
    @Tag("device")
    void smallSquaredGradientsDoNotVanish() {
        NDArray weight = filled(1, DataType.FLOAT16);
        Optimizer adam = adam(0.01f);
        for (int step = 0; step < 50; step++) {
            adam.update("w", weight, filled(0.001f, DataType.FLOAT16));
        }
        assertValues(weight, 0.5, 0.5, 0.5);
    }

    @Test
    @Tag("device")
    void anOverwrittenWeightStaysSoAndTheOthersKeepTheirSteps() {
        NDArray weight = filled(1, DataType.BFLOAT16);
        NDArray gradient = filled(1, DataType.BFLOAT16);
        Optimizer sgd = sgd(1f / 1024);
        for (int step = 0; step < 256; step++) {
            weight.set(new NDIndex(1), 8 + step % 2);
            sgd.update("w", weight, gradient);
        }
        assertValues(weight, 0.75, 9, 0.75);
        weight.set(new NDIndex(0), -2);
        sgd.update("w", weight, gradient);
        assertValues(weight, -2, 9, 0.75);
    }

    @Test
    void aWeightMayChangeItsTypeAndShapeBetweenSteps() {
        NDArray weight = filled(1, DataType.FLOAT16);
        Optimizer adam = adam(0.25f);
        for (DataType type : List.of(DataType.FLOAT64, DataType.BFLOAT16, DataType.FLOAT32)) {
            adam.update("w", weight, filled(1, weight.getDataType()));
            weight.intern(weight.toType(type, true));
        }
        assertValues(weight, 0.25, 0.25, 0.25);
        weight.intern(manager.ones(new Shape(2), DataType.FLOAT16));
        sgd(0.5f).update("w", weight, manager.ones(new Shape(2)));
        assertValues(weight, 0.5, 0.5);
    }

    private List<Float> losses(DataType type) {
        try (Model model = Model.newInstance("line")) {
            model.setDataType(type);
            model.setBlock(Linear.builder().setUnits(1).optBias(false).build());
            try (Trainer trainer =
                    model.newTrainer(
                            new DefaultTrainingConfig(Loss.l2Loss())
                                    .optInitializer(Initializer.ONES, Parameter.Type.WEIGHT)
                                    .optOptimizer(adam(1e-4f)))) {
                trainer.initialize(new Shape(4, 4));
                NDArray inputs = manager.eye(4).toType(type, false);
                NDArray targets = manager.full(new Shape(4, 1), 0.875f, type);
                return Stream.generate(() -> TrainingTest.step(trainer, inputs, targets))
                        .limit(600)
                        .toList();
            }
        }
    }

    @Test
    void stepsBelowTheLastBitAddUp() {
        List<Float> expected = losses(DataType.FLOAT32);
        assertTrue(expected.get(599) < expected.get(0) / 2);
        assertEquals(expected.get(599), losses(DataType.BFLOAT16).get(599), expected.get(599) / 10);
    }

    @ParameterizedTest
    @EnumSource(names = {"FLOAT16", "BFLOAT16"})
    void theDevicesGradientsAddUpInFloat32(DataType type) {
        NDArray[] weights = new NDArray[3];
        NDArray[] gradients = new NDArray[3];
        for (int at = 0; at < 3; at++) {
            Device device = Device.of("vcpu", at);
            weights[at] = filled(0, type).toDevice(device, true);
            gradients[at] = filled(new float[] {4096, 1, -4096}[at], type).toDevice(device, true);
        }
        try (ParameterServer server = manager.getEngine().newParameterServer(sgd(1))) {
            server.update("w", gradients, weights);
        }
        for (NDArray weight : weights) {
            assertValues(weight, -1, -1, -1);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"FLOAT16", "BFLOAT16"})
    void aCollectorsGradientsAddUpInFloat32(DataType type) {
        NDArray weight = filled(1, type);
        weight.setRequiresGradient(true);
        try (GradientCollector collector = manager.getEngine().newGradientCollector()) {
            collector.backward(weight.mul(4096));
            for (int term = 0; term < 64; term++) {
                collector.backward(weight.sum());
            }
            assertValues(weight.getGradient(), 4160, 4160, 4160);
            weight.getGradient().set(new NDIndex(0), 1);
            collector.backward(weight.mul(32));
            assertValues(weight.getGradient(), 33, 4192, 4192);
        }
    }

    @Test
    void theFloat32CopyGoesWithItsWeight() {
        List<Long> before = Checks.usage();
        try (NDManager scope = manager.newSubManager()) {
            NDArray weight = scope.ones(new Shape(1000), DataType.BFLOAT16);
            sgd(0.5f).update("w", weight, weight.duplicate());
            assertTrue(Checks.usage().get(1) >= before.get(1) + 8000);
        }
        assertEquals(before, Checks.usage());
    }
}
