package dev.corten.models;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;

import dev.corten.internal.bridge.Native;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

class GeneratorTest extends WithModel {

    private static final String PROMPT = "Rust é";
    private static final Sampling GREEDY = Sampling.GREEDY.withMaxTokens(64);

    private List<Long> expected(String name) {
        return Arrays.stream(reference("llama").get(name).toLongArray()).boxed().toList();
    }

    @Test
    void greedyTextMatchesTransformersAndIsStreamed() throws Exception {
        try (Generator generator = Generator.load(tiny("llama"))) {
            List<String> pieces = new ArrayList<>();
            Generator.Result result = generator.generate(PROMPT, GREEDY, pieces::add);
            assertEquals(expected("greedy"), result.tokens());
            assertEquals(Files.readString(tiny("llama.txt")), result.text());
            assertEquals(result.text(), String.join("", pieces));
            assertFalse(result.isFinished());
            assertEquals(
                    expected("greedy_after_long"),
                    generator.generate("abcde".repeat(106), GREEDY).tokens());
        }
    }

    @Test
    void aCharacterOfSeveralTokensComesWhole() {
        List<String> pieces = new ArrayList<>();
        TextStream stream = new TextStream(new long[] {'a'}, GeneratorTest::asUtf8, pieces::add);
        for (byte each : "é😀b".getBytes(StandardCharsets.UTF_8)) {
            stream.add(each);
        }
        assertEquals("é😀b", stream.finish());
        assertEquals(List.of("é", "😀", "b"), pieces);
    }

    @Test
    void theContextStartsAtAWholeCharacter() {
        byte[] prompt = "ab😀\n".getBytes(StandardCharsets.UTF_8);
        // As the byte-fallback decoder does.
        Function<long[], String> allOrNothing =
                tokens ->
                        asUtf8(tokens).contains("\uFFFD")
                                ? "\uFFFD".repeat(tokens.length)
                                : asUtf8(tokens);
        TextStream stream =
                new TextStream(
                        IntStream.range(0, prompt.length).mapToLong(at -> prompt[at]).toArray(),
                        allOrNothing,
                        piece -> {});
        for (byte each : "錆a".getBytes(StandardCharsets.UTF_8)) {
            stream.add(each);
        }
        assertEquals("錆a", stream.finish());
    }

    @Test
    void halfAnEmojiLeavesTheWholeOnesAlone() throws Exception {
        try (Generator generator = Generator.load(tiny("llama"))) {
            Sampling few = GREEDY.withMaxTokens(8);
            assertEquals(
                    generator.generate("\uFFFD😀", few).tokens(),
                    generator.generate("\uD83D😀", few).tokens());
        }
    }

    private static String asUtf8(long[] tokens) {
        byte[] bytes = new byte[tokens.length];
        for (int at = 0; at < bytes.length; at++) {
            bytes[at] = (byte) tokens[at];
        }
        return new String(bytes, StandardCharsets.UTF_8);
    }

    @Test
    void stopsAtTheEndTokenTheContextOrAnException(@TempDir Path folder) throws Exception {
        List<Long> greedy = expected("greedy");
        long before = Native.liveArrays();
        try (Generator generator = Generator.load(tiny("llama"))) {
            assertEquals(3, generator.generate("a".repeat(598), GREEDY).tokens().size());
            assertEquals("", generator.generate(PROMPT, GREEDY.withMaxTokens(0)).text());
            assertRefused(
                    IllegalArgumentException.class,
                    () -> generator.generate("a".repeat(601), GREEDY),
                    "601",
                    "600");
            assertRefused(
                    IllegalArgumentException.class,
                    () -> generator.generate("", GREEDY),
                    "0 tokens");
            long loaded = Native.liveArrays();
            assertRefused(
                    CancellationException.class,
                    () ->
                            generator.generate(
                                    PROMPT,
                                    GREEDY,
                                    piece -> {
                                        throw new CancellationException("enough");
                                    }),
                    "enough");
            assertEquals(loaded, Native.liveArrays());
        }
        assertEquals(before, Native.liveArrays());
        Files.writeString(
                copy("llama", folder).resolve("generation_config.json"),
                "{\"eos_token_id\": [999, " + greedy.get(9) + "]}");
        try (Generator generator = Generator.load(folder)) {
            Generator.Result result = generator.generate(PROMPT, GREEDY);
            assertEquals(greedy.subList(0, greedy.indexOf(greedy.get(9))), result.tokens());
            assertTrue(result.isFinished());
        }
    }

    @Test
    void aSeedRepeatsItsText() throws Exception {
        try (Generator generator = Generator.load(tiny("llama"), Precision.Q8)) {
            Sampling sampling = Sampling.RANDOM.withMaxTokens(20).withSeed(1);
            List<Long> tokens = generator.generate(PROMPT, sampling).tokens();
            assertEquals(tokens, generator.generate(PROMPT, sampling).tokens());
            assertNotEquals(tokens, generator.generate(PROMPT, sampling.withSeed(2)).tokens());
        }
    }

    @Test
    void penaltiesCountOnlyTheReplysTokens() {
        NDArray logits = manager.create(new float[][] {{3, 2.2f, 0}});
        Map<Sampling, List<Long>> expected =
                Map.of(
                        Sampling.GREEDY.withFrequencyPenalty(1),
                                List.of(0L, 1L, 0L, 1L, 0L, 1L, 0L),
                        Sampling.GREEDY.withPresencePenalty(4),
                                List.of(0L, 1L, 2L, 0L, 0L, 0L, 0L));
        expected.forEach(
                (sampling, tokens) -> {
                    Picker picker = new Picker(sampling, 0, 0, 0);
                    assertEquals(
                            tokens,
                            tokens.stream()
                                    .map(any -> picker.pick(logits.duplicate(), null))
                                    .toList());
                });
    }

    private double[] shares(Sampling sampling) {
        NDArray logits = manager.create(new float[][] {{0.1f, 0.4f, 0.2f, 0.3f, 0}}).log();
        Picker picker = new Picker(sampling.withSeed(3));
        double[] shares = new double[5];
        for (int draw = 0; draw < 10_000; draw++) {
            shares[(int) picker.pick(logits.duplicate(), null)] += 1e-4;
        }
        return shares;
    }

    @Test
    void unlikelyTokensOfALargeVocabularyGetTheirShare() {
        NDArray logits = manager.arange(1000f).negi().divi(300).expandDims(0);
        for (double topP : new double[] {1, 0.8, 0.4}) {
            Sampling sampling = Sampling.RANDOM.withTopP(topP).withSeed(1);
            Picker picker = new Picker(sampling);
            long late =
                    LongStream.range(0, 2000)
                            .filter(draw -> picker.pick(logits.duplicate(), null) >= 300)
                            .count();
            double early = (1 - Math.exp(-1)) / (1 - Math.exp(-1000 / 300.0));
            assertEquals(Math.max(0, 1 - early / topP), late / 2000.0, 0.03);
        }
    }

    @Test
    void drawsFollowTheDistribution() {
        Sampling random = Sampling.RANDOM;
        assertArrayEquals(new double[] {0.1, 0.4, 0.2, 0.3, 0}, shares(random), 0.015);
        assertArrayEquals(
                new double[] {1 / 30.0, 16 / 30.0, 4 / 30.0, 0.3, 0},
                shares(random.withTemperature(0.5)),
                0.015);
        assertArrayEquals(
                new double[] {0, 4 / 7.0, 0, 3 / 7.0, 0}, shares(random.withTopK(2)), 0.015);
        assertArrayEquals(
                new double[] {0, 4 / 9.0, 2 / 9.0, 3 / 9.0, 0},
                shares(random.withTopP(0.75)),
                0.015);
        assertArrayEquals(
                new double[] {0, 4 / 7.0, 0, 3 / 7.0, 0}, shares(random.withMinP(0.6)), 0.015);
        assertRefused(IllegalArgumentException.class, () -> random.withTopP(0), "top-p");
        assertRefused(
                IllegalArgumentException.class, () -> random.withTemperature(Double.NaN), "NaN");
    }
}
