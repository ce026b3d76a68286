package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDManager;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.translate.Translator;

import dev.corten.internal.CortenModel;
import dev.corten.internal.FolderModel;
import dev.corten.models.internal.translators.DjlTranslators;

import org.slf4j.LoggerFactory;

import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;

/**
 * A loaded Hugging Face model. Its parts for text are refused only when they are needed, since a
 * program may bring its own.
 */
public final class Pretrained implements FolderModel {

    private final ModelFolder folder;
    private final TokenModel block;
    private final LoadOptions options;
    private final boolean hasWeights;
    private final NDManager manager;
    private final DjlTranslators translators = new DjlTranslators(this);

    private SentenceModules modules;
    private Exception modulesFault;
    private TextSettings settings;
    private TextTokenizer tokenizer;

    Pretrained(
            ModelFolder folder,
            TokenModel block,
            LoadOptions options,
            boolean hasWeights,
            NDManager manager) {
        this.folder = folder;
        this.block = block;
        this.options = options;
        this.hasWeights = hasWeights;
        this.manager = manager;
        if (block instanceof BertEncoder encoder && block.task().givesStates()) {
            try {
                modules = SentenceModules.read(folder, block.width(), manager);
            } catch (IOException | MalformedModelException e) {
                modulesFault = e;
            }
            encoder.poolWith(
                    (states, mask) -> {
                        if (modules == null) {
                            throw new IllegalStateException(
                                    modulesFault.getMessage(), modulesFault);
                        }
                        return modules.embed(states, mask, 0);
                    });
        }
    }

    /** Returns null unless the model's block is the one that Corten read from a folder. */
    public static Pretrained of(Model model) throws MalformedModelException {
        Model own = model instanceof ZooModel<?, ?> zoo ? zoo.getWrappedModel() : model;
        return own instanceof CortenModel corten && corten.folderModel() instanceof Pretrained found
                ? found
                : null;
    }

    public ModelFolder folder() {
        return folder;
    }

    @Override
    public TokenModel block() {
        return block;
    }

    public SentenceModules modules() throws IOException, MalformedModelException {
        if (modulesFault instanceof IOException fault) {
            throw new IOException(fault.getMessage(), fault);
        }
        if (modules == null) {
            throw new MalformedModelException(
                    modulesFault != null
                            ? modulesFault.getMessage()
                            : folder.path()
                                    + " is not an encoder without a head, so it cannot embed",
                    modulesFault);
        }
        return modules;
    }

    public synchronized TextSettings settings() throws MalformedModelException {
        if (settings == null) {
            settings = new TextSettings(folder, block.maxTokens());
        }
        return settings;
    }

    public boolean hasTokenizer() {
        return TextTokenizer.isIn(folder);
    }

    /** It closes with the model. */
    public synchronized TextTokenizer tokenizer() throws IOException, MalformedModelException {
        if (tokenizer == null) {
            tokenizer = settings().readTokenizer();
            manager.attachInternal(NDManager.nextUid(), tokenizer);
        }
        return tokenizer;
    }

    @Override
    public boolean hasWeights() {
        return hasWeights;
    }

    @Override
    public boolean recognizes(DataInputStream parameters) throws IOException {
        return block.recognizes(parameters);
    }

    @Override
    public Map<String, String> options() {
        return options.structure();
    }

    @Override
    public void describeIn(Path target) throws IOException {
        Export.describe(this, target);
    }

    /** Criteria has no other step at which it would report a malformed model as one. */
    @Override
    public void checkFor(Map<String, String> arguments)
            throws IOException, MalformedModelException {
        if (arguments.containsKey("translatorFactory") && hasTokenizer()) {
            try {
                tokenizer();
            } catch (UnsupportedSettingException e) {
                LoggerFactory.getLogger(Pretrained.class)
                        .debug("Only another tokenizer can serve", e);
            }
        }
    }

    @Override
    public <I, O> Translator<I, O> serve(Translator<I, O> given, Map<String, String> arguments) {
        return translators.serve(given, arguments);
    }
}
