package dev.corten.models;

import dev.corten.models.internal.chat.Json;

import java.util.Objects;

/**
 * A function that a model may ask to have called.
 *
 * @param parameters the JSON schema of the object that holds its arguments
 */
public record Tool(String name, String description, String parameters) {

    /** Checks that the parameters are a JSON object. */
    public Tool {
        Objects.requireNonNull(name, "name");
        Objects.requireNonNull(description, "description");
        Json.object(parameters, "the parameters of the tool " + name);
    }
}
