package dev.corten.benchmarks;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Block;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;

import dev.corten.models.Hub;
import dev.corten.models.Precision;

import java.io.IOException;
import java.util.Map;

/** Whole models. Each is closed with the manager of its operands. */
final class ModelTasks {

    static final String MINILM = "sentence-transformers/all-MiniLM-L6-v2";

    private ModelTasks() {}

    /** Takes token ids and their mask. */
    static Task miniLm(NDList operands, Precision precision)
            throws IOException, MalformedModelException {
        Model model = newModel(operands);
        model.load(Hub.fetch(MINILM, null), null, Map.of(Precision.OPTION, precision));
        NDList inputs = new NDList(operands.get(0), operands.get(1), operands.get(0).zerosLike());
        ParameterStore store = new ParameterStore(operands.getManager(), false);
        try (NDList states = model.getBlock().forward(store, inputs, false)) {
            return new Task(
                    Task.repeating(() -> model.getBlock().forward(store, inputs, false).close()),
                    Task.samplesOf(states.head().get(":, 0")));
        }
    }

    /** Takes token ids and their labels. */
    static Task trainMiniLm(NDList operands) throws IOException, MalformedModelException {
        Model encoder = newModel(operands);
        encoder.load(Hub.fetch(MINILM, null));
        return training(Networks.classifier(encoder.getBlock()), operands);
    }

    /** Takes a batch and its labels. */
    static Task training(Block block, NDList operands) {
        Model model = newModel(operands);
        model.setBlock(block);
        Trainer trainer =
                model.newTrainer(
                        new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
                                .optOptimizer(Optimizer.adam().build()));
        trainer.initialize(operands.head().getShape());
        return new Task(Task.repeating(() -> step(trainer, operands)));
    }

    private static void step(Trainer trainer, NDList operands) {
        try (NDManager batch = trainer.getManager().newSubManager()) {
            batch.tempAttachAll(operands);
            try (GradientCollector collector = trainer.newGradientCollector()) {
                NDList predictions = trainer.forward(new NDList(operands.get(0)));
                NDArray loss = trainer.getLoss().evaluate(new NDList(operands.get(1)), predictions);
                collector.backward(loss);
            }
            trainer.step();
        }
    }

    private static Model newModel(NDList operands) {
        NDManager manager = operands.getManager();
        Model model = manager.getEngine().newModel("timed", manager.getDevice());
        manager.attachInternal(NDManager.nextUid(), model);
        return model;
    }
}
