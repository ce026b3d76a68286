package dev.corten.models.internal.chat;

import ai.djl.MalformedModelException;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;

import dev.corten.models.Message;
import dev.corten.models.Tool;
import dev.corten.models.ToolCall;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.TextTokenizer;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/**
 * A model's way to write a conversation as tokens.
 *
 * @param sources the templates by their names
 */
public record ChatTemplate(Map<String, String> sources, TextTokenizer tokenizer, int maxTokens) {

    private static final String KEY = "chat_template";
    private static final String DEFAULT = "default";

    /** Phi-4-mini takes them as a text of the system's message. */
    private static final Pattern TOOLS_OF_A_MESSAGE = Pattern.compile("\\+ *message\\['tools']");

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
        JsonObject variables = Json.STRICT.toJsonTree(more).getAsJsonObject();
        variables.addProperty("add_generation_prompt", true);
        if (!variables.has("documents")) {
            variables.add("documents", null);
        }
        JsonArray offered = list(tools.stream().map(ChatTemplate::describe).toList());
        variables.add("tools", tools.isEmpty() ? null : offered);
        String source =
                sources.getOrDefault(tools.isEmpty() ? DEFAULT : "tool_use", sources.get(DEFAULT));

        variables.add("messages", describe(messages, offered, source));
        long[] ids = tokenizer.encodeChat(source, Json.STRICT.toJson(variables), maxTokens);
        // A template may name tools, and still leave them out.
        if (ids != null && !tools.isEmpty() && !isPhi(source) && !sources.containsKey("tool_use")) {
            Tool first = tools.get(0);
            offered.set(
                    0,
                    describe(
                            new Tool(first.name() + '2', first.description(), first.parameters())));
            if (Arrays.equals(
                    ids, tokenizer.encodeChat(source, Json.STRICT.toJson(variables), maxTokens))) {
                throw new IllegalArgumentException(
                        "the model's chat template has no place for tools");
            }
        }
        return ids;
    }

    private static boolean isPhi(String source) {
        return TOOLS_OF_A_MESSAGE.matcher(source).find();
    }

    /** In the form that a template expects. */
    private static JsonArray describe(List<Message> messages, JsonArray tools, String source) {
        boolean isPhi = isPhi(source);
        boolean knowsCalls = source.contains("tool_calls");
        List<JsonObject> described = new ArrayList<>();
        messages.forEach(
                own -> described.add(describe(knowsCalls ? own : withCallsAsText(own, isPhi))));
        if (isPhi && !tools.isEmpty()) {
            if (!messages.get(0).role().equals("system")) {
                described.add(0, describe(Message.system("")));
            }
            List<JsonElement> functions =
                    tools.asList().stream()
                            .map(tool -> tool.getAsJsonObject().get("function"))
                            .toList();
            described.get(0).addProperty("tools", Json.STRICT.toJson(functions));
        }
        return list(described);
    }

    /** For a template that knows no calls, in the markup that such models write. */
    private static Message withCallsAsText(Message message, boolean isPhi) {
        List<String> calls =
                message.calls().stream()
                        .map(
                                call ->
                                        "{\"name\": "
                                                + Json.STRICT.toJson(call.name())
                                                + ", \"arguments\": "
                                                + call.arguments()
                                                + '}')
                        .toList();
        String markup =
                isPhi
                        ? "<|tool_call|>[" + String.join(", ", calls) + "]<|/tool_call|>"
                        : "<tool_call>\n"
                                + String.join("\n</tool_call>\n<tool_call>\n", calls)
                                + "\n</tool_call>";
        return calls.isEmpty()
                ? message
                : new Message(message.role(), message.content() + markup, List.of(), null);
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
