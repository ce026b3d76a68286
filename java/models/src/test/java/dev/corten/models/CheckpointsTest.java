package dev.corten.models;

import static dev.corten.models.TranslatorsTest.predict;
import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.huggingface.translator.QuestionAnsweringTranslatorFactory;
import ai.djl.huggingface.translator.TextClassificationTranslatorFactory;
import ai.djl.huggingface.translator.TokenClassificationTranslatorFactory;
import ai.djl.modality.Classifications;
import ai.djl.modality.nlp.qa.QAInput;
import ai.djl.modality.nlp.translator.NamedEntity;
import ai.djl.ndarray.NDList;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.Arrays;
import java.util.List;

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
    void djlsTranslatorsGiveSensibleAnswers() throws Exception {
        String text = "Wolfgang loves living in Berlin.";
        assertEquals(
                "POSITIVE",
                predict(
                                Hub.fetch(SENTIMENT, null),
                                new TextClassificationTranslatorFactory(),
                                String.class,
                                Classifications.class,
                                List.of(text))
                        .get(0)
                        .best()
                        .getClassName());
        assertEquals(
                "Berlin",
                predict(
                                Hub.fetch(ANSWERS, null),
                                new QuestionAnsweringTranslatorFactory(),
                                QAInput.class,
                                String.class,
                                List.of(new QAInput("Where does Wolfgang live?", text)))
                        .get(0));
        NamedEntity[] entities =
                predict(
                                Hub.fetch(ENTITIES, null),
                                new TokenClassificationTranslatorFactory(),
                                String.class,
                                NamedEntity[].class,
                                List.of(text))
                        .get(0);
        assertEquals(
                List.of("Wolfgang B-PER", "Berlin B-LOC"),
                Arrays.stream(entities)
                        .map(each -> each.getWord() + ' ' + each.getEntity())
                        .toList());
    }
}
