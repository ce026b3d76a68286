package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;

import dev.corten.internal.bridge.Native;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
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
        String pieces = String.join("\r\n", pieces(tokenizer));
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

    @Test
    void anAddedTokenCountsAsOneOfTheVocabulary(@TempDir Path folder) throws Exception {
        Path tokenizer = copy("reranker", folder).resolve("tokenizer.json");
        List<String> pieces = pieces(tokenizer);
        int last = pieces.size() - 1;
        Files.delete(tokenizer);
        Files.write(folder.resolve("vocab.txt"), pieces.subList(0, last));
        Files.writeString(folder.resolve("added_tokens.json"), "{\"corten\": " + last + "}");
        try (Reranker added = Reranker.load(folder)) {
            Files.delete(folder.resolve("added_tokens.json"));
            Files.writeString(folder.resolve("vocab.txt"), "corten", StandardOpenOption.APPEND);
            try (Reranker listed = Reranker.load(folder)) {
                assertArrayEquals(listed.score("Corten", texts()), added.score("Corten", texts()));
            }
        }
        Files.write(folder.resolve("vocab.txt"), List.of("é"), StandardCharsets.ISO_8859_1);
        assertRefused(
                MalformedModelException.class, () -> Reranker.load(folder), "vocab.txt", "UTF-8");
    }

    private static List<String> pieces(Path tokenizer) throws IOException {
        JsonObject description =
                JsonParser.parseString(Files.readString(tokenizer)).getAsJsonObject();
        return List.copyOf(description.getAsJsonObject("model").getAsJsonObject("vocab").keySet());
    }

    @Test
    void anEncoderInItsOwnFolderAndShortenedVectorsAreRead(@TempDir Path folder) throws Exception {
        Path encoder = Files.createDirectory(copy("embedder", folder).resolve("0_Transformer"));
        for (String file :
                List.of(
                        "config.json",
                        "model.safetensors",
                        "sentence_bert_config.json",
                        "tokenizer.json",
                        "tokenizer_config.json")) {
            Files.move(folder.resolve(file), encoder.resolve(file));
        }
        edit(folder.resolve("modules.json"), "\"\"", "\"0_Transformer\"");
        edit(folder.resolve("config_sentence_transformers.json"), "\\{", "{\"truncate_dim\": 3,");
        try (Embedder embedder = Embedder.load(folder)) {
            assertEquals(3, embedder.dimension());
            assertClose(
                    reference("sentences").get("embeddings").get(":, :3"),
                    manager.create(embedder.embed(texts())),
                    1e-5);
        }
    }

    @Test
    void aModelMayKeepTheEndOfLongText(@TempDir Path folder) throws Exception {
        edit(
                copy("embedder", folder).resolve("tokenizer_config.json"),
                "\\}\\s*$",
                ", \"truncation_side\": \"left\"}");
        try (Embedder embedder = Embedder.load(folder)) {
            String end = " rust".repeat(30);
            assertArrayEquals(embedder.embed("a" + end), embedder.embed("iron" + end));
            assertFalse(Arrays.equals(embedder.embed(end), embedder.embed(end + " a")));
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
        assertRefused(MalformedModelException.class, () -> Reranker.load(tiny("llama")), "llama");
        assertRefused(
                MalformedModelException.class, () -> Generator.load(tiny("embedder")), "encoder");
        Embedder embedder = Embedder.load(tiny("embedder"));
        assertRefused(
                FileNotFoundException.class,
                () -> Embedder.load(tiny("embedder/tokenizer.json")),
                "folder");
        assertRefused(
                NullPointerException.class,
                () -> embedder.embed(Arrays.asList("a", null)),
                "index 1");
        embedder.close();
        assertRefused(IllegalStateException.class, () -> embedder.embed("late"), "closed");
    }
}
