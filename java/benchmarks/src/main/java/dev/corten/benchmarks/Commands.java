package dev.corten.benchmarks;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDManager;

import dev.corten.Corten;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A DJL engine's side of the commands in compare/sides.py. */
final class Commands {

    /** Makes a task from its words. The manager is closed when the tasks are cleared. */
    interface Preparer {
        Task prepare(NDManager manager, List<String> words)
                throws IOException, MalformedModelException;
    }

    private Commands() {}

    static void serve(Engine engine, Preparer preparer)
            throws IOException, MalformedModelException {
        List<Task> tasks = new ArrayList<>();
        NDManager manager = engine.newBaseManager();
        System.out.println(describe(engine));
        BufferedReader commands =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = commands.readLine(); line != null; line = commands.readLine()) {
            List<String> words = List.of(line.split(" "));
            switch (words.get(0)) {
                case "prepare" -> {
                    Task task = preparer.prepare(manager, words.subList(1, words.size()));
                    tasks.add(task);
                    System.out.println(Arrays.toString(task.samples()));
                }
                case "run" ->
                        System.out.println(
                                seconds(
                                        manager.getDevice(),
                                        tasks.get(Integer.parseInt(words.get(1))),
                                        Integer.parseInt(words.get(2))));
                default -> {
                    tasks.clear();
                    manager.close();
                    manager = engine.newBaseManager();
                    System.out.println("cleared");
                }
            }
        }
    }

    private static String describe(Engine engine) {
        if (!engine.getEngineName().equals(Corten.ENGINE_NAME)) {
            return "DJL %s with PyTorch %s".formatted(Engine.getDjlVersion(), engine.getVersion());
        }
        return "Corten with %s on Java %d"
                .formatted(Corten.instructionSet(), Runtime.version().feature());
    }

    private static double seconds(Device device, Task task, int calls) {
        long start = System.nanoTime();
        task.repeat().accept(calls);
        if (device.isGpu()) {
            Corten.synchronize();
        }
        return (System.nanoTime() - start) / 1e9;
    }
}
