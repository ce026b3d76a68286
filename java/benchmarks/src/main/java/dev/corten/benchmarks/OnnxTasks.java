package dev.corten.benchmarks;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.ParameterStore;

import dev.corten.ArrayFiles;

import java.io.IOException;
import java.nio.file.Path;
import java.util.function.Supplier;

/** ONNX files with their inputs, as compare/__main__.py sets them apart. */
final class OnnxTasks {

    private OnnxTasks() {}

    /** A classifier's labels are not compared. */
    static Task running(NDManager manager, String name, String run)
            throws IOException, MalformedModelException {
        Supplier<NDList> work = load(manager, name, run);
        try (NDList outputs = work.get()) {
            NDArray first = outputs.head();
            return new Task(
                    Task.repeating(() -> work.get().close()),
                    first.getDataType().isFloating() ? Task.samplesOf(first) : new double[0]);
        }
    }

    /** With the first run, so that work which a side leaves until then counts. */
    static Task loading(NDManager manager, String name) {
        return new Task(
                Task.repeating(
                        () -> {
                            try (NDManager own = manager.newSubManager()) {
                                load(own, name, "0").get();
                            } catch (IOException | MalformedModelException e) {
                                throw new IllegalStateException(e);
                            }
                        }));
    }

    private static Supplier<NDList> load(NDManager manager, String name, String run)
            throws IOException, MalformedModelException {
        NDList inputs =
                ArrayFiles.load(manager, Path.of(name + '.' + run + ".inputs.npz")).arrays();
        Model model = manager.getEngine().newModel("timed", manager.getDevice());
        manager.attachInternal(NDManager.nextUid(), model);
        model.load(Path.of(name + ".onnx"));
        ParameterStore store = new ParameterStore(manager, false);
        return () -> model.getBlock().forward(store, inputs, false);
    }
}
