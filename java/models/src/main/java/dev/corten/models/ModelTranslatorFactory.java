package dev.corten.models;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.modality.Classifications;
import ai.djl.modality.Input;
import ai.djl.modality.Output;
import ai.djl.modality.nlp.qa.QAInput;
import ai.djl.modality.nlp.translator.NamedEntity;
import ai.djl.translate.DefaultTranslatorFactory;
import ai.djl.translate.TranslateException;
import ai.djl.translate.Translator;
import ai.djl.translate.TranslatorFactory;
import ai.djl.util.Pair;
import ai.djl.util.StringPair;

import dev.corten.models.internal.LoadedFolder;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.translators.OwnTranslators;

import java.io.IOException;
import java.io.Serializable;
import java.lang.reflect.Type;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;

/**
 * Supplies the translator for a Hugging Face model's task, with the model's own tokenizer, pooling,
 * length and labels. {@code Criteria} uses it for a local folder where no translator is named.
 */
public final class ModelTranslatorFactory implements TranslatorFactory, Serializable {

    private static final long serialVersionUID = 1L;

    private interface Maker {
        Translator<?, ?> make(OwnTranslators own) throws IOException, MalformedModelException;
    }

    private static final Map<Pair<Type, Type>, Maker> MAKERS =
            Map.of(
                    new Pair<>(String.class, float[].class), OwnTranslators::embedding,
                    new Pair<>(StringPair.class, float[].class), OwnTranslators::scoring,
                    new Pair<>(String.class, Classifications.class), OwnTranslators::classifying,
                    new Pair<>(StringPair.class, Classifications.class),
                            OwnTranslators::classifyingPairs,
                    new Pair<>(String.class, NamedEntity[].class), OwnTranslators::labellingTokens,
                    new Pair<>(QAInput.class, String.class), OwnTranslators::answering,
                    new Pair<>(Input.class, Output.class), OwnTranslators::serving);

    /** DJL also calls this, when it is given the class's name. */
    public ModelTranslatorFactory() {}

    @Override
    public Set<Pair<Type, Type>> getSupportedTypes() {
        return MAKERS.keySet();
    }

    @Override
    @SuppressWarnings("unchecked")
    public <I, O> Translator<I, O> newInstance(
            Class<I> input, Class<O> output, Model model, Map<String, ?> arguments)
            throws TranslateException {
        try {
            Pretrained<?> pretrained = LoadedFolder.in(model);
            Maker maker = MAKERS.get(new Pair<Type, Type>(input, output));
            boolean servesArrays =
                    input == Input.class
                            && (arguments.containsKey("translator")
                                    || pretrained == null
                                    || !pretrained.hasTokenizer()
                                    || pretrained.block().generates());
            return pretrained == null || maker == null || servesArrays
                    ? djlsOwn(input, output, model, arguments)
                    : (Translator<I, O>) maker.make(new OwnTranslators(pretrained, arguments));
        } catch (IOException | MalformedModelException e) {
            // Criteria would bury a TranslateException under two that say that no model was found.
            throw new IllegalArgumentException(e.getMessage(), e);
        }
    }

    /** What DJL would do without Corten, for another engine's model or a block built in Java. */
    private static <I, O> Translator<I, O> djlsOwn(
            Class<I> input, Class<O> output, Model model, Map<String, ?> arguments)
            throws TranslateException {
        Map<String, ?> others = new HashMap<>(arguments);
        others.remove("translatorFactory");
        Translator<I, O> translator =
                new DefaultTranslatorFactory().newInstance(input, output, model, others);
        if (translator == null) {
            throw new TranslateException(
                    "only a Hugging Face model that Corten loaded supplies a translator from "
                            + input.getSimpleName()
                            + " to "
                            + output.getSimpleName()
                            + ": name one");
        }
        return translator;
    }
}
