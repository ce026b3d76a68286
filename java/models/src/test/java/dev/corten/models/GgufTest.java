package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;

import com.google.gson.Gson;

import dev.corten.internal.bridge.Native;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;

/** Files that llama.cpp's converter and quantizer wrote. */
class GgufTest extends WithModel {

    private static final Path CODED = tiny("gguf/coded.gguf");

    private record Results(Map<String, long[]> tokens, String prose, double perplexity) {

        static Results read() throws IOException {
            return new Gson().fromJson(Files.readString(tiny("gguf/coded.json")), Results.class);
        }
    }

    @ParameterizedTest
    @ValueSource(
            strings = {"llama3", "qwen2", "qwen3", "mistral", "gemma3_text", "phi3", "smollm3"})
    void aConvertedModelMatchesTransformers(String name) throws Exception {
        model.load(tiny("gguf/" + name + ".gguf"));
        assertMatches(reference(name), 1e-4);
    }

    @Test
    void aBfloat16FileIsTheModelAtThatPrecision() throws Exception {
        model.load(tiny("qwen3"), null, Map.of("precision", "bfloat16"));
        NDArray expected = forward(reference("qwen3")).head();
        model.load(tiny("gguf/qwen3-bf16.gguf"));
        assertClose(expected, forward(reference("qwen3")).head(), 1e-5);
    }

    @Test
    void eachTypeHasItsValuesAndAboutItsSize(@TempDir Path folder) throws Exception {
        model.load(CODED);
        assertTrue(bytes() < 1.1 * Files.size(CODED), bytes() + " bytes");
        HuggingFace.export(model, folder);
        NDList weights = manager.load(folder.resolve("model.safetensors"));
        Map<String, String> names =
                Map.of(
                        "token_embd",
                        "embed_tokens",
                        "output",
                        "lm_head",
                        "attn_q",
                        "q_proj",
                        "attn_k",
                        "k_proj",
                        "attn_v",
                        "v_proj",
                        "attn_output",
                        "o_proj",
                        "ffn_gate",
                        "gate_proj",
                        "ffn_up",
                        "up_proj",
                        "ffn_down",
                        "down_proj");
        NDList sums = reference("gguf/coded");
        assertEquals(names.size(), sums.size());
        for (NDArray sum : sums) {
            String name = names.get(sum.getName().replace("blk.0.", ""));
            NDArray matrix =
                    weights.stream()
                            .filter(own -> own.getName().contains(name))
                            .findAny()
                            .orElseThrow();
            NDArray expected =
                    name.matches("[qk]_proj")
                            ? sum.reshape(-1, 16, 2).swapAxes(1, 2).flatten()
                            : sum;
            NDArray wave = manager.arange(0, matrix.size(1), 1, DataType.FLOAT64).cos();
            assertClose(
                    expected,
                    matrix.toType(DataType.FLOAT64, false).mul(wave).sum(new int[] {1}),
                    1e-5);
        }
    }

    @Test
    void tokensAndPerplexityAreThoseOfLlamaCpp() throws Exception {
        Results expected = Results.read();
        long[] ids;
        try (Tokenizer tokenizer = Tokenizer.load(CODED)) {
            expected.tokens.forEach(
                    (text, own) -> assertArrayEquals(own, tokenizer.encode(text), text));
            ids = Arrays.copyOf(tokenizer.encode(expected.prose), 128);
        }
        model.load(CODED);
        NDArray inputs = manager.create(ids);
        inputs.setName("input_ids");
        // It scores the second half of a window.
        NDArray chances = forward(new NDList(inputs)).head().get("64:127").logSoftmax(-1);
        float loss = -chances.gather(inputs.get("65:").expandDims(1), 1).mean().getFloat();
        assertEquals(expected.perplexity, Math.exp(loss), 0.01 * expected.perplexity);
    }

    @Test
    void theFileBringsItsTemplate() throws Exception {
        long[] words = Results.read().tokens.get("a\n\tb 😀");
        try (Generator generator = Generator.load(CODED);
                Conversation chat = generator.chat()) {
            assertEquals(
                    5, chat.send("a\n\tb 😀", Sampling.GREEDY.withMaxTokens(5)).tokens().size());
            assertArrayEquals(words, Arrays.copyOf(chat.promptTokens(), words.length));
            assertEquals(2, chat.promptTokens()[words.length]);
        }
    }

    @Test
    void anEmbedderBringsItsPoolingAndNeedsNoSuffix(@TempDir Path folder) throws Exception {
        Path file = Files.copy(tiny("gguf/embedder.gguf"), folder.resolve("sha256-abc"));
        try (Embedder embedder = Embedder.load(file)) {
            assertClose(
                    reference("qwen3-embedder").get("documents"),
                    manager.create(embedder.embed(texts())),
                    1e-4);
        }
    }

    @Test
    void aFolderStandsForItsOnlyFile(@TempDir Path folder) throws Exception {
        Files.copy(CODED, folder.resolve("a.gguf"));
        Sampling how = Sampling.GREEDY.withMaxTokens(3);
        try (Generator ofFile = Generator.load(CODED);
                Generator ofFolder = Generator.load(folder)) {
            assertEquals(
                    ofFile.generate("Iron", how).tokens(), ofFolder.generate("Iron", how).tokens());
        }
        Files.copy(CODED, folder.resolve("b.gguf"));
        assertRefused(IOException.class, () -> Generator.load(folder), "[a.gguf, b.gguf]");
    }

    @Test
    void anUnknownTypeOrArchitectureIsRefusedByName(@TempDir Path folder) throws Exception {
        byte[] whole = Files.readAllBytes(CODED);
        String text = new String(whole, StandardCharsets.ISO_8859_1);
        Path file = folder.resolve("model.gguf");
        String name = "blk.0.ffn_up.weight";
        byte[] changed = whole.clone();
        // After the name come the rank and two sizes.
        changed[text.indexOf(name) + name.length() + 20] = 20;
        Files.write(file, changed);
        assertRefused(MalformedModelException.class, () -> Generator.load(file), "IQ4_NL", name);
        Files.writeString(file, text.replaceFirst("llama", "mamba"), StandardCharsets.ISO_8859_1);
        assertRefused(
                MalformedModelException.class, () -> Generator.load(file), "'mamba'", "qwen3");
    }

    @Test
    void aDamagedFileIsRefusedOrWorksAndLeaksNothing(@TempDir Path folder) throws Exception {
        byte[] whole = Files.readAllBytes(CODED);
        int header = new String(whole, StandardCharsets.ISO_8859_1).lastIndexOf(".weight") + 40;
        Path file = folder.resolve("model.gguf");
        long before = Native.liveArrays();
        for (int length : new int[] {0, 3, 23, 500, header, whole.length - 40}) {
            Files.write(file, Arrays.copyOf(whole, length));
            assertRefused(MalformedModelException.class, () -> Generator.load(file), "model.gguf");
        }
        Random random = new Random(5);
        int refused = 0;
        for (int round = 0; round < 300; round++) {
            byte[] changed = whole.clone();
            // The settings come first, and the list of weights last.
            int place = random.nextInt(800);
            changed[round % 2 == 0 ? place : header - place] = (byte) random.nextInt();
            Files.write(file, changed);
            try (Generator generator = Generator.load(file)) {
                generator.generate("Iron", Sampling.GREEDY.withMaxTokens(2));
            } catch (MalformedModelException e) {
                refused++;
            }
        }
        assertTrue(refused > 100, refused + " were refused");
        assertEquals(before, Native.liveArrays());
    }
}
