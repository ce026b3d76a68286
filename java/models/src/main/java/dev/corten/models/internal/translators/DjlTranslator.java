package dev.corten.models.internal.translators;

import ai.djl.MalformedModelException;
import ai.djl.translate.Translator;

import dev.corten.models.internal.architectures.Task;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.Pooling;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.text.SentenceModules;

import java.io.IOException;
import java.lang.reflect.Field;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/** One of DJL's Hugging Face translators, beside the model that it is to serve. */
final class DjlTranslator {

    private static final String PROBE = "Déjà vu: Iron rusts in 2  years, 中文.";

    /** DJL's length where nothing states one. */
    private static final int USUAL_LENGTH = 512;

    private final Pretrained<?> model;
    private final Translator<?, ?> translator;
    private final String kind;
    private final Arguments stated;

    /** Those that the model's own translator gets. */
    private final Map<String, Object> choices;

    DjlTranslator(Pretrained<?> model, Translator<?, ?> translator, Map<String, String> arguments) {
        this.model = model;
        this.translator = translator;
        kind = translator.getClass().getSimpleName().replace("Translator", "");
        stated = new Arguments(arguments);
        choices = new HashMap<>(arguments);
    }

    static Object field(Object owner, String name) throws ReflectiveOperationException {
        Field field = owner.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field.get(owner);
    }

    private static Object call(Object owner, String name) throws ReflectiveOperationException {
        return owner.getClass().getMethod(name).invoke(owner);
    }

    /** Empty where the translator is to run as it is. */
    Optional<Translator<?, ?>> replacement(boolean isWrapped)
            throws IOException, MalformedModelException, ReflectiveOperationException {
        if (isWrapped) {
            checkTokenTypes();
            return Optional.empty();
        }
        Object tokenizer = field(translator, "tokenizer");
        boolean isCustom = !model.hasTokenizer() || isCustom(tokenizer);
        takeChoices(tokenizer);
        Arguments chosen = new Arguments(choices);
        if (!isCustom && Arguments.FOR_DJL_ALONE.stream().noneMatch(chosen::changes)) {
            OwnTranslators own = new OwnTranslators(model, choices);
            Translator<?, ?> replacement =
                    switch (kind) {
                        case "TextEmbedding" -> own.embedding();
                        case "CrossEncoder" -> own.scoring();
                        case "TextClassification" -> own.classifyingTexts();
                        case "TokenClassification" -> own.labellingTokens();
                        case "QuestionAnswering" -> own.answering();
                        case "FillMask" -> own.fillingMasks();
                        default -> null;
                    };
            if (replacement != null) {
                return Optional.of(replacement);
            }
        }
        checkCanRun(isCustom ? null : tokenizer);
        return Optional.empty();
    }

    /** Whether the program chose another vocabulary or other rules than the model's. */
    private boolean isCustom(Object tokenizer)
            throws IOException, MalformedModelException, ReflectiveOperationException {
        if (Arguments.FOR_TOKENIZER.stream().anyMatch(stated::changes)
                || !call(tokenizer, "getTruncation").equals("LONGEST_FIRST")
                || field(tokenizer, "doLowerCase") != null
                || field(tokenizer, "addSpecialTokens").equals(false)) {
            return true;
        }
        // First, since it refuses the files that would make DJL's abort the process.
        model.tokenizer();
        Object encoding = probe(tokenizer);
        long[] ids = (long[]) call(encoding, "getIds");
        long[] special = (long[]) call(encoding, "getSpecialTokenMask");
        String[] pieces = (String[]) call(encoding, "getTokens");
        int strangers = 0;
        for (int at = 0; at < ids.length; at++) {
            strangers +=
                    special[at] == 0 && !pieces[at].equals(model.tokenizer().piece(ids[at]))
                            ? 1
                            : 0;
        }
        // An unknown token may be spelled as it was written.
        return strangers > 3;
    }

    private static Object probe(Object tokenizer) throws ReflectiveOperationException {
        return tokenizer.getClass().getMethod("encode", String.class).invoke(tokenizer, PROBE);
    }

    private void takeChoices(Object tokenizer)
            throws IOException, MalformedModelException, ReflectiveOperationException {
        ModelConfig file = model.folder().encoderSettings(ModelFolder.TOKENIZER);
        take(
                "maxLength",
                call(tokenizer, "getMaxLength"),
                Math.min(
                        USUAL_LENGTH, file.section("truncation").size("max_length", USUAL_LENGTH)));
        switch (kind) {
            case "TextEmbedding" -> takeEmbeddingChoices();
            // Its default is also that of the pipeline of transformers.
            case "CrossEncoder" -> choices.put("sigmoid", field(translator, "sigmoid"));
            case "QuestionAnswering" -> take("detail", field(translator, "detail"), false);
            case "FillMask" -> {
                take("topK", field(translator, "topK"), 5);
                take("maskToken", field(translator, "maskToken"), "[MASK]");
            }
            case "TokenClassification" -> {
                take("softmax", field(translator, "softmax"), true);
                take("aggregation_strategy", field(translator, "aggregationStrategy"), "none");
            }
            default -> {}
        }
    }

    /** A value is a choice if it is not DJL's default, or if an argument says so. */
    private void take(String name, Object value, Object usual) {
        if (value != null && !value.equals(usual)) {
            choices.put(name, value);
        }
    }

    private void takeEmbeddingChoices()
            throws IOException, MalformedModelException, ReflectiveOperationException {
        OwnTranslators.require(model, "embed", Task.NONE, Task.WORDS);
        take("pooling", field(translator, "pooling"), "mean");
        take("normalize", field(translator, "normalize"), true);
        take("dense", field(translator, "dense"), null);
        take("layerNorm", field(translator, "layerNorm"), null);
        if (!model.folder().pools()) {
            choices.putIfAbsent("normalize", true);
        } else if (!model.modules().normalizes() && !choices.containsKey("normalize")) {
            throw refusal(
                    "normalizes, and the model does not",
                    "normalize to false, or to true if that is meant");
        }
        // Only Criteria's arguments tell whether the mean was asked for.
        if (stated.text("translatorFactory") == null) {
            checkPooling();
        }
    }

    private void checkPooling() throws IOException, MalformedModelException {
        List<Pooling> poolings = model.modules().poolings();
        if (!choices.containsKey("pooling") && !poolings.equals(List.of(Pooling.MEAN))) {
            throw refusal("takes the mean, and the model pools by " + poolings, "pooling");
        }
    }

    /** Refuses what would be wrong by default. The tokenizer is null if it is the program's own. */
    private void checkCanRun(Object tokenizer)
            throws IOException, MalformedModelException, ReflectiveOperationException {
        switch (kind) {
            case "TextEmbedding" -> {
                checkPooling();
                SentenceModules modules = model.modules();
                if (modules.hasLayers()
                        && Stream.of("dense", "layerNorm").noneMatch(choices::containsKey)) {
                    throw refusal("leaves out the model's layers after its pooling", "dense");
                }
                if (!model.settings().standard().text().isEmpty()) {
                    throw refusal("leaves out the model's default prompt", null);
                }
            }
            case "CrossEncoder", "QuestionAnswering" -> {
                OwnTranslators.require(
                        model,
                        "read pairs",
                        kind.equals("CrossEncoder") ? Task.SEQUENCES : Task.ANSWERS);
                checkTokenTypes();
            }
            case "TextClassification", "ZeroShotClassification" ->
                    OwnTranslators.require(model, "classify", Task.SEQUENCES);
            case "TokenClassification" ->
                    OwnTranslators.require(model, "label tokens", Task.TOKENS);
            case "FillMask" ->
                    throw refusal(
                            "cannot read this model's logits with a tokenizer of its own", null);
            default -> {}
        }
        if (tokenizer != null) {
            Object encoding = probe(tokenizer);
            long real = Arrays.stream((long[]) call(encoding, "getAttentionMask")).sum();
            long[] ids = Arrays.copyOf((long[]) call(encoding, "getIds"), (int) real);
            if (!Arrays.equals(
                    ids,
                    model.tokenizer()
                            .encode(PROBE, (Integer) call(tokenizer, "getMaxLength"))
                            .ids())) {
                throw refusal(
                        "reads only tokenizer.json, which lacks settings of the model",
                        "tokenizerPath");
            }
        }
    }

    private void checkTokenTypes() throws ReflectiveOperationException {
        if (List.of("CrossEncoder", "QuestionAnswering").contains(kind)
                && model.block().hasTokenTypes()
                && field(translator, "includeTokenTypes").equals(false)
                && stated.flag("includeTokenTypes") == null) {
            throw refusal(
                    "leaves out the token types that the model needs", "includeTokenTypes to true");
        }
    }

    private IllegalArgumentException refusal(String fault, String argument) {
        return new IllegalArgumentException(
                "DJL's "
                        + kind
                        + "Translator "
                        + fault
                        + ": "
                        + (argument == null
                                ? ""
                                : "set the argument "
                                        + argument
                                        + " (in Criteria, or with the model's setProperty), or ")
                        + "name no translator, to get the model's own");
    }
}
