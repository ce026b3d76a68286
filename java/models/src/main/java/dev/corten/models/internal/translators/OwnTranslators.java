package dev.corten.models.internal.translators;

import ai.djl.MalformedModelException;
import ai.djl.modality.Classifications;
import ai.djl.modality.Input;
import ai.djl.modality.Output;
import ai.djl.modality.nlp.qa.QAInput;
import ai.djl.modality.nlp.translator.CrossEncoderServingTranslator;
import ai.djl.modality.nlp.translator.NamedEntity;
import ai.djl.modality.nlp.translator.QaServingTranslator;
import ai.djl.modality.nlp.translator.TextClassificationServingTranslator;
import ai.djl.modality.nlp.translator.TextEmbeddingServingTranslator;
import ai.djl.modality.nlp.translator.TokenClassificationServingTranslator;
import ai.djl.ndarray.NDArray;
import ai.djl.translate.Translator;
import ai.djl.util.StringPair;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.internal.architectures.Task;
import dev.corten.models.internal.text.Pooling;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.text.RowTask;
import dev.corten.models.internal.text.SentenceModules;
import dev.corten.models.internal.text.TextSettings.Prompt;
import dev.corten.models.internal.text.TextTokenizer;
import dev.corten.models.internal.text.Tokens;
import dev.corten.models.internal.translators.TokensTranslator.Batch;
import dev.corten.models.internal.translators.TokensTranslator.Job;

import java.io.IOException;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;

/** A translator for each task. It follows the model's settings where no argument says otherwise. */
public final class OwnTranslators {

    private final Pretrained<?> model;
    private final Arguments arguments;
    private final TextTokenizer tokenizer;
    private final Prompt prompt;

    public OwnTranslators(Pretrained<?> model, Map<String, ?> given)
            throws IOException, MalformedModelException {
        this.model = model;
        arguments = new Arguments(given);
        Stream.concat(Arguments.FOR_TOKENIZER.stream(), Arguments.FOR_DJL_ALONE.stream())
                .filter(arguments::changes)
                .findFirst()
                .ifPresent(
                        name -> {
                            throw new IllegalArgumentException(
                                    "the model's own translator cannot honour the argument "
                                            + name
                                            + ": name one of DJL's translators");
                        });
        if (model.block().generates()) {
            throw new MalformedModelException(
                    model.folder().path()
                            + " holds a decoder, which has no translator: use Generator");
        }
        tokenizer = model.tokenizer();
        Prompt own = prompt(arguments.text("promptName"));
        int positions = model.block().maxTokens();
        int limit =
                Math.min(
                        own.maxTokens(),
                        arguments.count("modelMaxLength", positions, Integer.MAX_VALUE));
        // As in DJL, a length past the model's stands for the model's.
        prompt =
                new Prompt(
                        own.text(),
                        Math.min(
                                positions, arguments.count("maxLength", limit, Integer.MAX_VALUE)));
    }

    private Prompt prompt(String name) throws MalformedModelException {
        if (name == null) {
            return model.settings().standard();
        }
        return switch (name) {
            case "query" -> model.settings().query();
            case "document" -> model.settings().document();
            default -> model.settings().named(name);
        };
    }

    private <I, O> Translator<I, O> translator(Job<I, O> job) {
        return new TokensTranslator<>(
                tokenizer, !Boolean.FALSE.equals(arguments.flag("includeTokenTypes")), job);
    }

    private <I> Translator<I, float[]> translator(RowTask<I> task) {
        Job<I, float[]> job =
                inputs ->
                        new Batch<>(
                                task.encode(inputs),
                                (outputs, mask) -> RowTask.rows(task.finish(outputs.head(), mask)));
        return translator(job);
    }

    static void require(Pretrained<?> model, String purpose, Task... tasks)
            throws MalformedModelException {
        Task task = model.block().task();
        if (!List.of(tasks).contains(task)) {
            throw new MalformedModelException(
                    "cannot "
                            + purpose
                            + " with "
                            + model.folder().path()
                            + ": its head is '"
                            + task
                            + "', and that needs '"
                            + tasks[0]
                            + (tasks[0] == Task.NONE ? "', as with the option head=none" : "'"));
        }
    }

    public Translator<String, float[]> embedding() throws IOException, MalformedModelException {
        require(model, "embed", Task.NONE, Task.WORDS);
        SentenceModules modules = model.modules();
        if (arguments.text("pooling") != null) {
            Pooling pooling = Pooling.named(arguments.text("pooling"));
            if (pooling == null) {
                throw arguments.refusal(
                        "pooling", "mean, cls, max, mean_sqrt_len, weightedmean or lasttoken");
            }
            modules = modules.withPooling(pooling);
        }
        Boolean normalizes = arguments.flag("normalize");
        if (normalizes != null && normalizes != modules.normalizes()) {
            modules = modules.withNormalization(normalizes);
        }
        return translator(new RowTask.Embedding(tokenizer, prompt, modules));
    }

    public Translator<StringPair, float[]> scoring() throws IOException, MalformedModelException {
        require(model, "score pairs", Task.SEQUENCES);
        Boolean sigmoid = arguments.flag("sigmoid");
        FusedActivation activation =
                sigmoid == null
                        ? model.settings().scoring(model.block().labels().size())
                        : sigmoid ? FusedActivation.SIGMOID : FusedActivation.NONE;
        return translator(new RowTask.Scoring(tokenizer, prompt, activation));
    }

    /** Fills masks where the model's head does that. */
    public Translator<String, Classifications> classifying()
            throws IOException, MalformedModelException {
        return model.block().task() == Task.WORDS ? fillingMasks() : classifyingTexts();
    }

    Translator<String, Classifications> classifyingTexts()
            throws IOException, MalformedModelException {
        return classifying(texts -> tokenizer.encode(texts, null, prompt.maxTokens()));
    }

    public Translator<StringPair, Classifications> classifyingPairs()
            throws IOException, MalformedModelException {
        return classifying(new RowTask.Scoring(tokenizer, prompt, FusedActivation.NONE)::encode);
    }

    private <I> Translator<I, Classifications> classifying(Function<List<I>, List<Tokens>> encode)
            throws IOException, MalformedModelException {
        require(model, "classify", Task.SEQUENCES);
        List<String> labels = model.block().labels();
        String problem = model.folder().config().text("problem_type", "");
        Function<NDArray, NDArray> scores =
                problem.equals("regression")
                        ? logits -> logits
                        : problem.equals("multi_label_classification") || labels.size() == 1
                                ? Ops::sigmoid
                                : logits -> logits.softmax(1);
        int most = arguments.count("topK", labels.size(), Integer.MAX_VALUE);
        Job<I, Classifications> job =
                inputs ->
                        new Batch<>(
                                encode.apply(inputs),
                                (outputs, mask) ->
                                        Labels.ranked(
                                                scores.apply(outputs.head()),
                                                most,
                                                label -> labels.get((int) label)));
        return translator(job);
    }

    Translator<String, Classifications> fillingMasks() throws MalformedModelException {
        require(model, "fill masks", Task.WORDS);
        long mask = tokenizer.specialId("mask_token");
        String stated = arguments.text("maskToken");
        if (mask < 0 || stated != null && !stated.strip().equals(tokenizer.piece(mask))) {
            throw mask < 0
                    ? new IllegalArgumentException(
                            "cannot fill masks: the tokenizer has no mask_token")
                    : arguments.refusal("maskToken", "the model's own, " + tokenizer.piece(mask));
        }
        int most = arguments.count("topK", 5, Integer.MAX_VALUE);
        Job<String, Classifications> job =
                texts ->
                        Labels.fillMasks(
                                tokenizer,
                                mask,
                                most,
                                tokenizer.encode(texts, null, prompt.maxTokens()));
        return translator(job);
    }

    public Translator<String, NamedEntity[]> labellingTokens() throws MalformedModelException {
        require(model, "label tokens", Task.TOKENS);
        String key = "aggregation_strategy";
        String name = arguments.text(key) == null ? "none" : arguments.text(key);
        if (!name.matches("none|simple|first|max|average")) {
            throw arguments.refusal(key, "none, simple, first, max or average");
        }
        return translator(
                new Entities(
                        tokenizer,
                        prompt.maxTokens(),
                        model.block().labels(),
                        Entities.Aggregation.valueOf(name.toUpperCase(Locale.ROOT)),
                        !Boolean.FALSE.equals(arguments.flag("softmax"))));
    }

    public Translator<QAInput, String> answering() throws MalformedModelException {
        require(model, "answer questions", Task.ANSWERS);
        return translator(new Answers(tokenizer, prompt.maxTokens()));
    }

    /** For DJL Serving's requests. A classifier of one label is taken for a reranker. */
    public Translator<Input, Output> serving() throws IOException, MalformedModelException {
        Boolean reranks = arguments.flag("reranking");
        String asked = String.valueOf(arguments.text("application")) + arguments.text("task");
        return switch (model.block().task()) {
            case ANSWERS -> new QaServingTranslator(answering());
            case TOKENS -> new TokenClassificationServingTranslator(labellingTokens());
            case SEQUENCES ->
                    (reranks == null
                                    ? model.block().labels().size() == 1
                                            && !asked.contains("classification")
                                    : reranks)
                            ? new CrossEncoderServingTranslator(scoring())
                            : new TextClassificationServingTranslator(classifying());
            case NONE, WORDS ->
                    model.block().task() == Task.NONE
                                    || model.folder().pools()
                                    || asked.contains("embedding")
                            ? new TextEmbeddingServingTranslator(embedding())
                            : new TextClassificationServingTranslator(classifying());
        };
    }
}
