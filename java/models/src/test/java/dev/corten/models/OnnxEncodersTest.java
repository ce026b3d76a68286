package dev.corten.models;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.MalformedModelException;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;

/** An export gives what Corten's own encoder gives with the same weights. */
class OnnxEncodersTest extends WithModel {

    @TempDir Path folder;

    private void exported(String name, String graph, boolean isUnknown) throws IOException {
        copy(name, folder);
        Files.copy(
                Checks.reference("onnx/plain/" + graph + ".onnx"),
                Files.createDirectory(folder.resolve("onnx")).resolve("model.onnx"));
        if (isUnknown) {
            edit(
                    folder.resolve("config.json"),
                    "\"model_type\": \"[\\w-]+\"",
                    "\"model_type\": \"novel\"");
        } else {
            Files.delete(folder.resolve("model.safetensors"));
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void anEmbedderFallsBack(boolean isUnknown) throws Exception {
        exported("embedder", "embedder", isUnknown);
        List<String> texts = textsAndALongOne();
        try (Embedder own = Embedder.load(tiny("embedder"));
                Embedder export = Embedder.load(folder)) {
            assertEquals(own.dimension(), export.dimension());
            float[][] expected = own.embed(texts);
            float[][] actual = export.embed(texts);
            for (int at = 0; at < expected.length; at++) {
                assertArrayEquals(expected[at], actual[at], 1e-5f);
            }
        }
        assertRefused(MalformedModelException.class, () -> Reranker.load(folder), "cross-encoder");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aRerankerFallsBack(boolean isUnknown) throws Exception {
        exported("reranker", "reranker", isUnknown);
        try (Reranker own = Reranker.load(tiny("reranker"));
                Reranker export = Reranker.load(folder)) {
            assertArrayEquals(
                    own.score("Why rust?", texts()), export.score("Why rust?", texts()), 1e-4f);
        }
        assertRefused(MalformedModelException.class, () -> Embedder.load(folder), "cannot embed");
    }

    @Test
    void aGraphWithOneScaleForABatchSharesNone() throws Exception {
        exported("embedder", "quantizing", true);
        List<String> texts =
                IntStream.range(0, 600)
                        .mapToObj(at -> String.valueOf((char) ('a' + at % 26)))
                        .toList();
        ExecutorService threads = Executors.newFixedThreadPool(16);
        try (Embedder export = Embedder.load(folder)) {
            List<Future<float[]>> together =
                    texts.stream().map(text -> threads.submit(() -> export.embed(text))).toList();
            for (int at = 0; at < texts.size(); at++) {
                assertArrayEquals(export.embed(texts.get(at)), together.get(at).get());
            }
        } finally {
            threads.shutdown();
        }
    }

    @Test
    void anotherKindOfGraphIsRefused() throws Exception {
        exported("embedder", "sum", true);
        assertRefused(MalformedModelException.class, () -> Embedder.load(folder), "takes [a, b]");
    }
}
