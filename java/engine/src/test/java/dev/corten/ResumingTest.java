package dev.corten;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.Dataset;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.optimizer.Sgd;
import ai.djl.training.tracker.Tracker;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;

class ResumingTest extends WithManager {

    private Path file;

    @BeforeEach
    void chooseFile(@TempDir Path folder) {
        file = folder.resolve("run.safetensors");
    }

    private Trainer start(int seed, Optimizer optimizer, DataType type, Device... devices) {
        return Runs.start(manager, seed, Runs.block(5), type, Runs.config(optimizer, devices));
    }

    private Trainer start(String optimizer) {
        return start(1, OptimizerTest.optimizer(optimizer), DataType.FLOAT32);
    }

    private void fit(Trainer trainer, int epochs) throws Exception {
        Dataset data = Runs.data(manager, trainer.getModel().getDataType());
        EasyTrain.fit(trainer, epochs, data, data);
    }

    private void assertResumes(Supplier<Optimizer> optimizer, DataType type, Device... devices)
            throws Exception {
        try (Trainer unbroken = start(1, optimizer.get(), type, devices)) {
            fit(unbroken, 4);
            try (Trainer first = start(1, optimizer.get(), type, devices)) {
                fit(first, 2);
                Checkpoints.save(first, file);
                assertNotEquals(Runs.weights(unbroken), Runs.weights(first));
                fit(first, 2);
                assertEquals(Runs.weights(unbroken), Runs.weights(first));
            }
            try (Trainer second = start(2, optimizer.get(), type, devices)) {
                assertEquals(6, Checkpoints.restore(second, file));
                fit(second, 2);
                assertEquals(Runs.weights(unbroken), Runs.weights(second));
                assertEquals(4, second.getTrainingResult().getEpoch());
                assertEquals(
                        unbroken.getTrainingResult().getValidateLoss(),
                        second.getTrainingResult().getValidateLoss());
            }
        }
    }

    @ParameterizedTest
    @MethodSource("dev.corten.OptimizerTest#names")
    void aResumedRunEqualsAnUnbrokenOne(String name) throws Exception {
        assertResumes(() -> OptimizerTest.optimizer(name), DataType.FLOAT32);
        assertResumes(() -> OptimizerTest.optimizer(name), DataType.BFLOAT16);
        assertResumes(() -> OptimizerTest.optimizer(name), DataType.FLOAT16, Runs.TWO_DEVICES);
    }

    private static Optimizer scheduled() {
        Tracker falling =
                Tracker.multiFactor()
                        .setBaseValue(0.1f)
                        .setSteps(new int[] {4, 8})
                        .optFactor(0.3f)
                        .build();
        Tracker rate = Tracker.warmUp().setMainTracker(falling).optWarmUpSteps(2).build();
        return Optimizer.adam().optLearningRateTracker(rate).build();
    }

    @Test
    void aScheduleGoesOnButNotBack() throws Exception {
        assertResumes(ResumingTest::scheduled, DataType.FLOAT32);
        Trainer ahead = start(1, scheduled(), DataType.FLOAT32);
        fit(ahead, 3);
        assertRefused(
                IllegalStateException.class,
                () -> Checkpoints.restore(ahead, file),
                "MultiFactorTracker");
    }

    @Test
    void aTrainerGoesBackToItsOwnCheckpointAndLeaksNothing() throws Exception {
        for (int before = 0; before < 2; before++) {
            Trainer trainer = start(1, Optimizer.adam().build(), DataType.BFLOAT16);
            fit(trainer, before);
            Checkpoints.save(trainer, file);
            fit(trainer, 1);
            List<Double> expected = Runs.weights(trainer);
            Checkpoints.restore(trainer, file);
            Corten.collect();
            List<Long> usage = Checks.usage();
            Checkpoints.restore(trainer, file);
            assertEquals(usage, Checks.usage());
            fit(trainer, 1);
            assertEquals(expected, Runs.weights(trainer));
            trainer.close();
        }
    }

    @Test
    void aRunMovesToOtherDevices() throws Exception {
        Trainer first = start(1, Optimizer.adam().build(), DataType.FLOAT16, Runs.TWO_DEVICES);
        fit(first, 1);
        Checkpoints.save(first, file);
        Trainer second = start(2, Optimizer.adam().build(), DataType.FLOAT16, Runs.TWO_DEVICES[1]);
        Checkpoints.restore(second, file);
        assertEquals(Runs.weights(first), Runs.weights(second));
        fit(second, 1);
        second.close();
        assertNotEquals(Runs.weights(first), Runs.weights(second));
    }

    @Test
    void theManualsLoopTakesUpWhereItStopped() throws Exception {
        Trainer unbroken = start("adam");
        Dataset data = Runs.data(manager, DataType.FLOAT32);
        EasyTrain.fit(unbroken, 3, data, null);
        Trainer trainer = null;
        for (int epochs : new int[] {1, 3}) {
            trainer = start("adam");
            if (Files.exists(file)) {
                Checkpoints.restore(trainer, file);
            }
            while (trainer.getTrainingResult().getEpoch() < epochs) {
                EasyTrain.fit(trainer, 1, data, null);
                Checkpoints.save(trainer, file);
            }
        }
        assertEquals(Runs.weights(unbroken), Runs.weights(trainer));
    }

    private void assertNotRestored(Trainer trainer, String... phrases) {
        List<Double> before = Runs.weights(trainer);
        assertRefused(
                MalformedModelException.class, () -> Checkpoints.restore(trainer, file), phrases);
        assertEquals(before, Runs.weights(trainer));
    }

    private Trainer startWith(Block block) {
        return Runs.start(
                manager, 1, block, DataType.FLOAT32, Runs.config(OptimizerTest.optimizer("sgd")));
    }

    @Test
    void anotherModelOrOptimizerIsRefusedBeforeAnythingChanges() throws Exception {
        Trainer saved = start("sgd");
        fit(saved, 1);
        Checkpoints.save(saved, file);
        assertNotRestored(start("adam"), "is Sgd,", "is Adam");
        assertNotRestored(start("momentum"), "Sgd with momentum");
        assertNotRestored(startWith(Runs.block(6)), "01Linear_weight", "(5, 3)", "(6, 3)");
        assertNotRestored(start(1, OptimizerTest.optimizer("sgd"), DataType.FLOAT16), "float16");
        Block one = Linear.builder().setUnits(5).build();
        assertNotRestored(startWith(new SequentialBlock().add(one)), "model lacks", "02BatchNorm");
        Block more = ((SequentialBlock) Runs.block(5)).add(Linear.builder().setUnits(1).build());
        assertNotRestored(startWith(more), "it lacks", "06Linear_weight");
        Checkpoints.save(start("rmsprop"), file);
        assertNotRestored(start("centered"), "centered RmsProp");
    }

    @Test
    void aFileThatIsNoWholeCheckpointIsRefused() throws Exception {
        Trainer saved = start("adam");
        fit(saved, 1);
        Checkpoints.save(saved, file);
        byte[] whole = Files.readAllBytes(file);
        ArrayFiles.Contents contents = ArrayFiles.load(manager, file);
        Trainer trainer = start("adam");
        for (String key : List.of("corten.checkpoint", "draws", "updates/05Linear_bias")) {
            Map<String, String> edited = new HashMap<>(contents.metadata());
            edited.put(key, "later");
            ArrayFiles.save(file, contents.arrays(), edited);
            assertNotRestored(trainer, "later");
        }
        NDList fewer = new NDList(contents.arrays());
        fewer.remove("state.means/05Linear_bias");
        ArrayFiles.save(file, fewer, contents.metadata());
        assertNotRestored(trainer, "05Linear_bias");
        ArrayFiles.save(file, contents.arrays());
        assertNotRestored(trainer, "not a checkpoint");
        Files.write(file, Arrays.copyOf(whole, whole.length - 1));
        assertThrows(IOException.class, () -> Checkpoints.restore(trainer, file));
    }

    @Test
    void whatCannotBeSavedIsNamed() {
        Optimizer counting =
                new Sgd(Optimizer.sgd().setLearningRateTracker(Tracker.fixed(1))) {
                    private int calls;

                    @Override
                    public void update(String id, NDArray weight, NDArray gradient) {
                        super.update(id, weight, gradient.div(++calls));
                    }
                };
        Class<IllegalArgumentException> bad = IllegalArgumentException.class;
        assertRefused(
                bad, () -> Checkpoints.save(start(1, counting, DataType.FLOAT32), file), "'calls'");
        assertRefused(
                bad,
                () -> Checkpoints.save(start("sgd"), file.resolveSibling("run.npz")),
                ".safetensors");
        try (Model model = Model.newInstance("empty")) {
            model.setBlock(Runs.block(5));
            Trainer trainer = model.newTrainer(Runs.config(Optimizer.adam().build()));
            assertRefused(
                    IllegalStateException.class,
                    () -> Checkpoints.save(trainer, file),
                    "call initialize");
        }
    }
}
