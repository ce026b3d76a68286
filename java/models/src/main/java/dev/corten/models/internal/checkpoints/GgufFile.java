package dev.corten.models.internal.checkpoints;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;

import dev.corten.Corten;
import dev.corten.internal.bridge.NativeText;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A decoder in llama.cpp's format, as the Hugging Face folder that it was made from. */
public final class GgufFile {

    /** The {@code model_type} of each architecture. */
    private static final Map<String, String> TYPES =
            new TreeMap<>(
                    Map.of(
                            "llama",
                            "llama",
                            "qwen2",
                            "qwen2",
                            "qwen3",
                            "qwen3",
                            "gemma3",
                            "gemma3_text",
                            "phi3",
                            "phi3",
                            "smollm3",
                            "smollm3"));

    private static final Map<String, String> SETTINGS =
            table(
                    """
                    context_length max_position_embeddings, embedding_length hidden_size,
                    block_count num_hidden_layers, feed_forward_length intermediate_size,
                    attention.head_count num_attention_heads, attention.head_count_kv num_key_value_heads,
                    attention.key_length head_dim, attention.layer_norm_rms_epsilon rms_norm_eps,
                    rope.freq_base rope_theta, rope.freq_base_swa rope_local_base_freq,
                    attention.sliding_window sliding_window, final_logit_softcapping final_logit_softcapping\
                    """);

    private static final Map<String, String> ROPE_SETTINGS =
            table(
                    """
                    rope.scaling.type rope_type, rope.scaling.factor factor,
                    rope.scaling.original_context_length original_max_position_embeddings,
                    rope.scaling.attn_factor attention_factor, rope.scaling.yarn_beta_fast beta_fast,
                    rope.scaling.yarn_beta_slow beta_slow\
                    """);

    /** These are read otherwise, or follow from the weights. */
    private static final List<String> OTHER_SETTINGS =
            List.of(
                    "vocab_size",
                    "pooling_type",
                    "attention.value_length",
                    "rope.dimension_count",
                    "rope.scaling.finetuned",
                    "attention.rope_pattern",
                    "attention.sliding_window_pattern");

    private static final Map<String, String> WEIGHTS =
            table(
                    """
                    token_embd embed_tokens, output_norm norm, output lm_head,
                    attn_norm input_layernorm, attn_q self_attn.q_proj, attn_k self_attn.k_proj,
                    attn_v self_attn.v_proj, attn_qkv self_attn.qkv_proj, attn_output self_attn.o_proj,
                    attn_q_norm self_attn.q_norm, attn_k_norm self_attn.k_norm,
                    ffn_norm post_attention_layernorm, ffn_gate mlp.gate_proj, ffn_up mlp.up_proj,
                    ffn_down mlp.down_proj, post_attention_norm post_attention_layernorm,
                    post_ffw_norm post_feedforward_layernorm\
                    """);

    /** From 1 on. */
    private static final List<String> POOLINGS = List.of("mean", "cls", "lasttoken");

    private static final Pattern WEIGHT_NAME =
            Pattern.compile("(?:blk\\.(\\d+\\.))?(\\w+)(\\.weight|\\.bias)");

    private final Path path;
    private final ModelConfig header;
    private final Map<String, WeightFile.Part> parts;
    private final String architecture;
    private final JsonObject config = new JsonObject();
    private final int headWidth;

    private GgufFile(Path path) throws MalformedModelException {
        WeightFile file = WeightFile.read(path);
        this.path = path;
        header = ModelConfig.of(path, file.settings());
        parts = file.parts();
        architecture = header.text("general.architecture", "");
        if (!TYPES.containsKey(architecture)) {
            throw header.refusal(
                    "the architecture '"
                            + architecture
                            + "' is unknown: from GGUF Corten loads "
                            + String.join(", ", TYPES.keySet()));
        }
        if (header.number("split.count", 1) > 1) {
            throw header.refusal(
                    "it is one part of several: join them with llama-gguf-split --merge");
        }
        JsonObject rope = new JsonObject();
        for (Map.Entry<String, JsonElement> entry : file.settings().entrySet()) {
            if (entry.getKey().startsWith(architecture + '.')) {
                translate(
                        entry.getKey().substring(architecture.length() + 1),
                        entry.getValue(),
                        rope);
            }
        }
        ModelConfig known = ModelConfig.of(path, config);
        for (String key :
                List.of(
                        "hidden_size",
                        "num_hidden_layers",
                        "intermediate_size",
                        "num_attention_heads")) {
            if (!known.has(key)) {
                throw header.refusal("it does not state the model's " + key);
            }
        }
        int heads = known.size("num_attention_heads", 1);
        headWidth = known.size("head_dim", known.size("hidden_size", 1) / heads);
        config.addProperty("head_dim", headWidth);
        config.addProperty("num_key_value_heads", known.size("num_key_value_heads", heads));
        config.addProperty("rope_theta", known.positive("rope_theta", 10_000));
        describeWeights(known);
        describeRotation(rope);
    }

    /**
     * Whether a path means such a file, by its name or its first bytes. It may still be damaged.
     */
    public static boolean isOne(Path path) {
        if (!Files.isRegularFile(path)) {
            return false;
        }
        try (InputStream in = Files.newInputStream(path)) {
            return Arrays.equals(in.readNBytes(4), "GGUF".getBytes(StandardCharsets.US_ASCII))
                    || path.toString().toLowerCase(Locale.ROOT).endsWith(".gguf");
        } catch (IOException e) {
            // Whoever reads it next says why.
            return false;
        }
    }

    /**
     * Returns the file that a folder without settings stands for, or else the path itself.
     *
     * @throws FileNotFoundException if there are several
     */
    public static Path inPlaceOf(Path folder) throws IOException {
        if (!Files.isDirectory(folder) || ModelFolder.isOne(folder)) {
            return folder;
        }
        List<Path> files = new ArrayList<>();
        try (DirectoryStream<Path> listed = Files.newDirectoryStream(folder, "*.gguf")) {
            listed.forEach(files::add);
        }
        if (files.size() > 1) {
            throw new FileNotFoundException(
                    folder
                            + " has several GGUF files, so give the path of one: "
                            + files.stream().map(Path::getFileName).sorted().toList());
        }
        return files.isEmpty() ? folder : files.get(0);
    }

    public static GgufFile read(Path path) throws MalformedModelException {
        return new GgufFile(path);
    }

    private static Map<String, String> table(String pairs) {
        Map<String, String> table = new HashMap<>();
        for (String pair : pairs.split(",\\s*")) {
            table.put(pair.split(" ")[0], pair.split(" ")[1]);
        }
        return table;
    }

    private void translate(String key, JsonElement value, JsonObject rope)
            throws MalformedModelException {
        boolean isOff = value.toString().matches("0|0\\.0|\"none\"");
        if (SETTINGS.containsKey(key) || ROPE_SETTINGS.containsKey(key)) {
            JsonObject target = SETTINGS.containsKey(key) ? config : rope;
            if (!isOff) {
                target.add(SETTINGS.getOrDefault(key, ROPE_SETTINGS.get(key)), value);
            }
        } else if (!isOff && !OTHER_SETTINGS.contains(key)) {
            throw header.refusal("Corten cannot honour the setting " + architecture + '.' + key);
        }
    }

    private void describeWeights(ModelConfig known) throws MalformedModelException {
        WeightFile.Part words = parts.get("token_embd.weight");
        if (words == null) {
            throw header.refusal("it has no weight named token_embd.weight");
        }
        config.addProperty("model_type", TYPES.get(architecture));
        config.addProperty("vocab_size", words.height());
        config.addProperty("tie_word_embeddings", !parts.containsKey("output.weight"));
        config.addProperty("attention_bias", parts.containsKey("blk.0.attn_output.bias"));
        config.addProperty("mlp_bias", parts.containsKey("blk.0.ffn_down.bias"));
        if (!known.has("sliding_window")) {
            config.add("sliding_window", null);
        }
        String pattern = architecture + ".attention.sliding_window_pattern";
        int layers = known.layers("num_hidden_layers", 1);
        List<String> flags = header.texts(pattern);
        if (flags.size() == layers && flags.get(0).matches("true|false")) {
            config.add(
                    "layer_types",
                    new Gson()
                            .toJsonTree(
                                    flags.stream()
                                            .map(
                                                    slides ->
                                                            slides.equals("true")
                                                                    ? "sliding_attention"
                                                                    : "full_attention")
                                            .toList()));
        } else if (header.has(pattern)) {
            config.addProperty("sliding_window_pattern", header.size(pattern, 1));
        }
        List<String> turns = header.texts(architecture + ".attention.rope_pattern");
        if (turns.contains("false") && !architecture.equals("smollm3")) {
            throw header.refusal(
                    "Corten cannot honour the setting " + architecture + ".attention.rope_pattern");
        }
        if (!turns.isEmpty()) {
            config.add(
                    "no_rope_layers",
                    new Gson()
                            .toJsonTree(
                                    turns.stream()
                                            .map(own -> own.equals("true") ? 1 : 0)
                                            .toList()));
        }
        if (architecture.equals("gemma3")) {
            // The format has no place for this, in which the largest model alone differs.
            config.addProperty(
                    "query_pre_attn_scalar",
                    layers == 62
                            ? words.width() / known.size("num_attention_heads", 1)
                            : headWidth);
        }
    }

    /** Llama 3's and Phi-3's stretching come as arrays of a factor for each pair. */
    private void describeRotation(JsonObject rope) throws MalformedModelException {
        int turning = header.size(architecture + ".rope.dimension_count", headWidth);
        config.addProperty(
                "partial_rotary_factor", turning == headWidth ? 1 : (turning + 0.5) / headWidth);
        if (parts.containsKey("rope_freqs.weight")) {
            rope.addProperty("attention_factor", 1);
        }
        for (String kind : List.of("short", "long")) {
            WeightFile.Part factors =
                    parts.getOrDefault(
                            "rope_factors_" + kind + ".weight", parts.get("rope_freqs.weight"));
            if (factors != null) {
                if (factors.shape().size() != turning / 2) {
                    throw header.refusal(
                            "its rotary factors are "
                                    + factors.shape()
                                    + ", for "
                                    + turning / 2
                                    + " pairs");
                }
                try (NDManager cpu = NDManager.newBaseManager(Device.cpu(), Corten.ENGINE_NAME)) {
                    rope.add(
                            kind + "_factor",
                            new Gson()
                                    .toJsonTree(
                                            factors.values(cpu, 0, factors.height())
                                                    .toFloatArray()));
                }
                rope.addProperty("rope_type", "longrope");
            }
        }
        if (rope.has("original_max_position_embeddings")) {
            config.add(
                    "original_max_position_embeddings",
                    rope.get("original_max_position_embeddings"));
        }
        if (rope.has("factor") && !rope.has("rope_type")) {
            rope.addProperty("rope_type", "linear");
        }
        if (rope.has("rope_type")) {
            config.add("rope_scaling", rope);
        }
    }

    /** The files that such a folder has beside its weights. */
    public ModelFolder folder() throws MalformedModelException {
        int pooling = (int) header.number(architecture + ".pooling_type", 0);
        if (pooling < 0 || pooling > POOLINGS.size()) {
            throw header.refusal(
                    "Corten cannot honour the setting " + architecture + ".pooling_type");
        }
        ModelFolder empty =
                pooling == 0
                        ? ModelFolder.empty(path)
                        : ModelFolder.pooling(path, POOLINGS.get(pooling - 1));
        ModelFolder folder = empty.with(ModelConfig.FILE, config);
        return header.text("tokenizer.ggml.model", "none").equals("none")
                ? folder
                : withTokenizer(folder);
    }

    private ModelFolder withTokenizer(ModelFolder folder) throws MalformedModelException {
        try {
            byte[][] files = NativeText.filesOfGguf(path.toString());
            return folder.with(ModelFolder.TOKENIZER, files[0])
                    .with(ModelFolder.TOKENIZER_SETTINGS, files[1])
                    .with(ModelFolder.GENERATION_SETTINGS, files[2]);
        } catch (EngineException e) {
            throw new MalformedModelException(path + ": " + e.getMessage(), e);
        } catch (IllegalArgumentException e) {
            throw new UnsupportedSettingException(path + ": " + e.getMessage());
        }
    }

    /** Under their names in transformers, and each in the form that it has there. */
    public Checkpoint weights(NDManager owner) throws MalformedModelException {
        Map<String, Stored> named = new LinkedHashMap<>();
        Checkpoint checkpoint = Checkpoint.ofGguf(path, named, owner);
        for (Map.Entry<String, WeightFile.Part> entry : parts.entrySet()) {
            Matcher name = WEIGHT_NAME.matcher(entry.getKey());
            String own = name.matches() ? name.group(2) : "";
            if (own.startsWith("rope_f")) {
                continue;
            }
            if (!WEIGHTS.containsKey(own)) {
                throw header.refusal("Corten has no place for the weight " + entry.getKey());
            }
            String place = name.group(1) == null ? "" : "layers." + name.group(1);
            named.put(
                    place + nameOf(own) + name.group(3),
                    converted(own, entry.getValue(), checkpoint.manager()));
        }
        return checkpoint;
    }

    private String nameOf(String own) {
        return switch (architecture + ' ' + own) {
            case "phi3 ffn_up" -> "mlp.gate_up_proj";
            case "gemma3 ffn_norm" -> "pre_feedforward_layernorm";
            default -> WEIGHTS.get(own);
        };
    }

    private Stored converted(String own, WeightFile.Part part, NDManager manager)
            throws MalformedModelException {
        boolean isPaired = architecture.matches("llama|smollm3") && own.matches("attn_[qk]");
        if (part.shape().dimension() > 1) {
            return isPaired ? part.withPairsOf(headWidth) : part;
        }
        NDArray values = part.values(manager, 0, 1).flatten();
        if (isPaired && values.size() % headWidth == 0 && headWidth % 2 == 0) {
            values = values.reshape(-1, headWidth / 2, 2).swapAxes(1, 2).flatten();
        }
        // Gemma's norms add one to their scales, which the file has done already.
        return new Stored.Held(
                architecture.equals("gemma3") && own.endsWith("norm") ? values.sub(1) : values);
    }
}
