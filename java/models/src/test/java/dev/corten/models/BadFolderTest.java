package dev.corten.models;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.MalformedModelException;
import ai.djl.Model;

import dev.corten.internal.bridge.Native;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Stream;

/** Each test damages a copy of a good model. A refusal names its cause and keeps no array. */
class BadFolderTest {

    @TempDir Path folder;

    private void copy(String model) throws IOException {
        try (Stream<Path> files = Files.list(Checks.reference("bert/" + model))) {
            for (Path file : files.toList()) {
                Files.copy(file, folder.resolve(file.getFileName()));
            }
        }
    }

    private void edit(String file, String from, String to) throws IOException {
        Files.writeString(
                folder.resolve(file), Files.readString(folder.resolve(file)).replace(from, to));
    }

    private void assertLoadFails(Class<? extends Exception> type, String... phrases) {
        try (Model model = Model.newInstance("damaged")) {
            long before = Native.liveArrays();
            assertRefused(type, () -> model.load(folder), phrases);
            assertEquals(before, Native.liveArrays());
        }
    }

    @Test
    void missingFiles() throws IOException {
        copy("plain");
        Files.move(folder.resolve("model.safetensors"), folder.resolve("pytorch_model.bin"));
        assertLoadFails(FileNotFoundException.class, "no model.safetensors", "pickle");
        Files.delete(folder.resolve("config.json"));
        assertLoadFails(FileNotFoundException.class, "config.json is missing");
        folder = folder.resolve("nowhere");
        assertLoadFails(FileNotFoundException.class, "nowhere does not exist");
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 7, 100, 20_000})
    void truncatedWeights(int length) throws IOException {
        copy("plain");
        Path weights = folder.resolve("model.safetensors");
        Files.write(weights, Arrays.copyOf(Files.readAllBytes(weights), length));
        assertLoadFails(
                MalformedModelException.class, "model.safetensors", "truncated", length + " bytes");
    }

    @Test
    void aGitLfsPointerInPlaceOfWeights() throws IOException {
        copy("plain");
        Files.writeString(
                folder.resolve("model.safetensors"),
                "version https://git-lfs.github.com/spec/v1\n");
        assertLoadFails(MalformedModelException.class, "git lfs pull");
    }

    @Test
    void missingAndEscapingShards() throws IOException {
        copy("sharded");
        edit("model.safetensors.index.json", "model-00002", "lost-00002");
        assertLoadFails(FileNotFoundException.class, "lost-00002", "missing");
        edit("model.safetensors.index.json", "lost-00002", "../model-00002");
        assertLoadFails(
                MalformedModelException.class,
                "../model-00002",
                "not the name of a file in this folder");
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            quoteCharacter = '`',
            textBlock =
                    """
                    "bert"                   | "mamba"                  | architecture 'mamba' is unknown
                    "gelu"                   | "zigzag"                 | hidden_act 'zigzag'
                    "hidden_size": 24        | "hidden_size": 30        | has shape (50, 24), but config.json implies (50, 30)
                    "hidden_size": 24        | "hidden_size": 25        | does not divide among 3 heads
                    "hidden_size": 24        | "hidden_size": "wide"    | hidden_size must be a whole number
                    "num_hidden_layers": 2   | "num_hidden_layers": 3   | no weight named encoder.layer.2.
                    "num_hidden_layers": 2   | "num_hidden_layers": 5000 | past the limit of 4096
                    "hidden_size": 24        | "hidden_size": 99999999  | past the limit of 16777216
                    "num_attention_heads": 3 | "num_attention_heads": 0 | must be positive
                    }                        | ]                        | not a JSON object
                    """)
    void badSettings(String from, String to, String phrase) throws IOException {
        copy("plain");
        edit("config.json", from, to);
        assertLoadFails(MalformedModelException.class, phrase);
    }

    @Test
    void settingsSavedOnWindowsLoad() throws Exception {
        copy("plain");
        edit("config.json", "\n", "\r\n");
        Files.writeString(
                folder.resolve("config.json"),
                '\uFEFF' + Files.readString(folder.resolve("config.json")));
        try (Model model = Model.newInstance("windows")) {
            model.load(folder);
            assertEquals(2, model.getBlock().getChildren().size());
        }
    }

    @Test
    void settingsHaveASizeLimit() throws IOException {
        Files.write(folder.resolve("config.json"), new byte[(64 << 20) + 1]);
        assertLoadFails(MalformedModelException.class, "config.json", "past the limit");
    }
}
