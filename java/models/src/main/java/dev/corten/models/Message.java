package dev.corten.models;

import java.util.List;
import java.util.Objects;

/**
 * One turn of a {@link Conversation}.
 *
 * @param role "system", "user", "assistant", "tool", or any other that the model's template knows
 * @param calls the tools that an assistant calls
 * @param answers the call whose result a tool's message holds, or null
 */
public record Message(String role, String content, List<ToolCall> calls, ToolCall answers) {

    /** Checks that nothing but {@code answers} is null. */
    public Message {
        Objects.requireNonNull(role, "role");
        Objects.requireNonNull(content, "content");
        calls = List.copyOf(calls);
    }

    public static Message system(String content) {
        return new Message("system", content, List.of(), null);
    }

    public static Message user(String content) {
        return new Message("user", content, List.of(), null);
    }

    public static Message assistant(String content) {
        return new Message("assistant", content, List.of(), null);
    }

    /** Gives the model what a tool returned. */
    public static Message result(ToolCall call, String content) {
        return new Message("tool", content, List.of(), Objects.requireNonNull(call, "call"));
    }
}
