package dev.corten;

import ai.djl.MalformedModelException;
import ai.djl.training.Trainer;

import dev.corten.internal.training.TrainingState;

import java.io.IOException;
import java.nio.file.Path;

/**
 * Saves a run between two steps, so that another trainer or process goes on exactly as this one
 * would. A checkpoint holds the weights, the optimizer's state and counts, and the state of the
 * random numbers. The block, the optimizer's settings and the data stay the program's own.
 */
public final class Checkpoints {

    private Checkpoints() {}

    /**
     * Writes one file, whose name ends in {@code .safetensors}. An existing one is replaced only
     * once the new one is complete. Saving does not change the run.
     */
    public static void save(Trainer trainer, Path file) throws IOException {
        new TrainingState(trainer).save(file);
    }

    /**
     * Puts an initialized trainer, and the process's random numbers, where they were at the save.
     *
     * @return the number of steps that the run has taken
     * @throws MalformedModelException before anything changes, if the file is not a checkpoint of
     *     this model and this kind of optimizer
     */
    public static long restore(Trainer trainer, Path file)
            throws IOException, MalformedModelException {
        return new TrainingState(trainer).restore(file);
    }
}
