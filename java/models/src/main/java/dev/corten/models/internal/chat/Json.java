package dev.corten.models.internal.chat;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.Strictness;

/** JSON as the standard has it, without Gson's leniency. */
public final class Json {

    static final Gson STRICT =
            new GsonBuilder()
                    .setStrictness(Strictness.STRICT)
                    .serializeNulls()
                    .disableHtmlEscaping()
                    .create();

    private Json() {}

    /** {@code role} says in an error what the text is. */
    public static JsonObject object(String text, String role) {
        try {
            JsonObject object = STRICT.fromJson(text, JsonObject.class);
            if (object == null) {
                throw new JsonParseException("there is no text");
            }
            return object;
        } catch (JsonParseException e) {
            throw new IllegalArgumentException(
                    role + " must be a JSON object: " + e.getMessage(), e);
        }
    }
}
