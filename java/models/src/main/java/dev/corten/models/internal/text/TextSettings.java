package dev.corten.models.internal.text;

import ai.djl.MalformedModelException;

import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;

import dev.corten.FusedActivation;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;

import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * How a folder wants its text prepared: its lengths, its prompts, and the settings that
 * sentence-transformers gives to its tokenizer.
 */
public final class TextSettings {

    /** What is put before a text, and the length at which the two are cut. */
    public record Prompt(String text, int maxTokens) {}

    /** Room for the special tokens of a pair, and for text. */
    private static final int LEAST_TOKENS = 5;

    private final ModelFolder folder;
    private final ModelConfig whole;
    private final ModelConfig encoder;
    private final ModelConfig overrides;
    private final Map<String, String> prompts = new LinkedHashMap<>();
    private final int positions;
    private final Prompt standard;
    private final Prompt query;
    private final Prompt document;

    /** Takes the most tokens that the model itself can read. */
    public TextSettings(ModelFolder folder, int positions) throws MalformedModelException {
        this.folder = folder;
        this.positions = positions;
        whole = folder.settings(ModelFolder.SENTENCE_SETTINGS);
        encoder =
                folder.encoderSettings(
                        ModelFolder.ENCODER_SETTINGS.stream()
                                .filter(name -> folder.encoderFile(name) != null)
                                .findFirst()
                                .orElse(ModelFolder.ENCODER_SETTINGS.get(0)));
        refuseWhatIsLacking();
        overrides = section("tokenizer_args", "processor_kwargs");
        for (String name : whole.section("prompts").keys()) {
            prompts.put(name, whole.section("prompts").text(name, ""));
        }
        String name = whole.text("default_prompt_name", null);
        if (name != null
                && !prompts.containsKey(name)
                && !List.of("query", "document").contains(name)) {
            throw whole.refusal(
                    "default_prompt_name '" + name + "' is not among " + prompts.keySet());
        }
        standard = new Prompt(prompts.getOrDefault(name, ""), limit(null));
        query = new Prompt(prompts.getOrDefault("query", ""), limit("query_length"));
        String forDocuments =
                Stream.of("document", "passage", "corpus")
                        .map(key -> prompts.getOrDefault(key, ""))
                        .filter(text -> !text.isEmpty())
                        .findFirst()
                        .orElse("");
        document = new Prompt(forDocuments, limit("document_length"));
    }

    private ModelConfig section(String older, String newer) throws MalformedModelException {
        return encoder.section(encoder.has(older) ? older : newer);
    }

    private void refuseWhatIsLacking() throws MalformedModelException {
        whole.require("model_type", "SentenceTransformer", "CrossEncoder");
        encoder.allowOnly(
                "max_seq_length",
                "do_lower_case",
                "query_length",
                "document_length",
                "unpad_inputs",
                "backend",
                "transformer_task",
                "modality_config",
                "module_output_name",
                "processing_kwargs",
                "tokenizer_args",
                "processor_kwargs",
                "model_args",
                "model_kwargs",
                "config_args",
                "config_kwargs");
        encoder.require("transformer_task", "feature-extraction", "sequence-classification");
        encoder.require("module_output_name", "token_embeddings", "scores");
        encoder.section("modality_config").allowOnly("text");
        ModelConfig call = encoder.section("modality_config").section("text");
        call.require("method", "forward");
        call.require("method_output_name", "last_hidden_state", "logits");
        // None of these changes a result by more than rounding.
        section("model_args", "model_kwargs")
                .allowOnly(
                        "dtype",
                        "torch_dtype",
                        "attn_implementation",
                        "add_pooling_layer",
                        "trust_remote_code");
        section("config_args", "config_kwargs").allowOnly("trust_remote_code");
        encoder.section("processing_kwargs").allowOnly("text", "common");
        for (String kind : List.of("text", "common")) {
            ModelConfig calls = encoder.section("processing_kwargs").section(kind);
            calls.allowOnly(
                    "max_length", "truncation", "padding", "pad_to_multiple_of", "return_tensors");
            calls.require("truncation", "true", "longest_first");
        }
    }

    /** Each setting overrules the one before. */
    private int limit(String ownKey) throws MalformedModelException {
        ModelConfig tokenizer = folder.encoderSettings(ModelFolder.TOKENIZER_SETTINGS);
        ModelConfig calls = encoder.section("processing_kwargs");
        double limit = tokenizer.positive("max_len", positions);
        limit = tokenizer.positive("model_max_length", limit);
        limit = encoder.positive("max_seq_length", limit);
        limit = overrides.positive("model_max_length", limit);
        limit = ownKey == null ? limit : encoder.positive(ownKey, limit);
        limit = calls.section("text").positive("max_length", limit);
        limit = calls.section("common").positive("max_length", limit);
        if (Math.min(limit, positions) < LEAST_TOKENS) {
            throw encoder.refusal(
                    "a limit of "
                            + (int) Math.min(limit, positions)
                            + " tokens leaves no room for text");
        }
        return (int) Math.min(limit, positions);
    }

    public TextTokenizer readTokenizer() throws IOException, MalformedModelException {
        return TextTokenizer.read(
                folder, overrides.json().toString(), encoder.flag("do_lower_case", false));
    }

    /** The tokenizer's settings, with what sentence-transformers would add to them. */
    public JsonObject tokenizerSettings() throws MalformedModelException {
        JsonObject all = folder.encoderSettings(ModelFolder.TOKENIZER_SETTINGS).json();
        all.asMap().putAll(overrides.json().asMap());
        all.addProperty("model_max_length", standard.maxTokens);
        if (encoder.flag("do_lower_case", false)
                && new JsonPrimitive(false).equals(all.get("do_lower_case"))) {
            all.addProperty("do_lower_case", true);
            all.addProperty(
                    "strip_accents", new JsonPrimitive(true).equals(all.get("strip_accents")));
        }
        return all;
    }

    /** The model's default prompt, which may be empty. */
    public Prompt standard() {
        return standard;
    }

    public Prompt query() {
        return query;
    }

    public Prompt document() {
        return document;
    }

    public Map<String, String> prompts() {
        return Map.copyOf(prompts);
    }

    public Prompt named(String name) {
        if (!prompts.containsKey(name)) {
            throw new IllegalArgumentException(
                    "the model has no prompt named '" + name + "', but has " + prompts.keySet());
        }
        return new Prompt(prompts.get(name), standard.maxTokens);
    }

    /** What a cross-encoder makes of its logits. The setting has had three homes. */
    public FusedActivation scoring(int labels) throws IOException, MalformedModelException {
        for (ModelFolder.Module module : folder.modules()) {
            if (!module.type().equals("Transformer")) {
                throw folder.settings(ModelFolder.SENTENCE_SETTINGS)
                        .refusal(
                                "Corten cannot run the module '"
                                        + module.type()
                                        + "' in a cross-encoder");
            }
        }
        String key = "activation_fn";
        ModelConfig config = folder.config();
        ModelConfig home = whole.has(key) ? whole : config.section("sentence_transformers");
        return home.has(key)
                ? home.torchActivation(key, "")
                : config.torchActivation(
                        "sbert_ce_default_activation_function",
                        labels == 1 ? "Sigmoid" : "Identity");
    }
}
