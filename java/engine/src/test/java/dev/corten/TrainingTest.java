package dev.corten;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Blocks;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.norm.Dropout;
import ai.djl.nn.pooling.Pool;
import ai.djl.nn.recurrent.LSTM;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.listener.TrainingListener;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Stream;

@Tag("device")
class TrainingTest extends WithManager {

    /** Returns the loss before the step. */
    static float step(Trainer trainer, NDArray inputs, NDArray targets) {
        try (NDManager scope = trainer.getManager().newSubManager();
                GradientCollector collector = trainer.newGradientCollector()) {
            NDArray loss =
                    trainer.getLoss()
                            .evaluate(
                                    new NDList(copy(targets, scope)),
                                    trainer.forward(new NDList(copy(inputs, scope))));
            collector.backward(loss);
            trainer.step();
            return loss.getFloat();
        }
    }

    private static NDArray copy(NDArray array, NDManager owner) {
        NDArray copy = array.duplicate();
        copy.attach(owner);
        return copy;
    }

    /** Starts every weight from the same ramp, so that runs can be compared. */
    private static Trainer newTrainer(Model model, Block block, Shape input) {
        model.setBlock(block);
        Trainer trainer =
                model.newTrainer(
                        new DefaultTrainingConfig(Loss.l2Loss())
                                .optInitializer(
                                        (owner, shape, type) ->
                                                owner.linspace(-0.4f, 0.5f, (int) shape.size())
                                                        .reshape(shape),
                                        Parameter.Type.WEIGHT)
                                .optOptimizer(
                                        Optimizer.sgd()
                                                .setLearningRateTracker(Tracker.fixed(0.5f))
                                                .build()));
        trainer.initialize(input);
        return trainer;
    }

    private static List<Float> losses(Block block, int steps) {
        try (Model model = Model.newInstance("model");
                Trainer trainer = newTrainer(model, block, new Shape(2, 3, 4))) {
            NDArray inputs = model.getNDManager().linspace(-1, 1, 24).reshape(2, 3, 4);
            NDArray targets = inputs.sin();
            return Stream.generate(() -> step(trainer, inputs, targets)).limit(steps).toList();
        }
    }

    private static Block convolutional() {
        return new SequentialBlock()
                .add(Conv2d.builder().setFilters(4).setKernelShape(new Shape(3, 3)).build())
                .add(BatchNorm.builder().build())
                .add(Activation::relu)
                .add(Pool.maxPool2dBlock(new Shape(2, 2)))
                .add(Blocks.batchFlattenBlock())
                .add(Dropout.builder().optRate(0.1f).build())
                .add(Linear.builder().setUnits(2).build());
    }

    @Test
    void aNetworkLearnsWithEasyTrainAndComesBackFromItsFile(@TempDir Path folder) throws Exception {
        Engine.getInstance().setRandomSeed(1);
        NDArray labels = manager.arange(64).mod(2);
        NDArray images =
                manager.randomNormal(new Shape(64, 1, 6, 6))
                        .add(labels.reshape(64, 1, 1, 1).mul(2));
        ArrayDataset dataset =
                new ArrayDataset.Builder()
                        .setData(images)
                        .optLabels(labels)
                        .setSampling(16, false)
                        .build();
        try (Model model = Model.newInstance("net");
                Model reloaded = Model.newInstance("net")) {
            model.setBlock(convolutional());
            try (Trainer trainer =
                    model.newTrainer(
                            new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
                                    .optOptimizer(
                                            Optimizer.adam()
                                                    .optLearningRateTracker(Tracker.fixed(0.02f))
                                                    .build())
                                    .addTrainingListeners(TrainingListener.Defaults.basic()))) {
                trainer.initialize(images.getShape());
                EasyTrain.fit(trainer, 20, dataset, dataset);
                NDArray scores = trainer.evaluate(new NDList(images)).head();
                assertEquals(labels.toType(DataType.INT64, true), scores.argMax(1));

                model.save(folder, "net");
                reloaded.setBlock(convolutional());
                reloaded.load(folder);
                assertEquals(
                        scores,
                        reloaded.getBlock()
                                .forward(
                                        new ParameterStore(manager, false),
                                        new NDList(images),
                                        false)
                                .head());
            }
        }
    }

    @Test
    void twoThreadsTrainAsOneDoes() throws Exception {
        Callable<List<Float>> run = () -> losses(Linear.builder().setUnits(4).build(), 300);
        List<Float> alone = run.call();
        assertTrue(alone.get(299) < alone.get(0) / 10);
        ExecutorService threads = Executors.newFixedThreadPool(2);
        try {
            for (Future<List<Float>> together : threads.invokeAll(List.of(run, run))) {
                assertEquals(alone, together.get());
            }
        } finally {
            threads.shutdown();
        }
    }

    @Test
    void anLstmWithoutBiasesTrainsLikeOneWithZeroBiases() {
        LSTM.Builder builder = LSTM.builder().setStateSize(4).setNumLayers(2).optBatchFirst(true);
        Block zeroBiases = builder.optHasBiases(true).build();
        zeroBiases.freezeParameters(true, parameter -> parameter.getType() == Parameter.Type.BIAS);
        List<Float> expected = losses(zeroBiases, 5);
        assertTrue(expected.get(4) < expected.get(0));
        List<Float> actual = losses(builder.optHasBiases(false).build(), 5);
        for (int step = 0; step < 5; step++) {
            assertEquals(expected.get(step), actual.get(step), 1e-6);
        }
    }
}
