package dev.corten.examples;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.training.util.ProgressBar;
import ai.djl.translate.TranslateException;

import dev.corten.models.Embedder;
import dev.corten.models.Hub;
import dev.corten.models.HuggingFace;
import dev.corten.models.Tokenizer;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Fine-tunes all of MiniLM so that messages on one topic lie close together. It then exports the
 * model as a Hugging Face folder, and scores what {@link Embedder} reads from there.
 */
public final class Finetune {

    static final String MODEL = "sentence-transformers/all-MiniLM-L6-v2";

    private static final int HELD_OUT = 24;
    private static final int EPOCHS = 5;

    private Finetune() {}

    /** Takes the folder to export the model to. */
    public static void main(String[] args)
            throws IOException, MalformedModelException, TranslateException {
        Path folder = Path.of(args.length > 0 ? args[0] : "build/topic-embedder");
        Path pretrained = Hub.fetch(MODEL);
        List<Message> messages = Message.readAll();
        List<Message> known = messages.subList(0, messages.size() - HELD_OUT);
        List<Message> heldOut = messages.subList(known.size(), messages.size());
        report("Pretrained", pretrained, known, heldOut);
        try (Model model = Model.newInstance("topics", "Corten");
                Tokenizer tokenizer = Tokenizer.load(pretrained)) {
            model.load(pretrained);
            try (Trainer trainer = newTrainer(model)) {
                ArrayDataset dataset = Message.dataset(known, tokenizer, trainer.getManager());
                for (int epoch = 1; epoch <= EPOCHS; epoch++) {
                    trainEpoch(trainer, dataset, new ProgressBar("Epoch " + epoch, known.size()));
                }
            }
            HuggingFace.export(model, folder);
        }
        System.out.println("Exported to " + folder);
        report("Fine-tuned", folder, known, heldOut);
    }

    static Trainer newTrainer(Model model) {
        Optimizer adam = Optimizer.adam().optLearningRateTracker(Tracker.fixed(1e-4f)).build();
        return model.newTrainer(
                new DefaultTrainingConfig(Loss.l2Loss("error", 1)).optOptimizer(adam));
    }

    /**
     * Moves each cosine towards 1 within a topic, and 0 across topics. Returns each step's loss.
     */
    static List<Float> trainEpoch(Trainer trainer, ArrayDataset dataset, ProgressBar progress)
            throws IOException, TranslateException {
        List<Float> losses = new ArrayList<>();
        int seen = 0;
        for (Batch batch : trainer.iterateDataset(dataset)) {
            try (batch;
                    GradientCollector collector = trainer.newGradientCollector()) {
                NDArray vectors = trainer.forward(batch.getData()).get("sentence_embedding");
                NDArray topics = batch.getLabels().head();
                NDArray wanted = topics.expandDims(1).eq(topics).toType(DataType.FLOAT32, false);
                NDArray cosines = vectors.matMul(vectors.transpose());
                NDArray loss = trainer.getLoss().evaluate(new NDList(wanted), new NDList(cosines));
                collector.backward(loss);
                losses.add(loss.getFloat());
                seen += batch.getSize();
                progress.update(seen - 1, String.format("loss %.3f", loss.getFloat()));
            }
            trainer.step();
        }
        return losses;
    }

    /** Compares each held-out message with every known one. */
    private static void report(String title, Path model, List<Message> known, List<Message> heldOut)
            throws IOException, MalformedModelException {
        try (Embedder embedder = Embedder.load(model);
                NDManager manager = NDManager.newBaseManager("Corten")) {
            NDArray asked = manager.create(embedder.embed(Message.texts(heldOut)));
            NDArray cosines =
                    asked.matMul(manager.create(embedder.embed(Message.texts(known))).transpose());
            NDArray own = manager.create(heldOut.stream().mapToInt(Message::topic).toArray());
            NDArray others = manager.create(known.stream().mapToInt(Message::topic).toArray());
            NDArray isSame = own.expandDims(1).eq(others);
            System.out.printf(
                    "%s: mean cosine %.2f within a topic and %.2f across; the nearest message has"
                            + " the right topic for %d of %d%n",
                    title,
                    cosines.get(isSame).mean().getFloat(),
                    cosines.get(isSame.logicalNot()).mean().getFloat(),
                    others.get(cosines.argMax(1)).eq(own).sum().getLong(),
                    heldOut.size());
        }
    }
}
