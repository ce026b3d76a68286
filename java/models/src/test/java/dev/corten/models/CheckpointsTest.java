package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.huggingface.translator.FillMaskTranslatorFactory;
import ai.djl.huggingface.translator.QuestionAnsweringTranslatorFactory;
import ai.djl.huggingface.translator.TextClassificationTranslatorFactory;
import ai.djl.huggingface.translator.TokenClassificationTranslatorFactory;
import ai.djl.modality.Classifications;
import ai.djl.modality.nlp.qa.QAInput;
import ai.djl.modality.nlp.translator.NamedEntity;
import ai.djl.ndarray.NDList;
import ai.djl.translate.TranslatorFactory;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Published models beside transformers and sentence-transformers. */
class CheckpointsTest extends WithModel {

    private static final String ENTITIES = "dslim/bert-base-NER";
    private static final String RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2";
    private static final String SENTIMENT =
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
    private static final String ANSWERS = "distilbert/distilbert-base-cased-distilled-squad";
    private static final String MPNET = "sentence-transformers/all-mpnet-base-v2";
    private static final String LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct";

    private NDList referenceOf(String name) {
        return reference("checkpoints/" + name.split("/")[1]);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                ENTITIES,
                RERANKER,
                SENTIMENT,
                ANSWERS,
                MPNET,
                LLAMA,
                "answerdotai/ModernBERT-base",
                "FacebookAI/roberta-base",
                "FacebookAI/xlm-roberta-base"
            })
    void matchesTransformers(String name) throws Exception {
        model.load(Hub.fetch(name, null));
        assertMatches(referenceOf(name), 1e-3);
    }

    @Test
    void greedyTextMatchesTransformers() throws Exception {
        try (Generator generator = Generator.load(LLAMA)) {
            assertClose(
                    referenceOf(LLAMA).get("greedy"),
                    manager.create(
                            generator
                                    .generate("Once upon a time", Sampling.GREEDY.withMaxTokens(64))
                                    .tokens()
                                    .stream()
                                    .mapToLong(id -> id)
                                    .toArray()),
                    0);
        }
    }

    @Test
    void embeddingsAndScoresMatchSentenceTransformers() throws Exception {
        NDList expected = reference("checkpoints/sentences");
        try (Embedder embedder = Embedder.load(MPNET);
                Reranker reranker = Reranker.load(RERANKER)) {
            assertClose(
                    expected.get("all-mpnet-base-v2"),
                    manager.create(embedder.embed(textsAndALongOne())),
                    1e-5);
            assertClose(
                    expected.get("scores"),
                    manager.create(reranker.score("rust", textsAndALongOne())),
                    1e-4);
        }
    }

    @Test
    void aLineBreakCounts() throws Exception {
        try (Embedder embedder = Embedder.load("FacebookAI/roberta-base")) {
            assertClose(
                    reference("checkpoints/line-break").head(),
                    manager.create(embedder.embed("Iron rusts.\n")),
                    1e-4);
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void translatorsGiveSensibleAnswers(boolean areDjls) throws Exception {
        String text = "Wolfgang loves living in Berlin.";
        Function<TranslatorFactory, TranslatorFactory> chosen = djls -> areDjls ? djls : null;
        Classifications mood =
                first(
                        SENTIMENT,
                        chosen.apply(new TextClassificationTranslatorFactory()),
                        Classifications.class,
                        text);
        assertEquals("POSITIVE", mood.best().getClassName());
        QAInput question =
                new QAInput("Where does Wolfgang live?", "Cats purr. ".repeat(300) + text);
        assertEquals(
                "Berlin",
                first(
                        ANSWERS,
                        chosen.apply(new QuestionAnsweringTranslatorFactory()),
                        String.class,
                        question));
        NamedEntity[] entities =
                first(
                        ENTITIES,
                        chosen.apply(new TokenClassificationTranslatorFactory()),
                        NamedEntity[].class,
                        text);
        assertEquals(
                List.of("Wolfgang B-PER", "Berlin B-LOC"),
                Arrays.stream(entities)
                        .map(each -> each.getWord() + ' ' + each.getEntity())
                        .toList());
        Classifications words =
                first(
                        "distilbert/distilbert-base-uncased",
                        chosen.apply(new FillMaskTranslatorFactory()),
                        Classifications.class,
                        "The capital of France is [MASK].");
        assertEquals("marseille", words.best().getClassName());
        assertEquals(0.143, words.best().getProbability(), 5e-4);
    }

    private static <O> O first(
            String name, TranslatorFactory factory, Class<O> result, Object input)
            throws Exception {
        return predict(Hub.fetch(name, null), factory, Map.of(), result, List.of(input)).get(0);
    }
}
