package dev.corten.models;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;

import dev.corten.testing.Checks;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** An edited folder with the reference's results, as tests/generate/text describes it. */
record Case(JsonObject values) {

    static Stream<Case> all(String name) throws IOException {
        return Files.readAllLines(Checks.reference("text/" + name + ".jsonl")).stream()
                .map(line -> new Case(JsonParser.parseString(line).getAsJsonObject()));
    }

    /** Lays folders of tests/reference over one another, and edits them. JSON may be lenient. */
    static Path folder(Path target, String edits, String... layers) throws IOException {
        for (String layer : layers) {
            Path source = Checks.reference(layer);
            try (Stream<Path> files = Files.walk(source)) {
                for (Path file : files.filter(Files::isRegularFile).toList()) {
                    Path copy = target.resolve(source.relativize(file).toString());
                    Files.createDirectories(copy.getParent());
                    Files.copy(file, copy, StandardCopyOption.REPLACE_EXISTING);
                }
            }
        }
        for (Map.Entry<String, JsonElement> entry :
                JsonParser.parseString(edits).getAsJsonObject().entrySet()) {
            edit(target.resolve(entry.getKey()), entry.getValue());
        }
        return target;
    }

    private static void edit(Path file, JsonElement edit) throws IOException {
        Files.createDirectories(file.getParent());
        if (edit.isJsonNull()) {
            Files.delete(file);
        } else if (edit.isJsonObject() && Files.exists(file)) {
            JsonObject all = JsonParser.parseString(Files.readString(file)).getAsJsonObject();
            all.asMap().putAll(edit.getAsJsonObject().asMap());
            Files.writeString(file, all.toString());
        } else {
            Files.writeString(file, edit.isJsonPrimitive() ? edit.getAsString() : edit.toString());
        }
    }

    Path writeTo(Path target) throws IOException {
        return folder(target, values.get("edits").toString(), get("layers", String[].class));
    }

    <T> T get(String key, Class<T> type) {
        return new Gson().fromJson(values.get(key), type);
    }

    List<String> texts() {
        return List.of(get("texts", String[].class));
    }

    @Override
    public String toString() {
        String text = "" + values.get("layers") + values.get("arguments") + values.get("edits");
        return text.substring(0, Math.min(text.length(), 200));
    }
}
