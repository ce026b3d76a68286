package dev.corten.benchmarks;

import ai.djl.MalformedModelException;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;

import dev.corten.events.Weights;
import dev.corten.models.Precision;

import java.io.IOException;
import java.util.List;

/** Times the tasks of compare/cases.py. The argument names the engine. */
public final class Timer {

    private Timer() {}

    public static void main(String[] args) throws IOException, MalformedModelException {
        Commands.serve(Engine.getEngine(args[0]), Timer::prepare);
    }

    private static Task prepare(NDManager manager, List<String> words)
            throws IOException, MalformedModelException {
        String operation = words.get(0);
        if (operation.equals("network")) {
            return OnnxTasks.running(manager, words.get(1), words.get(2));
        }
        if (operation.equals("loadNetwork")) {
            return OnnxTasks.loading(manager, words.get(1));
        }
        NDList operands = Operands.create(manager, words.subList(1, words.size()));
        String[] parts = operation.split("/");
        Precision precision = parts.length > 1 ? Precision.of(parts[1]) : Precision.FLOAT32;
        return switch (parts[0]) {
            case "miniLm" -> ModelTasks.miniLm(operands, precision);
            case "similarity" -> PrecisionTasks.similarity(manager, precision);
            case "fourBitMatmul" -> PrecisionTasks.fourBitProduct(operands.get(0), operands.get(1));
            case "bfloat16Matmul" ->
                    PrecisionTasks.bfloat16Product(operands.get(0), operands.get(1));
            case "trainPerceptron" -> ModelTasks.training(Networks.perceptron(), operands);
            case "trainConvolutions" -> ModelTasks.training(Networks.convolutions(), operands);
            case "trainResNet" -> ModelTasks.training(Networks.resNet18(), operands);
            case "trainMobileNet" -> ModelTasks.training(Networks.mobileNetV2(), operands);
            case "trainMiniLm" -> ModelTasks.trainMiniLm(operands);
            case "chain" -> TransformTasks.compiledChain(operands);
            case "eagerChain" -> TransformTasks.eagerChain(operands);
            case "mappedGradients" -> TransformTasks.mappedGradients(operands);
            case "loopedGradients" -> TransformTasks.loopedGradients(operands);
            case "constantEvents" -> EventTasks.product(operands.head(), Weights.constant(0.5));
            case "uniformEvents" ->
                    EventTasks.product(operands.head(), Weights.uniform(0.25, 0.75));
            case "normalEvents" -> EventTasks.product(operands.head(), Weights.normal(0.5, 0.1));
            case "balancedNetwork" ->
                    EventTasks.balancedNetwork(manager, (int) operands.head().size());
            default -> KernelTasks.create(operation, operands);
        };
    }
}
