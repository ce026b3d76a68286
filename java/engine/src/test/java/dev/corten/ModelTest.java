package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Saving, loading and casting a block that is built in Java. */
class ModelTest extends WithManager {

    private final Model model = Model.newInstance("model");

    @TempDir Path folder;

    @AfterEach
    void closeModel() {
        model.close();
    }

    private static Block linear() {
        return Linear.builder().setUnits(2).build();
    }

    private void initialize(Block block) {
        model.setBlock(block);
        block.initialize(model.getNDManager(), DataType.FLOAT32, new Shape(1, 3));
    }

    private static NDArray weight(Model owner) {
        return owner.getBlock().getParameters().valueAt(0).getArray();
    }

    @Test
    void aSaveThatFailsLeavesTheOldFileWhole() throws Exception {
        initialize(linear());
        model.setProperty("Epoch", "1");
        model.save(folder, "net");
        Path file = folder.resolve("net-0001.params");
        byte[] old = Files.readAllBytes(file);
        initialize(
                new SequentialBlock() {
                    @Override
                    public void saveParameters(DataOutputStream out) throws IOException {
                        out.write(new byte[100_000]);
                        throw new IOException("No space left on device");
                    }
                }.add(linear()));
        assertRefused(IOException.class, () -> model.save(folder, "net"), "No space");
        assertArrayEquals(old, Files.readAllBytes(file));
        try (Stream<Path> files = Files.list(folder)) {
            assertEquals(List.of(file), files.toList());
        }
    }

    @Test
    void theLastEpochLoadsFromAnyFileSystem() throws Exception {
        initialize(linear());
        try (FileSystem zip =
                        FileSystems.newFileSystem(
                                folder.resolve("models.zip"), Map.of("create", true));
                Model other = Model.newInstance("net")) {
            Path inside = zip.getPath("/nets");
            for (String epoch : List.of("9999", "10000")) {
                weight(model).addi(1);
                model.setProperty("Epoch", epoch);
                model.save(inside, "net");
            }
            assertRefused(MalformedModelException.class, () -> other.load(inside), "setBlock");
            other.setBlock(linear());
            other.load(inside);
            assertEquals(weight(model), weight(other));
            other.load(inside, null, Map.of("epoch", 9999));
            other.save(inside, "net");
            assertTrue(Files.exists(inside.resolve("net-10001.params")));
            assertRefused(IOException.class, () -> other.load(inside, "lost"), "'lost'", "[net]");
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"FLOAT16", "BFLOAT16", "FLOAT64"})
    void aCastModelTrainsOn(DataType type) {
        initialize(new SequentialBlock().add(linear()));
        NDArray inputs = manager.ones(new Shape(1, 3));
        NDArray targets = manager.full(new Shape(1, 2), 9f);
        try (Trainer trainer = model.newTrainer(new DefaultTrainingConfig(Loss.l2Loss()))) {
            TrainingTest.step(trainer, inputs, targets);
            NDArray expected = weight(model).toType(type, true);
            assertRefused(
                    IllegalArgumentException.class,
                    () -> model.cast(DataType.INT8),
                    "weight",
                    "int8");
            model.cast(type);
            assertEquals(type, model.getDataType());
            assertClose(expected, weight(model), 0);
        }
        try (Trainer trainer = model.newTrainer(new DefaultTrainingConfig(Loss.l2Loss()))) {
            NDArray before = weight(model).toType(DataType.FLOAT64, true);
            assertRefused(IllegalStateException.class, trainer::step, "all zeros");
            for (int step = 0; step < 30; step++) {
                try (GradientCollector collector = trainer.newGradientCollector()) {
                    // The gradients of the two outputs cancel in a sum.
                    NDArray outputs =
                            trainer.forward(new NDList(inputs.toType(type, false))).head();
                    collector.backward(outputs.get("0, 0").sub(outputs.get("0, 1")));
                }
                trainer.step();
            }
            assertEquals(type, weight(model).getDataType());
            assertTrue(weight(model).get(0).lt(before.get(0)).all().getBoolean());
        }
    }
}
