package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Block;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.translate.Translator;

import dev.corten.internal.CortenModel;
import dev.corten.internal.FolderModel;
import dev.corten.models.internal.architectures.TokenModel;
import dev.corten.models.internal.checkpoints.UnsupportedSettingException;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.translators.DjlTranslators;
import dev.corten.models.internal.weights.PretrainedBlock;

import org.slf4j.LoggerFactory;

import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/** A Hugging Face model as the engine's {@code Model} holds it. */
public record LoadedFolder(
        Pretrained<TokenModel> model,
        DjlTranslators translators,
        NDManager manager,
        boolean leavesOutHead)
        implements FolderModel {

    /** Returns null unless the model's block is the one that Corten read from a folder. */
    public static Pretrained<TokenModel> in(Model model) throws MalformedModelException {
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
    public void readWhole(DataInputStream parameters) throws IOException, MalformedModelException {
        model.block().load(manager, parameters, this::checkNothingIsLeft);
    }

    private void checkNothingIsLeft(DataInputStream rest)
            throws IOException, MalformedModelException {
        rest.mark(1);
        if (rest.read() >= 0) {
            rest.reset();
            String next = PretrainedBlock.firstNameIn(rest);
            if (!leavesOutHead || !TokenModel.FIRST_HEAD_WEIGHTS.contains(next)) {
                throw new MalformedModelException(
                        "it has more weights than the model's settings imply, from '"
                                + next
                                + "' on");
            }
        }
    }

    @Override
    public String describeIn(Path target) throws IOException {
        return Export.describe(model, target);
    }

    @Override
    public boolean isDescribedIn(Path folder, String settings)
            throws IOException, MalformedModelException {
        return Export.isDescribedIn(model, Export.settingsIn(folder, settings));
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
    public <I, O> Translator<I, O> serve(
            Translator<I, O> given, Map<String, String> arguments, boolean isWrapped) {
        return translators.serve(given, arguments, isWrapped);
    }
}
