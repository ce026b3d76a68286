package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import ai.djl.huggingface.translator.CrossEncoderTranslator;
import ai.djl.huggingface.translator.FillMaskTranslatorFactory;
import ai.djl.huggingface.translator.QuestionAnsweringTranslatorFactory;
import ai.djl.huggingface.translator.TextClassificationTranslatorFactory;
import ai.djl.huggingface.translator.TextEmbeddingTranslator;
import ai.djl.huggingface.translator.TextEmbeddingTranslatorFactory;
import ai.djl.huggingface.translator.TokenClassificationTranslatorFactory;
import ai.djl.inference.Predictor;
import ai.djl.modality.Classifications;
import ai.djl.modality.Input;
import ai.djl.modality.Output;
import ai.djl.modality.nlp.qa.QAInput;
import ai.djl.modality.nlp.translator.NamedEntity;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.nn.SequentialBlock;
import ai.djl.translate.TranslateException;
import ai.djl.translate.TranslatorFactory;
import ai.djl.util.StringPair;

import com.google.gson.Gson;

import dev.corten.Ops;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Criteria with no translator, and with DJL's at their defaults, against transformers. */
class TranslatorsTest extends WithModel {

    private static final TranslatorFactory EMBEDDING = new TextEmbeddingTranslatorFactory();

    @TempDir Path folder;

    static Stream<Case> pipelines() throws IOException {
        return Case.all("pipelines");
    }

    private static List<TranslatorFactory> ownAnd(TranslatorFactory djls) {
        return Arrays.asList(null, djls);
    }

    @ParameterizedTest
    @MethodSource("pipelines")
    void matchesThePipelines(Case expected) throws Exception {
        expected.writeTo(folder);
        Map<String, String> arguments = new HashMap<>();
        expected.values()
                .getAsJsonObject("arguments")
                .asMap()
                .forEach((key, value) -> arguments.put(key, value.getAsString()));
        String task = expected.get("task", String.class);
        TranslatorFactory djls =
                switch (task) {
                    case "fill-mask" -> new FillMaskTranslatorFactory();
                    case "text-classification" -> new TextClassificationTranslatorFactory();
                    default -> new TokenClassificationTranslatorFactory();
                };
        for (TranslatorFactory factory : ownAnd(djls)) {
            List<Classifications> results =
                    task.startsWith("token")
                            ? predict(
                                            folder,
                                            factory,
                                            arguments,
                                            NamedEntity[].class,
                                            expected.texts())
                                    .stream()
                                    .map(TranslatorsTest::listed)
                                    .toList()
                            : predict(
                                    folder,
                                    factory,
                                    arguments,
                                    Classifications.class,
                                    expected.texts());
            for (int at = 0; at < results.size(); at++) {
                assertEquals(
                        List.of(expected.get("names", String[][].class)[at]),
                        results.get(at).getClassNames());
                assertArrayEquals(
                        expected.get("scores", double[][].class)[at],
                        results.get(at).getProbabilities().stream()
                                .mapToDouble(Double::doubleValue)
                                .toArray(),
                        1e-5);
            }
        }
    }

    private static Classifications listed(NamedEntity[] entities) {
        return new Classifications(
                Stream.of(entities)
                        .map(
                                e ->
                                        e.getEntity()
                                                + " "
                                                + e.getWord()
                                                + " "
                                                + e.getStart()
                                                + " "
                                                + e.getEnd())
                        .toList(),
                Stream.of(entities).map(entity -> (double) entity.getScore()).toList());
    }

    @Test
    void anAnswerIsTheBestSpanOfTheContextAsItIsWritten() throws Exception {
        model.load(Case.folder(folder, "{}", "models/bert-answers", "text/letters"));
        String context = "A B C D E F G H I J K L";
        NDList logits;
        try (Tokenizer tokenizer = Tokenizer.load(folder)) {
            logits = forward(tokenizer.batchPairs(manager, List.of("q"), List.of(context)));
        }
        NDArray sums = logits.get(0).get("0, 3:15, null").add(logits.get(1).get("0, 3:15"));
        int best = (int) sums.sub(Ops.tril(sums.onesLike(), -1).mul(1e6)).argMax().getLong();
        String expected = context.substring(best / 12 * 2, best % 12 * 2 + 1);
        List<QAInput> questions =
                List.of(
                        new QAInput("q", context),
                        new QAInput("q", ""),
                        new QAInput("q ".repeat(99), "中 ".repeat(500)));
        for (TranslatorFactory factory : ownAnd(new QuestionAnsweringTranslatorFactory())) {
            List<String> answers = predict(folder, factory, Map.of(), String.class, questions);
            assertEquals(List.of(expected, ""), answers.subList(0, 2));
            assertTrue(answers.get(2).startsWith("中"));
        }
        TranslatorFactory djls = new QuestionAnsweringTranslatorFactory();
        assertRefused(
                IllegalArgumentException.class,
                () -> predict(folder, djls, Map.of("detail", "true"), String.class, questions),
                "includeTokenTypes");
        Map<String, String> detailed = Map.of("detail", "true", "includeTokenTypes", "true");
        assertTrue(
                predict(folder, djls, detailed, String.class, questions.subList(0, 1))
                        .get(0)
                        .contains("score"));
    }

    @Test
    void aRerankerGetsItsTokenTypes() throws Exception {
        Path berlin = Hub.fetch("cross-encoder/ms-marco-MiniLM-L6-v2", null);
        List<StringPair> pair =
                List.of(
                        new StringPair(
                                "How many people live in Berlin?",
                                "Berlin has a population of 3,520,031 registered inhabitants."));
        Map<String, String> logit = Map.of("reranking", "true", "sigmoid", "false");
        assertEquals(8.76, predict(berlin, null, Map.of(), float[].class, pair).get(0)[0], 0.005);
        assertEquals(8.76, predict(berlin, EMBEDDING, logit, float[].class, pair).get(0)[0], 0.005);
        model.load(berlin);
        try (HuggingFaceTokenizer tokenizer = HuggingFaceTokenizer.newInstance(berlin);
                Predictor<StringPair, float[]> predictor =
                        model.newPredictor(
                                CrossEncoderTranslator.builder(tokenizer)
                                        .optSigmoid(false)
                                        .build())) {
            assertEquals(8.76, predictor.predict(pair.get(0))[0], 0.005);
            model.setBlock(new SequentialBlock().add(model.getBlock()));
            assertRefused(
                    IllegalArgumentException.class,
                    () -> model.newPredictor(CrossEncoderTranslator.builder(tokenizer).build()),
                    "includeTokenTypes");
        }
    }

    @Test
    void djlsEmbeddingFollowsTheModelUnlessToldOtherwise() throws Exception {
        NDArray expected = reference("sentences").get("embeddings");
        assertClose(expected, embed(tiny("embedder"), Map.of()), 1e-5);
        assertNotEquals(
                embed(tiny("embedder"), Map.of()),
                embed(tiny("embedder"), Map.of("maxLength", "6")));

        Case last = Case.all("embeddings").toList().get(4);
        last.writeTo(folder);
        assertRefused(
                IllegalArgumentException.class,
                () -> embed(folder, Map.of()),
                "set the argument normalize");
        NDArray own = embed(folder, Map.of("normalize", "false"));
        assertClose(own.normalize(), embed(folder, Map.of("normalize", "true")), 1e-6);
        assertEquals(own, embed(folder, Map.of("normalize", "false", "pooling", "lasttoken")));
        assertNotEquals(own, embed(folder, Map.of("normalize", "false", "pooling", "mean")));

        model.load(folder);
        try (HuggingFaceTokenizer tokenizer = HuggingFaceTokenizer.newInstance(folder)) {
            assertRefused(
                    IllegalArgumentException.class,
                    () ->
                            model.newPredictor(
                                    TextEmbeddingTranslator.builder(tokenizer)
                                            .optNormalize(false)
                                            .build()),
                    "set the argument pooling");
        }
    }

    private NDArray embed(Path model, Map<String, String> arguments) throws Exception {
        return manager.create(
                predict(model, EMBEDDING, arguments, float[].class, texts())
                        .toArray(float[][]::new));
    }

    @Test
    void requestsAreServedByTheModelsTask() throws Exception {
        Input request = new Input();
        request.add(texts().get(0));
        for (TranslatorFactory factory : ownAnd(EMBEDDING)) {
            Output output =
                    predict(tiny("embedder"), factory, Map.of(), Output.class, List.of(request))
                            .get(0);
            assertArrayEquals(
                    reference("sentences").get("embeddings").get(0).toFloatArray(),
                    new Gson().fromJson(output.getData().getAsString(), float[].class),
                    1e-5f);
        }
    }

    @Test
    void whatCannotBeRightIsRefused() throws Exception {
        List<String> texts = List.of("a");
        for (TranslatorFactory factory : ownAnd(new TextClassificationTranslatorFactory())) {
            assertRefused(
                    IllegalArgumentException.class,
                    () ->
                            predict(
                                    tiny("embedder"),
                                    factory,
                                    Map.of(),
                                    Classifications.class,
                                    texts),
                    "its head is 'none'");
        }
        for (TranslatorFactory factory : ownAnd(EMBEDDING)) {
            assertRefused(
                    IllegalArgumentException.class,
                    () -> predict(tiny("reranker"), factory, Map.of(), float[].class, texts),
                    "head=none");
        }
        assertRefused(
                IllegalArgumentException.class,
                () ->
                        predict(
                                tiny("embedder"),
                                null,
                                Map.of("doLowerCase", "true"),
                                float[].class,
                                texts),
                "doLowerCase");
        Case.folder(folder, "{}", "text/bert-words", "text/letters");
        assertRefused(
                TranslateException.class,
                () ->
                        predict(
                                folder,
                                null,
                                Map.of(),
                                Classifications.class,
                                List.of("[MASK] [MASK]")),
                "one [MASK]",
                "has 2");
        edit(
                folder.resolve("tokenizer.json"),
                "\"special_tokens\":",
                "\"special_tokens\": {}, \"was\":");
        assertRefused(
                MalformedModelException.class,
                () -> predict(folder, EMBEDDING, Map.of(), float[].class, texts),
                "special_tokens");
    }
}
