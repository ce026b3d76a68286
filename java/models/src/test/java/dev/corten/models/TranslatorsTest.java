package dev.corten.models;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.huggingface.translator.QuestionAnsweringTranslatorFactory;
import ai.djl.huggingface.translator.TextClassificationTranslatorFactory;
import ai.djl.huggingface.translator.TextEmbeddingTranslatorFactory;
import ai.djl.huggingface.translator.TokenClassificationTranslatorFactory;
import ai.djl.inference.Predictor;
import ai.djl.modality.Classifications;
import ai.djl.modality.nlp.qa.QAInput;
import ai.djl.modality.nlp.translator.NamedEntity;
import ai.djl.repository.zoo.Criteria;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.translate.TranslatorFactory;
import ai.djl.util.StringPair;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** DJL's own translators on each head. CheckpointsTest has them give meaningful answers. */
class TranslatorsTest extends WithModel {

    @TempDir Path folder;

    /** Returns the result of the first input alone, and then those of the batch. */
    static <I, O> List<O> predict(
            Path model, TranslatorFactory factory, Class<I> from, Class<O> to, List<I> inputs)
            throws Exception {
        Criteria<I, O> criteria =
                Criteria.builder()
                        .setTypes(from, to)
                        .optModelPath(model)
                        .optTranslatorFactory(factory)
                        .optArgument("includeTokenTypes", true)
                        .optArgument("reranking", from == StringPair.class)
                        .build();
        try (ZooModel<I, O> loaded = criteria.loadModel();
                Predictor<I, O> predictor = loaded.newPredictor()) {
            List<O> results = new ArrayList<>(predictor.batchPredict(inputs));
            results.add(0, predictor.predict(inputs.get(0)));
            return results;
        }
    }

    private Path withTokenizer(String name) throws Exception {
        Files.copy(tiny("reranker/tokenizer.json"), copy(name, folder).resolve("tokenizer.json"));
        return folder;
    }

    @Test
    void classifiesText() throws Exception {
        List<Classifications> results =
                predict(
                        withTokenizer("distilbert-sequences"),
                        new TextClassificationTranslatorFactory(),
                        String.class,
                        Classifications.class,
                        texts());
        assertEquals(3, results.get(0).items().size());
        assertEquals(
                results.get(0).best().getProbability(),
                results.get(1).best().getProbability(),
                1e-6);
    }

    @Test
    void classifiesTokens() throws Exception {
        List<NamedEntity[]> results =
                predict(
                        withTokenizer("bert-tokens"),
                        new TokenClassificationTranslatorFactory(),
                        String.class,
                        NamedEntity[].class,
                        texts());
        assertEquals("Ironrusts".length(), results.get(0).length);
        assertEquals(results.get(0)[4].getScore(), results.get(1)[4].getScore(), 1e-6);
    }

    @Test
    void answersQuestions() throws Exception {
        List<QAInput> questions =
                List.of(new QAInput("q", "a b c d e"), new QAInput("q", "f g h i j k l m"));
        List<String> results =
                predict(
                        withTokenizer("mpnet-answers"),
                        new QuestionAnsweringTranslatorFactory(),
                        QAInput.class,
                        String.class,
                        questions);
        assertTrue(
                !results.get(0).isEmpty() && "a b c d e".contains(results.get(0)),
                results.toString());
        assertEquals(results.get(0), results.get(1));
    }

    @Test
    void scoresPairs() throws Exception {
        List<StringPair> pairs =
                List.of(
                        new StringPair("rust", texts().get(0)),
                        new StringPair("rust", texts().get(3)));
        List<float[]> results =
                predict(
                        tiny("reranker"),
                        new TextEmbeddingTranslatorFactory(),
                        StringPair.class,
                        float[].class,
                        pairs);
        assertEquals(reference("sentences").get("scores").getFloat(3), results.get(2)[0], 1e-5);
    }
}
