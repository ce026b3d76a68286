package dev.corten.testing;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.Shape;

import com.google.gson.Gson;
import com.google.gson.JsonObject;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * A real Llama whose replies are known, since no model small enough for a test calls tools. Its
 * layer does nothing and its head is a table of each token's successor. Its template ends in a mark
 * that picks the reply.
 */
public final class ScriptedModel {

    private static final int WIDTH = 64;

    private ScriptedModel() {}

    /**
     * Writes a model's folder.
     *
     * @param choice a Jinja expression for the key of a reply. It may use {@code question}, the
     *     user's last message, and {@code results}, those of the tools since then.
     * @param replies each in pieces that become tokens, of which no two may be equal
     */
    public static Path write(Path folder, String choice, Map<String, List<String>> replies)
            throws IOException {
        Gson gson = new Gson();
        JsonObject tokenizer =
                gson.fromJson(
                        Files.readString(Checks.reference("models/chat/tokenizer.json")),
                        JsonObject.class);
        List<String> tokens = new ArrayList<>(List.of("<|stop|>"));
        List<Integer> successors = new ArrayList<>(List.of(0));
        replies.forEach(
                (key, pieces) -> {
                    tokens.add("<|" + key + "|>");
                    for (String piece : pieces) {
                        successors.add(tokens.size());
                        tokens.add(piece);
                    }
                    successors.add(0);
                });
        tokenizer.add("added_tokens", gson.toJsonTree(List.of()));
        tokenizer.add("post_processor", null);
        int first = tokenizer.getAsJsonObject("model").getAsJsonObject("vocab").size();
        for (int at = 0; at < tokens.size(); at++) {
            Map<String, Object> token =
                    Map.of(
                            "id",
                            first + at,
                            "content",
                            tokens.get(at),
                            "special",
                            tokens.get(at).startsWith("<|"),
                            "single_word",
                            false,
                            "lstrip",
                            false,
                            "rstrip",
                            false,
                            "normalized",
                            false);
            tokenizer.getAsJsonArray("added_tokens").add(gson.toJsonTree(token));
        }
        Files.writeString(folder.resolve("tokenizer.json"), tokenizer.toString());
        Files.writeString(
                folder.resolve("tokenizer_config.json"),
                "{\"tokenizer_class\": \"PreTrainedTokenizerFast\", \"eos_token\": \"<|stop|>\"}");
        Files.writeString(
                folder.resolve("chat_template.jinja"),
                """
                {%- set own = namespace(question='', results='') %}{{ tools | tojson }}
                {%- for m in messages %}{{ m.role }}: {{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}
                  {%- if m.role == 'user' %}{% set own.question = m.content %}{% set own.results = '' %}
                  {%- elif m.role == 'tool' %}{% set own.results = own.results + m.content %}{% endif %}
                {%- endfor %}{% set question = own.question %}{% set results = own.results %}<|{{ CHOICE }}|>\
                """
                        .replace("CHOICE", choice));
        Files.writeString(
                folder.resolve("config.json"),
                """
                {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": %d, "intermediate_size": %1$d,
                 "num_attention_heads": 1, "num_hidden_layers": 1, "max_position_embeddings": 8192, "vocab_size": %d}
                """
                        .formatted(WIDTH, first + tokens.size()));
        writeWeights(folder.resolve("model.safetensors"), first, successors);
        return folder;
    }

    private static void writeWeights(Path file, int first, List<Integer> successors)
            throws IOException {
        try (NDManager manager = NDManager.newBaseManager();
                OutputStream out = Files.newOutputStream(file)) {
            NDArray words = manager.zeros(new Shape(first + successors.size(), WIDTH));
            NDArray head = words.zerosLike();
            for (int at = 0; at < successors.size(); at++) {
                words.set(new NDIndex(first + at, at), 1);
                head.set(new NDIndex(first + successors.get(at), at), 10);
            }
            NDList weights = new NDList(named(words, "model.embed_tokens"), named(head, "lm_head"));
            for (String norm :
                    List.of(
                            "norm",
                            "layers.0.input_layernorm",
                            "layers.0.post_attention_layernorm")) {
                weights.add(named(manager.ones(new Shape(WIDTH)), "model." + norm));
            }
            for (String name :
                    "self_attn.q self_attn.k self_attn.v self_attn.o mlp.gate mlp.up mlp.down"
                            .split(" ")) {
                weights.add(
                        named(
                                manager.zeros(new Shape(WIDTH, WIDTH)),
                                "model.layers.0." + name + "_proj"));
            }
            weights.encode(out, NDList.Encoding.SAFETENSORS);
        }
    }

    private static NDArray named(NDArray weight, String name) {
        weight.setName(name + ".weight");
        return weight;
    }
}
