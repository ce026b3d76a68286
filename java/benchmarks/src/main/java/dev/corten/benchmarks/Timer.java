package dev.corten.benchmarks;

import ai.djl.MalformedModelException;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;

import dev.corten.Corten;
import dev.corten.events.Weights;
import dev.corten.models.Precision;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A DJL engine's side of the commands in compare/sides.py. The argument names the engine. */
public final class Timer {

    private final Engine engine;
    private final List<Task> tasks = new ArrayList<>();
    private NDManager manager;

    private Timer(Engine engine) {
        this.engine = engine;
        manager = engine.newBaseManager();
    }

    public static void main(String[] args) throws IOException, MalformedModelException {
        Timer timer = new Timer(Engine.getEngine(args[0]));
        System.out.println(timer.describe());
        BufferedReader commands =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = commands.readLine(); line != null; line = commands.readLine()) {
            List<String> words = List.of(line.split(" "));
            System.out.println(
                    switch (words.get(0)) {
                        case "prepare" ->
                                timer.prepare(words.get(1), words.subList(2, words.size()));
                        case "run" ->
                                timer.run(
                                        Integer.parseInt(words.get(1)),
                                        Integer.parseInt(words.get(2)));
                        default -> timer.clear();
                    });
        }
    }

    private boolean isCorten() {
        return engine.getEngineName().equals(Corten.ENGINE_NAME);
    }

    private String describe() {
        if (!isCorten()) {
            return "DJL %s with PyTorch %s".formatted(Engine.getDjlVersion(), engine.getVersion());
        }
        return "Corten with %s on Java %d"
                .formatted(Corten.instructionSet(), Runtime.version().feature());
    }

    private String prepare(String operation, List<String> texts)
            throws IOException, MalformedModelException {
        NDList operands = Operands.create(manager, texts);
        String[] parts = operation.split("/");
        Precision precision = parts.length > 1 ? Precision.of(parts[1]) : Precision.FLOAT32;
        Task task =
                switch (parts[0]) {
                    case "miniLm" -> ModelTasks.miniLm(operands, precision);
                    case "decode" -> PrecisionTasks.decoding(manager, precision);
                    case "perplexity" -> PrecisionTasks.perplexity(precision);
                    case "similarity" -> PrecisionTasks.similarity(manager, precision);
                    case "fourBitMatmul" ->
                            PrecisionTasks.fourBitProduct(operands.get(0), operands.get(1));
                    case "bfloat16Matmul" ->
                            PrecisionTasks.bfloat16Product(operands.get(0), operands.get(1));
                    case "trainPerceptron" ->
                            ModelTasks.training(ModelTasks.perceptron(), operands);
                    case "trainConvolutions" ->
                            ModelTasks.training(ModelTasks.convolutions(), operands);
                    case "chain" -> TransformTasks.compiledChain(operands);
                    case "eagerChain" -> TransformTasks.eagerChain(operands);
                    case "mappedGradients" -> TransformTasks.mappedGradients(operands);
                    case "loopedGradients" -> TransformTasks.loopedGradients(operands);
                    case "constantEvents" ->
                            EventTasks.product(operands.head(), Weights.constant(0.5));
                    case "uniformEvents" ->
                            EventTasks.product(operands.head(), Weights.uniform(0.25, 0.75));
                    case "normalEvents" ->
                            EventTasks.product(operands.head(), Weights.normal(0.5, 0.1));
                    case "balancedNetwork" ->
                            EventTasks.balancedNetwork(manager, (int) operands.head().size());
                    default -> KernelTasks.create(operation, operands);
                };
        tasks.add(task);
        return Arrays.toString(task.samples());
    }

    private String run(int number, int calls) {
        long start = System.nanoTime();
        tasks.get(number).repeat().accept(calls);
        return Double.toString((System.nanoTime() - start) / 1e9);
    }

    private String clear() {
        tasks.clear();
        manager.close();
        manager = engine.newBaseManager();
        return "cleared";
    }
}
