package dev.corten.models.internal.chat;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;

import dev.corten.models.ToolCall;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The calls at the start of a text, in the markup of Qwen and SmolLM3, Mistral, Llama or Phi.
 *
 * @param rest what follows them, from the first thing on that is no whole call of a known tool
 */
record ToolCalls(List<ToolCall> calls, String rest) {

    static final List<String> MARKS =
            List.of("<tool_call>", "[TOOL_CALLS]", "<|python_tag|>", "<|tool_call|>");

    private static final Pattern CLOSING =
            Pattern.compile("\\s*+(?:</tool_call>|<\\|/tool_call\\|>|;)?\\s*+");

    /** Newer Mistrals write the name before the arguments. */
    private static final Pattern OPENING =
            Pattern.compile(
                    "\\s*+(?:"
                            + String.join("|", MARKS.stream().map(Pattern::quote).toList())
                            + ")?\\s*+(?:([\\w.-]++)(?:\\[CALL_ID]\\w++)?\\[ARGS]\\s*+)?");

    static ToolCalls read(String text, Set<String> tools) {
        List<ToolCall> calls = new ArrayList<>();
        int done = 0;
        while (true) {
            Matcher opening = OPENING.matcher(text).region(done, text.length());
            opening.lookingAt();
            int end = endOfValue(text, opening.end());
            List<ToolCall> own = callsIn(text.substring(opening.end(), end), opening.group(1));
            if (own.isEmpty() || !own.stream().map(ToolCall::name).allMatch(tools::contains)) {
                return new ToolCalls(List.copyOf(calls), text.substring(done));
            }
            calls.addAll(own);
            Matcher closing = CLOSING.matcher(text).region(end, text.length());
            closing.lookingAt();
            done = closing.end();
        }
    }

    /** Of the object or list that starts there, or the start if none does. */
    private static int endOfValue(String text, int start) {
        int depth = 0;
        boolean isInString = false;
        for (int at = start; at < text.length(); at++) {
            char own = text.charAt(at);
            at += isInString && own == '\\' ? 1 : 0;
            isInString ^= own == '"';
            depth +=
                    isInString
                            ? 0
                            : own == '{' || own == '[' ? 1 : own == '}' || own == ']' ? -1 : 0;
            if (depth <= 0) {
                return at == start ? start : at + 1;
            }
        }
        return start;
    }

    /** Returns none if the JSON is anything else. With a name, it is that tool's arguments. */
    private static List<ToolCall> callsIn(String json, String name) {
        try {
            if (name != null) {
                return List.of(call(name, json));
            }
            JsonObject[] all =
                    Json.STRICT.fromJson(
                            json.startsWith("[") ? json : '[' + json + ']', JsonObject[].class);
            List<ToolCall> calls = new ArrayList<>();
            for (JsonObject own : all) {
                if (own == null || !own.has("name")) {
                    return List.of();
                }
                JsonElement arguments =
                        own.asMap()
                                .getOrDefault(
                                        "arguments",
                                        own.asMap().getOrDefault("parameters", new JsonObject()));
                calls.add(
                        call(
                                own.get("name").getAsString(),
                                arguments.isJsonPrimitive()
                                        ? arguments.getAsString()
                                        : Json.STRICT.toJson(arguments)));
            }
            return calls;
        } catch (JsonParseException
                | IllegalArgumentException
                | IllegalStateException
                | UnsupportedOperationException e) {
            return List.of();
        }
    }

    /** Mistral's templates insist on nine letters or digits. */
    private static ToolCall call(String name, String arguments) {
        return new ToolCall(
                UUID.randomUUID().toString().replace("-", "").substring(0, 9), name, arguments);
    }
}
