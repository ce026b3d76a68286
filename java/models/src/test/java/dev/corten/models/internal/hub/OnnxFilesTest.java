package dev.corten.models.internal.hub;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import ai.djl.MalformedModelException;

import dev.corten.models.Generator;
import dev.corten.models.Hub;
import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

class OnnxFilesTest extends WithHub {

    private Map<String, byte[]> offerGraph() throws IOException {
        Map<String, byte[]> graph =
                Map.of(
                        "onnx/model.onnx",
                                Files.readAllBytes(Checks.reference("onnx/external.onnx")),
                        "onnx/external.data",
                                Files.readAllBytes(Checks.reference("onnx/external.data")));
        files.putAll(graph);
        return graph;
    }

    @Test
    void aFileComesWithItsDataAndLeavesTheModelsFolderAlone() throws IOException {
        Map<String, byte[]> graph = offerGraph();
        Path file = Hub.fetchFile(NAME, "onnx/model.onnx", null);
        assertHolds(graph, file.getParent().getParent());
        hub.recover();
        assertEquals(file, Hub.fetchFile(NAME + '@' + LocalHub.FIRST, "onnx/model.onnx"));
        assertEquals(List.of(), hub.requests);
        assertFalse(Files.exists(fetch(NAME + '@' + LocalHub.FIRST).resolve("onnx")));
    }

    @Test
    void anUnknownArchitectureBringsItsGraphButNotToGenerate() throws IOException {
        offerGraph();
        files.compute("config.json", (name, json) -> bytes("{\"model_type\": \"novel\"}"));
        assertRefused(MalformedModelException.class, () -> Generator.load(NAME), "novel");
        assertFalse(hub.requests.stream().anyMatch(request -> request.file().startsWith("onnx")));
        Path folder = fetch(NAME);
        files.remove(WEIGHTS);
        assertHolds(files, folder);
    }

    @Test
    void whatIsMissingOrOutsideIsNamed() throws IOException {
        assertRefused(
                FileNotFoundException.class, () -> Hub.fetchFile(NAME, "a b#.onnx"), "a b#.onnx");
        files.put("a.onnx", Files.readAllBytes(Checks.reference("onnx/bad/parent.onnx")));
        assertRefused(IOException.class, () -> Hub.fetchFile(NAME, "a.onnx", null), "outside");
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "/a", "../a", "a/../b", "a\\b", "C:a", "a//b"})
    void aPlaceOutsideIsRefused(String file) {
        assertRefused(IllegalArgumentException.class, () -> Hub.fetchFile(NAME, file), "place");
    }
}
