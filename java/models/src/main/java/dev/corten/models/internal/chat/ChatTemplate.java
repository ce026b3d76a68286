package dev.corten.models.internal.chat;

import ai.djl.MalformedModelException;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;

import dev.corten.models.Message;
import dev.corten.models.Tool;
import dev.corten.models.ToolCall;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.TextTokenizer;

import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * A model's way to write a conversation as tokens.
 *
 * @param sources the templates by their names
 */
public record ChatTemplate(Map<String, String> sources, TextTokenizer tokenizer, int maxTokens) {

    private static final String KEY = "chat_template";
    private static final String DEFAULT = "default";

    /** A model may have none. */
    public static ChatTemplate read(ModelFolder folder, TextTokenizer tokenizer, int maxTokens)
            throws MalformedModelException {
        Map<String, String> sources = new HashMap<>();
        ModelConfig settings = folder.encoderSettings(ModelFolder.TOKENIZER_SETTINGS);
        byte[] file = folder.encoderFile(ModelFolder.CHAT_TEMPLATE);
        if (file != null) {
            sources.put(DEFAULT, new String(file, StandardCharsets.UTF_8));
        } else if (settings.isList(KEY)) {
            for (ModelConfig named : settings.sections(KEY)) {
                sources.put(named.text("name", DEFAULT), named.text("template", ""));
            }
        } else if (settings.has(KEY)) {
            sources.put(DEFAULT, settings.text(KEY, ""));
        }
        return new ChatTemplate(sources, tokenizer, maxTokens);
    }

    public boolean exists() {
        return sources.containsKey(DEFAULT);
    }

    /**
     * Returns the tokens up to where a reply begins, or null if they are far more than the context
     * holds.
     */
    public long[] encode(List<Message> messages, List<Tool> tools, Map<String, Object> more) {
        String source =
                sources.getOrDefault(tools.isEmpty() ? DEFAULT : "tool_use", sources.get(DEFAULT));
        JsonObject variables = Json.STRICT.toJsonTree(more).getAsJsonObject();
        variables.add("messages", list(messages.stream().map(ChatTemplate::describe).toList()));
        variables.addProperty("add_generation_prompt", true);
        if (!variables.has("documents")) {
            variables.add("documents", null);
        }
        JsonArray offered = list(tools.stream().map(ChatTemplate::describe).toList());
        variables.add("tools", tools.isEmpty() ? null : offered);
        long[] ids = tokenizer.encodeChat(source, Json.STRICT.toJson(variables), maxTokens);
        if (!tools.isEmpty() && !source.matches("(?s).*\\btools\\b.*")) {
            throw new IllegalArgumentException("the model's chat template has no place for tools");
        }
        return ids;
    }

    private static JsonArray list(List<JsonObject> items) {
        JsonArray array = new JsonArray();
        items.forEach(array::add);
        return array;
    }

    private static JsonObject describe(Message message) {
        JsonObject own = new JsonObject();
        own.addProperty("role", message.role());
        own.addProperty("content", message.content());
        if (!message.calls().isEmpty()) {
            own.add(
                    "tool_calls",
                    list(message.calls().stream().map(ChatTemplate::describe).toList()));
        }
        if (message.answers() != null) {
            own.addProperty("name", message.answers().name());
            own.addProperty("tool_call_id", message.answers().id());
        }
        return own;
    }

    private static JsonObject describe(ToolCall call) {
        JsonObject function = new JsonObject();
        function.addProperty("name", call.name());
        function.add("arguments", Json.object(call.arguments(), "arguments"));
        JsonObject own = wrapped(function);
        own.addProperty("id", call.id());
        return own;
    }

    private static JsonObject describe(Tool tool) {
        JsonObject function = new JsonObject();
        function.addProperty("name", tool.name());
        function.addProperty("description", tool.description());
        function.add("parameters", Json.object(tool.parameters(), "parameters"));
        return wrapped(function);
    }

    private static JsonObject wrapped(JsonObject function) {
        JsonObject own = new JsonObject();
        own.addProperty("type", "function");
        own.add("function", function);
        return own;
    }
}
