package dev.corten.models.internal.text;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/**
 * The steps that a sentence-transformers folder lists after its encoder.
 *
 * @param width the size of an embedding
 */
public record SentenceModules(
        List<Pooling> poolings,
        boolean poolsPrompt,
        List<UnaryOperator<NDArray>> steps,
        int width) {

    private static final UnaryOperator<NDArray> NORMALIZE = x -> x.normalize(2, 1, 1e-12);

    /** PyTorch's default, which the module does not let a model change. */
    private static final double NORM_EPSILON = 1e-5;

    /**
     * A folder without modules takes the mean, or a language model's last token. Weights belong to
     * the manager.
     */
    static SentenceModules read(ModelFolder folder, int stateWidth, NDManager manager)
            throws IOException, MalformedModelException {
        SentenceModules modules = null;
        for (ModelFolder.Module module : folder.modules()) {
            String type = module.type();
            String file = module.path() + ModelConfig.FILE;
            Path own = folder.path().resolve(module.path());
            if (type.equals("Pooling") && modules == null) {
                modules = pooling(folder.requiredSettings(file), stateWidth);
            } else if (type.equals("Dense") && modules != null) {
                try (Checkpoint weights = Checkpoint.read(own, "", manager)) {
                    modules = modules.withDense(folder.requiredSettings(file), weights);
                }
            } else if (type.equals("LayerNorm") && modules != null) {
                try (Checkpoint weights = Checkpoint.read(own, "norm.", manager)) {
                    NDArray scale = weights.takeValues("weight", modules.width);
                    NDArray shift = weights.takeValues("bias", modules.width);
                    modules =
                            modules.with(
                                    x -> Ops.layerNorm(x, scale, shift, NORM_EPSILON),
                                    modules.width);
                }
            } else if (type.equals("Normalize") && modules != null) {
                checkWorksOnSentences(folder.settings(file));
                modules = modules.with(NORMALIZE, modules.width);
            } else if (!type.equals("Transformer") && !type.equals("Dropout")) {
                throw refusal(folder, type);
            }
        }
        if (modules == null) {
            boolean isCausal =
                    folder.encoderSettings(ModelConfig.FILE).texts("architectures").stream()
                            .anyMatch(name -> name.endsWith("ForCausalLM"));
            modules =
                    new SentenceModules(
                            List.of(isCausal ? Pooling.LAST : Pooling.MEAN),
                            true,
                            List.of(),
                            stateWidth);
        }
        int kept =
                folder.settings(ModelFolder.SENTENCE_SETTINGS).size("truncate_dim", modules.width);
        return kept < modules.width ? modules.with(x -> x.get(":, :{}", kept), kept) : modules;
    }

    /** Refuses modules that Corten lacks, wherever they stand. */
    public static void checkTypes(ModelFolder folder) throws MalformedModelException {
        for (ModelFolder.Module module : folder.modules()) {
            if (!module.type().matches("Transformer|Pooling|Dense|LayerNorm|Normalize|Dropout")) {
                throw refusal(folder, module.type());
            }
        }
    }

    private static MalformedModelException refusal(ModelFolder folder, String type) {
        return new MalformedModelException(
                folder.path().resolve(ModelFolder.MODULES)
                        + ": cannot run the module '"
                        + type
                        + "' here: Corten runs Transformer, Pooling, and then Dense, LayerNorm and"
                        + " Normalize");
    }

    private static SentenceModules pooling(ModelConfig config, int width)
            throws MalformedModelException {
        config.allowOnly(
                Stream.concat(
                                Stream.of(
                                        "pooling_mode",
                                        "include_prompt",
                                        "embedding_dimension",
                                        "word_embedding_dimension"),
                                Stream.of(Pooling.values()).map(pooling -> pooling.flag))
                        .toArray(String[]::new));
        List<Pooling> poolings = new ArrayList<>();
        for (String mode : config.texts("pooling_mode")) {
            if (Pooling.named(mode) == null) {
                throw config.refusal("pooling_mode '" + mode + "' is unknown");
            }
            poolings.add(Pooling.named(mode));
        }
        for (Pooling pooling : Pooling.values()) {
            if (!config.has("pooling_mode") && config.flag(pooling.flag, false)) {
                poolings.add(pooling);
            }
        }
        if (poolings.isEmpty()) {
            poolings.add(Pooling.MEAN);
        }
        return new SentenceModules(
                poolings, config.flag("include_prompt", true), List.of(), width * poolings.size());
    }

    private static void checkWorksOnSentences(ModelConfig config, String... otherKeys)
            throws MalformedModelException {
        List<String> keys = List.of("module_input_name", "module_output_name");
        config.allowOnly(Stream.concat(keys.stream(), Stream.of(otherKeys)).toArray(String[]::new));
        for (String key : keys) {
            config.require(key, "sentence_embedding");
        }
    }

    private SentenceModules withDense(ModelConfig config, Checkpoint weights)
            throws MalformedModelException {
        checkWorksOnSentences(
                config,
                "in_features",
                "out_features",
                "bias",
                "activation_function",
                "use_residual");
        FusedActivation activation = config.torchActivation("activation_function", "Tanh");
        int outputs = config.size("out_features", width);
        NDArray weight = weights.takeValues("linear.weight", outputs, width);
        NDArray bias =
                config.flag("bias", true) ? weights.takeValues("linear.bias", outputs) : null;
        UnaryOperator<NDArray> residual;
        if (!config.flag("use_residual", false)) {
            residual = x -> null;
        } else if (outputs == width) {
            residual = x -> x;
        } else {
            NDArray bypass = weights.takeValues("residual.weight", outputs, width);
            residual = x -> Ops.linear(x, bypass, null, FusedActivation.NONE, null);
        }
        return with(x -> Ops.linear(x, weight, bias, activation, residual.apply(x)), outputs);
    }

    private SentenceModules with(UnaryOperator<NDArray> step, int outputs) {
        return new SentenceModules(
                poolings,
                poolsPrompt,
                Stream.concat(steps.stream(), Stream.of(step)).toList(),
                outputs);
    }

    public boolean normalizes() {
        return steps.contains(NORMALIZE);
    }

    /** Whether it has steps that DJL's translator would leave out. */
    public boolean hasLayers() {
        return steps.stream().anyMatch(step -> step != NORMALIZE);
    }

    public SentenceModules withNormalization(boolean isOn) {
        return isOn
                ? with(NORMALIZE, width)
                : new SentenceModules(
                        poolings,
                        poolsPrompt,
                        steps.stream().filter(step -> step != NORMALIZE).toList(),
                        width);
    }

    public SentenceModules withPooling(Pooling pooling) {
        if (poolings.size() > 1 && hasLayers()) {
            throw new IllegalArgumentException(
                    "the argument pooling cannot replace "
                            + poolings
                            + ", which the model's later layers read");
        }
        return new SentenceModules(List.of(pooling), poolsPrompt, steps, width / poolings.size());
    }

    /**
     * Leaves temporaries in the managers of the states and the mask.
     *
     * @param promptTokens how many of each row's first tokens are of the prompt
     */
    public NDArray embed(NDArray states, NDArray mask, int promptTokens) {
        NDArray column = mask.toType(DataType.FLOAT32, false).expandDims(2);
        int skipped = poolsPrompt ? 0 : promptTokens;
        NDList parts = new NDList();
        poolings.forEach(pooling -> parts.add(pooling.apply(states, column, skipped)));
        NDArray pooled = parts.size() == 1 ? parts.head() : NDArrays.concat(parts, 1);
        for (UnaryOperator<NDArray> step : steps) {
            pooled = step.apply(pooled);
        }
        return pooled;
    }
}
