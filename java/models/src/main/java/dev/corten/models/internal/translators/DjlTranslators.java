package dev.corten.models.internal.translators;

import ai.djl.MalformedModelException;
import ai.djl.modality.nlp.translator.NamedEntity;
import ai.djl.translate.Translator;

import dev.corten.models.internal.text.Pretrained;

import java.io.IOException;
import java.util.Collections;
import java.util.Map;
import java.util.Optional;
import java.util.WeakHashMap;

/**
 * DJL's Hugging Face translators read few of a model's settings, and leave out token types. So the
 * model's own translator does their job, with the choices that were made for theirs. Corten does
 * not depend on their library, and they have no getters, so they are read by reflection.
 */
public final class DjlTranslators {

    private static final String SERVING = NamedEntity.class.getPackageName();

    private final Pretrained<?> model;

    /** Programs make a predictor for each request. Empty stands for the translator itself. */
    private final Map<Translator<?, ?>, Optional<Translator<?, ?>>> served =
            Collections.synchronizedMap(new WeakHashMap<>());

    public DjlTranslators(Pretrained<?> model) {
        this.model = model;
    }

    private static boolean isOfHuggingFace(Object translator) {
        return translator.getClass().getPackageName().endsWith(".huggingface.translator");
    }

    @SuppressWarnings("unchecked")
    public <I, O> Translator<I, O> serve(
            Translator<I, O> given, Map<String, String> arguments, boolean isWrapped) {
        String name = given == null ? "" : given.getClass().getName();
        boolean isServing = name.startsWith(SERVING) && name.endsWith("ServingTranslator");
        if (!isServing && (given == null || !isOfHuggingFace(given))) {
            return given;
        }
        Optional<Translator<?, ?>> own = isWrapped ? null : served.get(given);
        if (own == null) {
            try {
                own =
                        isServing
                                ? serving(given, arguments, isWrapped)
                                : new DjlTranslator(model, given, arguments).replacement(isWrapped);
            } catch (IOException | MalformedModelException e) {
                throw new IllegalArgumentException(e.getMessage(), e);
            } catch (ReflectiveOperationException e) {
                throw new IllegalArgumentException(
                        "Corten cannot read the settings of this release's "
                                + name
                                + ": name no translator, to get the model's own",
                        e);
            }
            if (!isWrapped) {
                served.put(given, own);
            }
        }
        return (Translator<I, O>) own.orElse(given);
    }

    /** A translator of requests wraps that of its task. */
    private Optional<Translator<?, ?>> serving(
            Translator<?, ?> given, Map<String, String> arguments, boolean isWrapped)
            throws ReflectiveOperationException {
        Translator<?, ?> inner = (Translator<?, ?>) DjlTranslator.field(given, "translator");
        Translator<?, ?> own = serve(inner, arguments, isWrapped);
        return own == inner
                ? Optional.empty()
                : Optional.of(given.getClass().getConstructor(Translator.class).newInstance(own));
    }
}
