package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.MalformedModelException;
import ai.djl.util.StringPair;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Compares the text classes and Criteria with sentence-transformers, one setting at a time. */
class ModuleSettingsTest extends WithModel {

    @TempDir Path folder;

    static Stream<Case> embeddings() throws IOException {
        return Case.all("embeddings");
    }

    static Stream<Case> scores() throws IOException {
        return Case.all("scores");
    }

    private void assertRows(Case expected, String key, float[][] actual) {
        assertClose(
                manager.create(expected.get(key, float[][].class)), manager.create(actual), 2e-5);
    }

    @ParameterizedTest
    @MethodSource("embeddings")
    void embeds(Case expected) throws Exception {
        List<String> texts = expected.texts();
        try (Embedder embedder = Embedder.load(expected.writeTo(folder))) {
            assertRows(expected, "plain", embedder.embed(texts));
            assertRows(expected, "queries", embedder.embedQueries(texts));
            assertRows(expected, "documents", embedder.embedDocuments(texts));
            assertEquals(embedder.dimension(), embedder.embedQuery("a").length);
        }
        Map<String, String> query = Map.of("promptName", "query");
        assertRows(
                expected,
                "plain",
                predict(folder, null, Map.of(), float[].class, texts).toArray(float[][]::new));
        assertRows(
                expected,
                "queries",
                predict(folder, null, query, float[].class, texts).toArray(float[][]::new));
    }

    @ParameterizedTest
    @MethodSource("scores")
    void reranks(Case expected) throws Exception {
        float[] scores = expected.get("scores", float[].class);
        try (Reranker reranker = Reranker.load(expected.writeTo(folder))) {
            assertArrayEquals(scores, reranker.score("rust ", expected.texts()), 1e-5f);
        }
        List<StringPair> pairs =
                expected.texts().stream().map(text -> new StringPair("rust ", text)).toList();
        List<float[]> rows = predict(folder, null, Map.of(), float[].class, pairs);
        assertClose(
                manager.create(scores),
                manager.create(rows.toArray(float[][]::new)).flatten(),
                1e-5);
    }

    @Test
    void promptsGoByTheirNames() throws Exception {
        String prompts =
                "{config_sentence_transformers.json: {prompts: {query: 'q ', passage: 'p '}}}";
        try (Embedder embedder = Embedder.load(Case.folder(folder, prompts, "models/embedder"))) {
            assertEquals(Map.of("query", "q ", "passage", "p "), embedder.prompts());
            assertArrayEquals(
                    embedder.embed(List.of("iron"), "passage")[0], embedder.embedDocument("iron"));
            assertRefused(
                    IllegalArgumentException.class,
                    () -> embedder.embed(List.of("a"), "title"),
                    "'title'",
                    "passage");
        }
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            quoteCharacter = '`',
            textBlock =
                    """
                    {sentence_bert_config.json: {config_args: {num_hidden_layers: 1}}}                   | num_hidden_layers
                    {sentence_bert_config.json: {model_args: {load_in_4bit: true}}}                      | load_in_4bit
                    {sentence_bert_config.json: {query_expansion: {length: 4}}}                          | query_expansion
                    {sentence_bert_config.json: {tokenizer_name_or_path: other}}                         | tokenizer_name_or_path
                    {sentence_bert_config.json: {processing_kwargs: {text: {add_special_tokens: false}}}} | add_special_tokens
                    {sentence_bert_config.json: {modality_config: {text: {method_output_name: pooler_output}}}} | pooler_output
                    {config_sentence_transformers.json: {default_prompt_name: lost}}                     | 'lost'
                    {config_sentence_transformers.json: {model_type: SparseEncoder}}                     | SparseEncoder
                    {'2_Dense/config.json': {module_input_name: token_embeddings}}                       | token_embeddings
                    {'1_Pooling/config.json': {pooling_mode_median: true}}                               | pooling_mode_median
                    {modules.json: [{type: custom.Pooling, path: 1_Pooling}]}                            | custom.Pooling
                    """)
    void whatIsNotHonouredIsRefusedByName(String edits, String phrase) throws Exception {
        Case.folder(folder, edits, "models/embedder");
        assertRefused(MalformedModelException.class, () -> Embedder.load(folder), phrase);
        model.load(folder);
    }
}
