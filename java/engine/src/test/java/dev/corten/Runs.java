package dev.corten;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.norm.Dropout;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.listener.TrainingListener;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;

import dev.corten.testing.Checks;

import java.util.Arrays;
import java.util.List;

/** A small run that has everything with state: statistics, dropout and shuffling. */
final class Runs {

    static final Device[] TWO_DEVICES = {Device.cpu(), Device.of("vcpu", 0)};

    private Runs() {}

    static Block block(int hidden) {
        return new SequentialBlock()
                .add(Linear.builder().setUnits(hidden).build())
                .add(BatchNorm.builder().build())
                .add(Activation::tanh)
                .add(Dropout.builder().optRate(0.2f).build())
                .add(Linear.builder().setUnits(2).build());
    }

    static DefaultTrainingConfig config(Optimizer optimizer, Device... devices) {
        return new DefaultTrainingConfig(Loss.l2Loss())
                .optOptimizer(optimizer)
                .optDevices(devices.length == 0 ? null : devices)
                .addTrainingListeners(TrainingListener.Defaults.basic());
    }

    /** The manager closes the model. */
    static Trainer start(
            NDManager manager, int seed, Block block, DataType type, DefaultTrainingConfig config) {
        manager.getEngine().setRandomSeed(seed);
        Model model = Model.newInstance("run");
        manager.attachInternal(NDManager.nextUid(), model);
        model.setDataType(type);
        model.setBlock(block);
        Trainer trainer = model.newTrainer(config);
        trainer.initialize(new Shape(1, 3));
        return trainer;
    }

    /** Three batches. */
    static ArrayDataset data(NDManager manager, DataType type) {
        NDArray inputs = manager.arange(72f).sin().reshape(24, 3).toType(type, false);
        return new ArrayDataset.Builder()
                .setData(inputs)
                .optLabels(inputs.get(":, 1:").square())
                .setSampling(8, true)
                .build();
    }

    static List<Double> weights(Trainer trainer) {
        return trainer.getModel().getBlock().getParameters().values().stream()
                .flatMapToDouble(parameter -> Arrays.stream(Checks.doubles(parameter.getArray())))
                .boxed()
                .toList();
    }
}
