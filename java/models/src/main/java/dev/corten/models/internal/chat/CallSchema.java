package dev.corten.models.internal.chat;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;

import dev.corten.models.Tool;

import java.util.List;

/** The JSON schema of a bare call of any of some tools. */
public final class CallSchema {

    private CallSchema() {}

    public static String of(List<Tool> tools) {
        JsonObject definitions = new JsonObject();
        JsonArray calls = new JsonArray();
        for (Tool tool : tools) {
            String key = "tool" + calls.size();
            JsonObject parameters = Json.object(tool.parameters(), "parameters");
            parameters.remove("$schema");
            parameters.remove("$id");
            parameters.addProperty("type", "object");
            if (!parameters.has("additionalProperties")
                    && !parameters.has("$ref")
                    && !parameters.has("allOf")
                    && !parameters.has("anyOf")
                    && !parameters.has("oneOf")) {
                parameters.addProperty("additionalProperties", false);
            }
            moveReferences(parameters, "#/$defs/" + key);
            definitions.add(key, parameters);
            calls.add(
                    Json.object(
                            """
                            {"type": "object", "required": ["name", "arguments"], "additionalProperties": false,
                             "properties": {"name": {"const": %s}, "arguments": {"$ref": "#/$defs/%s"}}}
                            """
                                    .formatted(Json.STRICT.toJson(tool.name()), key),
                            "a call"));
        }
        JsonObject schema = new JsonObject();
        schema.add("anyOf", calls);
        schema.add("$defs", definitions);
        return Json.STRICT.toJson(schema);
    }

    private static void moveReferences(JsonElement schema, String root) {
        if (schema instanceof JsonArray list) {
            list.forEach(item -> moveReferences(item, root));
        } else if (schema instanceof JsonObject object) {
            JsonElement reference = object.get("$ref");
            if (reference != null
                    && reference.isJsonPrimitive()
                    && reference.getAsString().startsWith("#")) {
                object.addProperty("$ref", root + reference.getAsString().substring(1));
            }
            object.asMap().values().forEach(value -> moveReferences(value, root));
        }
    }
}
