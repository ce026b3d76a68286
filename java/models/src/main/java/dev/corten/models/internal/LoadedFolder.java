package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.nn.Block;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.translate.Translator;

import dev.corten.internal.CortenModel;
import dev.corten.internal.FolderModel;
import dev.corten.models.internal.checkpoints.UnsupportedSettingException;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.translators.DjlTranslators;

import org.slf4j.LoggerFactory;

import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/** A Hugging Face model as the engine's {@code Model} holds it. */
public record LoadedFolder(
        Pretrained model,
        DjlTranslators translators,
        Map<String, String> options,
        boolean hasWeights)
        implements FolderModel {

    /** Returns null unless the model's block is the one that Corten read from a folder. */
    public static Pretrained in(Model model) throws MalformedModelException {
        Model own = model instanceof ZooModel<?, ?> zoo ? zoo.getWrappedModel() : model;
        return own instanceof CortenModel corten
                        && corten.folderModel() instanceof LoadedFolder found
                ? found.model
                : null;
    }

    @Override
    public Block block() {
        return model.block();
    }

    @Override
    public boolean recognizes(DataInputStream parameters) throws IOException {
        return model.block().recognizes(parameters);
    }

    @Override
    public void describeIn(Path target) throws IOException {
        Export.describe(model, target);
    }

    /** Criteria has no other step at which it would report a malformed model as one. */
    @Override
    public void checkFor(Map<String, String> arguments)
            throws IOException, MalformedModelException {
        if (arguments.containsKey("translatorFactory") && model.hasTokenizer()) {
            try {
                model.tokenizer();
            } catch (UnsupportedSettingException e) {
                LoggerFactory.getLogger(LoadedFolder.class)
                        .debug("Only another tokenizer can serve", e);
            }
        }
    }

    @Override
    public <I, O> Translator<I, O> serve(Translator<I, O> given, Map<String, String> arguments) {
        return translators.serve(given, arguments);
    }
}
