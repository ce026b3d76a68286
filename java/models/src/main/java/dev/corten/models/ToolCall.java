package dev.corten.models;

import dev.corten.models.internal.chat.Json;

import java.util.Objects;

/**
 * A model's request to have a {@link Tool} called.
 *
 * @param id tells the calls of a conversation apart
 * @param arguments a JSON object, which the model may have written against the tool's schema
 */
public record ToolCall(String id, String name, String arguments) {

    /** Checks that the arguments are a JSON object. */
    public ToolCall {
        Objects.requireNonNull(id, "id");
        Objects.requireNonNull(name, "name");
        Json.object(arguments, "the arguments of the call of " + name);
    }
}
