package example;

import ai.djl.Model;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.core.Linear;
import ai.djl.repository.zoo.Criteria;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;

import dev.corten.Checkpoints;

import java.lang.management.ManagementFactory;
import java.nio.file.Path;

import javax.management.MBeanServer;
import javax.management.ObjectName;

/**
 * Uses what depends on services, resources or reflection. Takes an embedder's folder and a file to
 * write.
 */
public final class Tour {

    private Tour() {}

    public static void main(String[] arguments) throws Exception {
        train(Path.of(arguments[1]));
        embed(Path.of(arguments[0]));
        MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
        ObjectName memory = new ObjectName("dev.corten:type=Memory,device=cpu");
        while (!beans.isRegistered(memory)) {
            Thread.sleep(10);
        }
        System.out.println("peak " + beans.getAttribute(memory, "PeakBytes"));
    }

    private static void train(Path checkpoint) throws Exception {
        try (Model model = Model.newInstance("line")) {
            model.setBlock(Linear.builder().setUnits(1).build());
            try (Trainer trainer = model.newTrainer(new DefaultTrainingConfig(Loss.l2Loss()))) {
                NDArray x = trainer.getManager().ones(new Shape(2, 3));
                System.out.println("sum " + x.add(x).sum().getFloat());
                trainer.initialize(x.getShape());
                try (GradientCollector collector = trainer.newGradientCollector()) {
                    collector.backward(trainer.forward(new NDList(x)).head().sum());
                }
                trainer.step();
                Checkpoints.save(trainer, checkpoint);
                System.out.println("steps " + Checkpoints.restore(trainer, checkpoint));
            }
        }
    }

    private static void embed(Path folder) throws Exception {
        Criteria<String, float[]> criteria =
                Criteria.builder()
                        .setTypes(String.class, float[].class)
                        .optModelPath(folder)
                        .build();
        try (ZooModel<String, float[]> model = criteria.loadModel();
                Predictor<String, float[]> predictor = model.newPredictor()) {
            System.out.println("dimensions " + predictor.predict("Wet iron rusts.").length);
        }
    }
}
