package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;

import com.google.gson.JsonParser;

import dev.corten.internal.Native;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import java.io.FileNotFoundException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;

/** Compares with sentence-transformers. */
class SentenceModelsTest extends WithModel {

    private static final String MINILM = "sentence-transformers/all-MiniLM-L6-v2";

    @Test
    void embedsAnyNumberOfTextsInTheirOrder() throws Exception {
        List<String> texts = texts();
        int[] picks = new Random(1).ints(5000, 0, texts.size()).toArray();
        NDArray expected = reference("sentences").get("embeddings");
        long before = Native.liveArrays();
        float[][] embeddings;
        try (Embedder embedder = Embedder.load(tiny("embedder"))) {
            assertEquals(List.of(5, 16), List.of(embedder.dimension(), embedder.maxTokens()));
            embeddings = embedder.embed(Arrays.stream(picks).mapToObj(texts::get).toList());
            assertArrayEquals(embeddings[7], embedder.embed(texts.get(picks[7])), 1e-6f);
            assertEquals(0, embedder.embed(List.of()).length);
        }
        assertEquals(before, Native.liveArrays());
        assertClose(expected.get(manager.create(picks)), manager.create(embeddings), 1e-5);
    }

    @ParameterizedTest
    @CsvSource({
        "FLOAT32, 0.999999",
        "FLOAT16, 0.9999",
        "BFLOAT16, 0.999",
        "Q8, 0.999",
        "INT8, 0.99",
        "Q4, 0.9"
    })
    void miniLmKeepsItsOwnLengthAndStaysSimilar(Precision precision, double least)
            throws Exception {
        try (Embedder embedder = Embedder.load(MINILM, precision)) {
            assertEquals(256, embedder.maxTokens());
            NDArray expected = reference("checkpoints/sentences").get("all-MiniLM-L6-v2");
            NDArray cosines =
                    manager.create(embedder.embed(textsAndALongOne()))
                            .mul(expected)
                            .sum(new int[] {1});
            assertTrue(cosines.min().getFloat() >= least, cosines.toString());
        }
    }

    @Test
    void ranksWithTokenTypes() throws Exception {
        NDArray expected = reference("sentences").get("scores");
        try (Reranker reranker = Reranker.load(tiny("reranker"))) {
            assertClose(expected, manager.create(reranker.score("rust", texts())), 1e-5);
            int best = (int) expected.argMax().getLong();
            Reranker.Match first = reranker.rank("rust", texts()).get(0);
            assertEquals(List.of(best, texts().get(best)), List.of(first.index(), first.passage()));
        }
    }

    @Test
    void aVocabularyServesAsTheTokenizer(@TempDir Path folder) throws Exception {
        Path tokenizer = copy("reranker", folder).resolve("tokenizer.json");
        String pieces =
                String.join(
                        "\r\n",
                        JsonParser.parseString(Files.readString(tokenizer))
                                .getAsJsonObject()
                                .getAsJsonObject("model")
                                .getAsJsonObject("vocab")
                                .keySet());
        Files.delete(tokenizer);
        assertRefused(FileNotFoundException.class, () -> Reranker.load(folder), "tokenizer.json");
        Files.writeString(folder.resolve("vocab.txt"), pieces);
        try (Reranker reranker = Reranker.load(folder)) {
            assertClose(
                    reference("sentences").get("scores"),
                    manager.create(reranker.score("rust", texts())),
                    1e-5);
        }
    }

    @ParameterizedTest
    @CsvSource({
        "modules.json, '\\.Normalize', .LSTM, 'LSTM'",
        "modules.json, 1_Pooling, ../1_Pooling, not the name of a folder",
        "1_Pooling/config.json, lasttoken, median, 'median'",
        "2_Dense/config.json, Tanh, Mish, Mish",
        "tokenizer.json, BertNormalizer, \", not a tokenizer"
    })
    void badSettingsAreRefusedAndLeakNothing(
            String file, String from, String to, String phrase, @TempDir Path folder)
            throws Exception {
        edit(copy("embedder", folder).resolve(file), from, to);
        long before = Native.liveArrays();
        assertRefused(MalformedModelException.class, () -> Embedder.load(folder), phrase);
        assertEquals(before, Native.liveArrays());
    }

    @Test
    void theWrongKindOfModelAndAClosedOneAreRefused() throws Exception {
        assertRefused(
                MalformedModelException.class,
                () -> Reranker.load(tiny("embedder")),
                "not a cross-encoder");
        assertRefused(MalformedModelException.class, () -> Embedder.load(tiny("llama")), "llama");
        assertRefused(
                MalformedModelException.class, () -> Generator.load(tiny("embedder")), "encoder");
        Embedder embedder = Embedder.load(tiny("embedder"));
        embedder.close();
        assertRefused(IllegalStateException.class, () -> embedder.embed("late"), "closed");
    }
}
