package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.translate.Batchifier;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** One trainer on several devices and threads. */
class SharedTrainerTest extends WithManager {

    private final ExecutorService pool = newPool();
    private final NDArray inputs = manager.arange(24f).sin().reshape(8, 3);

    ExecutorService newPool() {
        return Executors.newFixedThreadPool(2);
    }

    @AfterEach
    void stopPool() {
        pool.shutdown();
    }

    private List<Object> fitted(ExecutorService executor) throws Exception {
        DefaultTrainingConfig config =
                Runs.config(OptimizerTest.optimizer("adam"), Runs.TWO_DEVICES)
                        .optExecutorService(executor);
        try (Trainer trainer = Runs.start(manager, 1, Runs.block(5), DataType.FLOAT32, config)) {
            assertSame(executor, trainer.getExecutorService().orElse(null));
            List<Double> before = Runs.weights(trainer);
            Dataset data = Runs.data(manager, DataType.FLOAT32);
            EasyTrain.fit(trainer, 3, data, data);
            assertNotEquals(before, Runs.weights(trainer));
            return List.of(Runs.weights(trainer), trainer.getTrainingResult().getEvaluations());
        }
    }

    @Test
    void easyTrainEndsTheSameWithAnExecutor() throws Exception {
        assertEquals(fitted(null), fitted(pool));
    }

    private static Block line() {
        return Linear.builder().setUnits(3).build();
    }

    /** DJL adds up the devices' mean gradients. */
    private static DefaultTrainingConfig config(Device... devices) {
        Optimizer optimizer =
                Optimizer.adam()
                        .optLearningRateTracker(Tracker.fixed(0.05f))
                        .setRescaleGrad(1f / devices.length)
                        .build();
        return new DefaultTrainingConfig(Loss.l2Loss()).optOptimizer(optimizer).optDevices(devices);
    }

    private Trainer start(Device... devices) {
        return Runs.start(manager, 1, line(), DataType.FLOAT32, config(devices));
    }

    private Batch batch(NDArray labels) {
        return new Batch(
                manager.newSubManager(),
                new NDList(inputs),
                new NDList(labels),
                8,
                Batchifier.STACK,
                Batchifier.STACK,
                0,
                8);
    }

    private NDArray trained(Trainer trainer, int steps) {
        for (int step = 0; step < steps; step++) {
            EasyTrain.trainBatch(trainer, batch(inputs.square()));
            trainer.step();
        }
        return trainer.getModel().getBlock().getParameters().valueAt(0).getArray().duplicate();
    }

    @Test
    void twoDevicesTakeTheStepsOfOneInEitherOrder() {
        NDArray expected = trained(start(Device.cpu()), 5);
        assertClose(expected, trained(start(Runs.TWO_DEVICES), 5), 1e-6);
        assertClose(expected, trained(start(Runs.TWO_DEVICES[1], Device.cpu()), 5), 1e-6);
    }

    @Test
    void anErrorOnOneDeviceReachesTheCaller() {
        DefaultTrainingConfig config = config(Runs.TWO_DEVICES).optExecutorService(pool);
        Trainer trainer = Runs.start(manager, 1, line(), DataType.FLOAT32, config);
        assertRefused(
                IllegalArgumentException.class,
                () -> EasyTrain.trainBatch(trainer, batch(manager.ones(new Shape(8, 5)))),
                "(4, 3)");
    }

    @Test
    void weightsThatAreLoadedAreTheOnesTrained(@TempDir Path folder) throws Exception {
        Trainer fresh = start(Runs.TWO_DEVICES);
        fresh.getModel().save(folder, "run");
        NDArray expected = trained(fresh, 2);
        try (Model model = Model.newInstance("run")) {
            model.setBlock(line());
            model.load(folder);
            assertEquals(expected, trained(model.newTrainer(config(Runs.TWO_DEVICES)), 2));
        }
        Trainer running =
                Runs.start(manager, 2, line(), DataType.FLOAT32, config(Runs.TWO_DEVICES));
        running.getModel().load(folder);
        assertEquals(expected, trained(running, 2));
    }

    private static Callable<Object> passes(
            Trainer trainer, GradientCollector collector, Batch part) {
        return () -> {
            NDList outputs = trainer.forward(part.getData());
            Thread.sleep(1);
            collector.backward(trainer.getLoss().evaluate(part.getLabels(), outputs));
            return null;
        };
    }

    @Test
    void aTrainersCollectorRecordsTheThreadsThatRunItsPasses() throws Exception {
        NDArray expected = trained(start(Runs.TWO_DEVICES), 10);
        Trainer trainer = start(Runs.TWO_DEVICES);
        for (int step = 0; step < 10; step++) {
            Batch[] parts = batch(inputs.square()).split(Runs.TWO_DEVICES, true);
            try (GradientCollector collector = trainer.newGradientCollector()) {
                List<Callable<Object>> tasks =
                        Arrays.stream(parts).map(part -> passes(trainer, collector, part)).toList();
                for (Future<Object> task : pool.invokeAll(tasks)) {
                    task.get();
                }
            }
            trainer.step();
        }
        assertEquals(expected, trained(trainer, 0));
    }

    @Test
    void inferenceOnThoseThreadsIsNotRecorded() throws Exception {
        Trainer trainer = start(Device.cpu());
        try (GradientCollector collector = trainer.newGradientCollector()) {
            Callable<NDArray> trainThenInfer =
                    () -> {
                        passes(trainer, collector, batch(inputs)).call();
                        long before = Checks.usage().get(1);
                        NDArray total;
                        try (NDManager scope = manager.newSubManager()) {
                            NDList many = new NDList(scope.ones(new Shape(100_000, 3)));
                            total = scope.ret(trainer.evaluate(many).head().exp().sum());
                        }
                        assertEquals(before, Checks.usage().get(1), 10_000);
                        return total;
                    };
            NDArray inferred = pool.submit(trainThenInfer).get();
            assertRefused(
                    IllegalStateException.class,
                    () -> collector.backward(inferred),
                    "not computed");
        }
    }
}
