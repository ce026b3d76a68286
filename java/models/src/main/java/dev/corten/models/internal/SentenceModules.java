package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;

import dev.corten.FusedActivation;
import dev.corten.Ops;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BinaryOperator;
import java.util.function.UnaryOperator;

/** The steps that a sentence-transformers folder lists after its encoder. */
public final class SentenceModules {

    public static final String FILE = "modules.json";
    public static final String ENCODER_SETTINGS = "sentence_bert_config.json";
    public static final String MODEL_SETTINGS = "config_sentence_transformers.json";

    private static final int[] TOKENS = {1};

    /** In the order in which their results are joined. */
    private enum Pooling {
        CLS("cls", "cls_token"),
        MAX("max", "max_tokens"),
        MEAN("mean", "mean_tokens"),
        ROOT("mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
        WEIGHTED("weightedmean", "weightedmean_tokens"),
        LAST("lasttoken", "lasttoken");

        private final String mode;
        private final String flag;

        Pooling(String mode, String flag) {
            this.mode = mode;
            this.flag = "pooling_mode_" + flag;
        }

        /** The mask is (batch, tokens, 1). Padding comes last, and its states are zero. */
        NDArray apply(NDArray states, NDArray mask) {
            NDArray counts = mask.sum(TOKENS).maximum(1);
            return switch (this) {
                case CLS -> states.get(":, 0");
                case MAX -> states.add(mask.log()).max(TOKENS);
                case MEAN -> states.sum(TOKENS).div(counts);
                case ROOT -> states.sum(TOKENS).div(counts.sqrt());
                case WEIGHTED ->
                        states.mul(mask.cumSum(1))
                                .sum(TOKENS)
                                .div(counts.mul(counts.add(1)).div(2));
                case LAST -> states.mul(mask.cumSum(1).eq(counts.expandDims(1))).sum(TOKENS);
            };
        }
    }

    private final List<Pooling> poolings = new ArrayList<>();
    private final List<UnaryOperator<NDArray>> steps = new ArrayList<>();
    private int width;

    /** A folder without modules takes the mean. Weights belong to the manager. */
    public SentenceModules(Path folder, int stateWidth, boolean hasPrompt, NDManager manager)
            throws IOException, MalformedModelException {
        width = stateWidth;
        for (ModelConfig module : listed(folder)) {
            String type = module.text("type", "").replaceAll(".*\\.", "");
            Path own = folder.resolve(path(module));
            if (type.equals("Pooling") && poolings.isEmpty()) {
                addPooling(ModelConfig.read(own.resolve(ModelConfig.FILE)), hasPrompt);
            } else if (type.equals("Dense") && !poolings.isEmpty()) {
                addDense(own, manager);
            } else if (type.equals("Normalize")) {
                steps.add(x -> x.normalize(2, 1, 1e-12));
            } else if (!type.equals("Transformer")) {
                throw module.refusal(
                        "cannot run the module '"
                                + type
                                + "' here: Corten runs Transformer, Pooling, and then Dense and"
                                + " Normalize");
            }
        }
        if (poolings.isEmpty()) {
            poolings.add(Pooling.MEAN);
        }
        int kept =
                ModelConfig.readIfPresent(folder.resolve(MODEL_SETTINGS))
                        .size("truncate_dim", width);
        if (kept < width) {
            steps.add(x -> x.get(":, :{}", kept));
            width = kept;
        }
    }

    /** Older models keep their encoder and its tokenizer in a folder of their own. */
    public static Path encoderFolder(Path folder) throws IOException, MalformedModelException {
        for (ModelConfig module : listed(folder)) {
            if (module.text("type", "").endsWith(".Transformer")) {
                return folder.resolve(path(module));
            }
        }
        return folder;
    }

    private static List<ModelConfig> listed(Path folder)
            throws IOException, MalformedModelException {
        return Files.exists(folder.resolve(FILE))
                ? ModelConfig.readList(folder.resolve(FILE))
                : List.of();
    }

    private static String path(ModelConfig module) throws MalformedModelException {
        String path = module.text("path", "");
        if (!path.isEmpty() && !Checkpoint.PLAIN_FILE_NAME.matcher(path).matches()) {
            throw module.refusal("'" + path + "' is not the name of a folder in this one");
        }
        return path;
    }

    /** The files that the modules of a folder may have. */
    public static List<String> files(Path folder) throws IOException, MalformedModelException {
        List<String> files = new ArrayList<>();
        for (ModelConfig module : listed(folder)) {
            String type = module.text("type", "");
            if (type.endsWith(".Pooling") || type.endsWith(".Dense")) {
                files.add(path(module) + '/' + ModelConfig.FILE);
            }
            if (type.endsWith(".Dense")) {
                files.add(path(module) + '/' + Checkpoint.SINGLE_FILE);
            }
        }
        return files.stream().filter(file -> !file.startsWith("/")).toList();
    }

    private void addPooling(ModelConfig config, boolean hasPrompt) throws MalformedModelException {
        if (hasPrompt && !config.flag("include_prompt", true)) {
            throw config.refusal(
                    "Corten cannot leave the model's default prompt out of its pooling");
        }
        for (String mode : config.texts("pooling_mode")) {
            poolings.add(
                    List.of(Pooling.values()).stream()
                            .filter(pooling -> pooling.mode.equals(mode))
                            .findFirst()
                            .orElseThrow(
                                    () ->
                                            config.refusal(
                                                    "pooling_mode '" + mode + "' is unknown")));
        }
        for (Pooling pooling : Pooling.values()) {
            if (!config.has("pooling_mode") && config.flag(pooling.flag, pooling == Pooling.MEAN)) {
                poolings.add(pooling);
            }
        }
        if (poolings.isEmpty()) {
            throw config.refusal("no pooling mode is on");
        }
        width *= poolings.size();
    }

    private void addDense(Path folder, NDManager manager)
            throws IOException, MalformedModelException {
        ModelConfig config = ModelConfig.read(folder.resolve(ModelConfig.FILE));
        FusedActivation activation = torchActivation(config, "activation_function", "Tanh");
        int outputs = config.size("out_features", width);
        try (Checkpoint weights = Checkpoint.read(folder, "linear.", manager)) {
            NDArray weight = weights.take("weight", outputs, width);
            NDArray bias = config.flag("bias", true) ? weights.take("bias", outputs) : null;
            steps.add(x -> Ops.linear(x, weight, bias, activation, null));
        }
        width = outputs;
    }

    /** Reads the name of a class of PyTorch. */
    public static FusedActivation torchActivation(ModelConfig config, String key, String fallback)
            throws MalformedModelException {
        String name = config.text(key, fallback);
        return switch (name.replaceAll(".*\\.", "")) {
            case "Identity" -> FusedActivation.NONE;
            case "Tanh" -> FusedActivation.TANH;
            case "Sigmoid" -> FusedActivation.SIGMOID;
            case "ReLU" -> FusedActivation.RELU;
            case "GELU" -> FusedActivation.GELU;
            case "SiLU" -> FusedActivation.SILU;
            default -> throw config.refusal(key + " '" + name + "' is unknown");
        };
    }

    /** Returns what a cross-encoder's settings make of its logits. They have had three homes. */
    public static BinaryOperator<NDArray> scoring(Path folder)
            throws IOException, MalformedModelException {
        ModelConfig config = ModelConfig.read(folder.resolve(ModelConfig.FILE));
        String key = "activation_fn";
        ModelConfig home = ModelConfig.readIfPresent(folder.resolve(MODEL_SETTINGS));
        if (!home.has(key)) {
            home = config.section("sentence_transformers");
        }
        FusedActivation activation =
                home.has(key)
                        ? torchActivation(home, key, "")
                        : torchActivation(
                                config, "sbert_ce_default_activation_function", "Sigmoid");
        return (logits, mask) -> Weight.activate(logits, activation);
    }

    /** The size of an embedding. */
    public int width() {
        return width;
    }

    /** Leaves temporaries in the manager of the states. */
    public NDArray embed(NDArray states, NDArray mask) {
        NDArray column = mask.toType(DataType.FLOAT32, false).expandDims(2);
        NDArray pooled =
                NDArrays.concat(
                        new NDList(
                                poolings.stream()
                                        .map(pooling -> pooling.apply(states, column))
                                        .toList()),
                        1);
        for (UnaryOperator<NDArray> step : steps) {
            pooled = step.apply(pooled);
        }
        return pooled;
    }
}
