package dev.corten.examples;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import ai.djl.training.initializer.Initializer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.training.util.ProgressBar;
import ai.djl.translate.TranslateException;

import dev.corten.models.Hub;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Fine-tunes all of MiniLM to sort messages by topic. Apart from {@link Hub} this is plain DJL. */
public final class Finetune {

    static final String MODEL = "sentence-transformers/all-MiniLM-L6-v2";

    private static final int HELD_OUT = 24;
    private static final int EPOCHS = 4;

    private Finetune() {}

    /** Takes the folder to save the model in. */
    public static void main(String[] args)
            throws IOException, MalformedModelException, TranslateException {
        Path folder = Path.of(args.length > 0 ? args[0] : "build/finetuned");
        Path pretrained = Hub.fetch(MODEL);
        List<Message> messages = Message.readAll();
        int split = messages.size() - HELD_OUT;
        try (NDManager manager = NDManager.newBaseManager("Corten")) {
            ArrayDataset training =
                    Message.dataset(messages.subList(0, split), pretrained, manager);
            ArrayDataset heldOut =
                    Message.dataset(messages.subList(split, messages.size()), pretrained, manager);
            try (Model model = newClassifier(pretrained);
                    Trainer trainer = newTrainer(model)) {
                reportAccuracy("before training", model, heldOut);
                for (int epoch = 1; epoch <= EPOCHS; epoch++) {
                    trainEpoch(trainer, training, new ProgressBar("Epoch " + epoch, split));
                }
                reportAccuracy("after training", model, heldOut);
                model.save(folder, "topics");
                System.out.println("Saved in " + folder);
            }
            try (Model model = newClassifier(pretrained)) {
                model.load(folder, "topics");
                reportAccuracy("after reloading", model, heldOut);
            }
        }
    }

    /** The encoder, then a linear layer on its first token. */
    static Model newClassifier(Path pretrained) throws IOException, MalformedModelException {
        Model model = Model.newInstance("topics", "Corten");
        model.load(pretrained);
        model.setBlock(
                new SequentialBlock()
                        .add(model.getBlock())
                        .addSingleton(hidden -> hidden.get(":, 0"))
                        .add(Linear.builder().setUnits(Message.TOPICS.size()).build()));
        return model;
    }

    static Trainer newTrainer(Model model) {
        Trainer trainer =
                model.newTrainer(
                        new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
                                .optInitializer(Initializer.ZEROS, Parameter.Type.WEIGHT)
                                .optOptimizer(
                                        Optimizer.adam()
                                                .optLearningRateTracker(Tracker.fixed(3e-4f))
                                                .build()));
        trainer.initialize(new Shape(1, 1), new Shape(1, 1));
        return trainer;
    }

    /** Returns the loss of each step. */
    static List<Float> trainEpoch(Trainer trainer, ArrayDataset dataset, ProgressBar progress)
            throws IOException, TranslateException {
        List<Float> losses = new ArrayList<>();
        int seen = 0;
        for (Batch batch : trainer.iterateDataset(dataset)) {
            try (batch;
                    GradientCollector collector = trainer.newGradientCollector()) {
                NDArray loss =
                        trainer.getLoss()
                                .evaluate(batch.getLabels(), trainer.forward(batch.getData()));
                collector.backward(loss);
                losses.add(loss.getFloat());
                seen += batch.getSize();
                progress.update(seen - 1, String.format("loss %.3f", loss.getFloat()));
            }
            trainer.step();
        }
        return losses;
    }

    private static void reportAccuracy(String when, Model model, ArrayDataset dataset)
            throws IOException, TranslateException {
        ParameterStore store = new ParameterStore(model.getNDManager(), false);
        long right = 0;
        for (Batch batch : dataset.getData(model.getNDManager())) {
            try (batch) {
                NDArray scores = model.getBlock().forward(store, batch.getData(), false).head();
                right += scores.argMax(1).eq(batch.getLabels().head()).sum().getLong();
            }
        }
        System.out.printf("Held-out accuracy %s: %d of %d%n", when, right, dataset.size());
    }
}
