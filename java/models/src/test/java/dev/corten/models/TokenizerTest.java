package dev.corten.models;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDList;

import com.google.gson.Gson;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;

/** Compares with the ids of transformers. */
class TokenizerTest extends WithModel {

    private record Inputs(List<String> texts, int[][] pairs) {}

    @TempDir Path folder;

    static Stream<Case> cases() throws IOException {
        return Case.all("tokens");
    }

    @ParameterizedTest
    @MethodSource("cases")
    void everySettingIsHonoured(Case expected) throws Exception {
        Inputs inputs =
                new Gson()
                        .fromJson(
                                Files.readString(Checks.reference("text/texts.json")),
                                Inputs.class);
        List<String> texts = inputs.texts;
        try (Tokenizer tokenizer = Tokenizer.load(expected.writeTo(folder))) {
            NDList batch = tokenizer.batch(manager, texts);
            for (int at = 0; at < texts.size(); at++) {
                assertArrayEquals(
                        expected.get("whole", long[][].class)[at], tokenizer.encode(texts.get(at)));
                assertArrayEquals(
                        expected.get("cut", long[][].class)[at], real(batch, "input_ids", at));
            }
            NDList pairs =
                    tokenizer.batchPairs(
                            manager,
                            Stream.of(inputs.pairs).map(pair -> texts.get(pair[0])).toList(),
                            Stream.of(inputs.pairs).map(pair -> texts.get(pair[1])).toList());
            for (int at = 0; at < inputs.pairs.length; at++) {
                assertArrayEquals(
                        expected.get("pairs", long[][].class)[at], real(pairs, "input_ids", at));
                assertArrayEquals(
                        expected.get("types", long[][].class)[at],
                        real(pairs, "token_type_ids", at));
            }
            assertEquals(
                    expected.get("decoded", String.class),
                    tokenizer.decode(tokenizer.encode(texts.get(2))));
        }
    }

    private static long[] real(NDList batch, String name, int row) {
        return batch.get(name)
                .get(row)
                .get(batch.get("attention_mask").get(row).eq(1))
                .toLongArray();
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            quoteCharacter = '`',
            textBlock =
                    """
                    {config.json: {tokenizer_class: BertJapaneseTokenizer}}            | 'BertJapaneseTokenizer'
                    {tokenizer_config.json: {tokenizer_class: PhobertTokenizer}}       | 'PhobertTokenizer'
                    {tokenizer_config.json: {tokenizer_class: XLMRobertaTokenizer}}    | WordPiece vocabulary
                    {tokenizer_config.json: {auto_map: {AutoTokenizer: [a.B, null]}}}  | auto_map
                    {tokenizer_config.json: {do_lower_case: 3}}                        | do_lower_case must be
                    {tokenizer_config.json: {truncation_side: middle}}                 | truncation_side
                    {tokenizer_config.json: {unk_token: lost}}                         | not a tokenizer
                    {tokenizer_config.json: {model_max_length: 2}}                     | no room
                    {tokenizer.json: {version: '2.0'}}                                 | version
                    {tokenizer.json: {model: 7}}                                       | tokenizer.json
                    {tokenizer.json: '[]'}                                             | not a tokenizer
                    """)
    void whatIsNotHonouredIsRefusedByName(String edits, String phrase) throws IOException {
        Case.folder(folder, edits, "text/pieces");
        assertRefused(MalformedModelException.class, () -> Tokenizer.load(folder), phrase);
    }

    @Test
    void aTemplateWithoutItsSpecialTokensIsMalformed() throws IOException {
        edit(
                copy("embedder", folder).resolve("tokenizer.json"),
                "\"special_tokens\":",
                "\"special_tokens\": {}, \"was\":");
        assertRefused(
                MalformedModelException.class,
                () -> Embedder.load(folder),
                "tokenizer.json",
                "special_tokens");
    }

    @Test
    void aBatchIsPaddedAtTheTokenizersSide() throws Exception {
        Case.folder(folder, "{tokenizer_config.json: {padding_side: left}}", "text/letters");
        try (Tokenizer tokenizer = Tokenizer.load(folder)) {
            Checks.assertValues(
                    tokenizer.batch(manager, List.of("a", "abc")).head().get(0), 0, 0, 2, 5, 3);
        }
    }

    @Test
    void halfOfASurrogatePairIsTheReplacementCharacter() throws Exception {
        try (Tokenizer tokenizer = Tokenizer.load(Checks.reference("text/bytes"))) {
            String half = "😀".substring(1);
            assertArrayEquals(tokenizer.encode("😀 a\uFFFD"), tokenizer.encode("😀 a" + half));
        }
    }

    /** Whole, these would take minutes and many gigabytes. */
    @ParameterizedTest
    @ValueSource(strings = {"iron rusts ", "中", "a", " ", "😀", "a\u0301"})
    void onlyTheKeptPartOfALongTextIsRead(String unit) throws Exception {
        String text = unit.repeat(2_000_000) + " rust";
        String same = unit.repeat(200) + " rust";
        int count = unit.equals("iron rusts ") || unit.equals("中") ? 200 : 1;
        try (Reranker reranker = Reranker.load(tiny("reranker"))) {
            assertArrayEquals(
                    reranker.score("rust", Collections.nCopies(count, same)),
                    reranker.score("rust", Collections.nCopies(count, text)));
        }
    }

    @Test
    void aPairOfLongTextsIsCutLikeAPairOfShorterOnes() throws Exception {
        try (Reranker reranker = Reranker.load(tiny("reranker"))) {
            assertArrayEquals(
                    reranker.score("a ".repeat(41), List.of("b ".repeat(40))),
                    reranker.score("a ".repeat(4_000_001), List.of("b ".repeat(4_000_000))));
        }
    }

    @Test
    void aPromptsOwnStartTokenIsNotDoubled() throws Exception {
        String start =
                """
                {tokenizer.json: {
                  added_tokens: [{id: 0, content: '!', special: true}],
                  post_processor: {type: TemplateProcessing, pair: [],
                    single: [{SpecialToken: {id: '!', type_id: 0}}, {Sequence: {id: A, type_id: 0}}],
                    special_tokens: {'!': {id: '!', ids: [0], tokens: ['!']}}}}}
                """;
        Sampling sampling = Sampling.GREEDY.withMaxTokens(12);
        try (Generator adding = Generator.load(Case.folder(folder, start, "models/llama"));
                Generator plain = Generator.load(tiny("llama"))) {
            for (String prompt : List.of("R", "!R", "!!R")) {
                String whole = prompt.startsWith("!") ? prompt : "!" + prompt;
                assertEquals(
                        plain.generate(whole, sampling).tokens(),
                        adding.generate(prompt, sampling).tokens());
            }
        }
    }
}
