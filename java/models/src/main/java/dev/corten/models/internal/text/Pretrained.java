package dev.corten.models.internal.text;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;

import dev.corten.models.internal.architectures.TextBlock;
import dev.corten.models.internal.checkpoints.ModelFolder;

import java.io.IOException;

/**
 * A loaded Hugging Face model. Its parts for text are refused only when they are needed, since a
 * program may bring its own.
 */
public final class Pretrained<B extends TextBlock> {

    private final ModelFolder folder;
    private final B block;
    private final NDManager manager;

    private SentenceModules modules;
    private Exception modulesFault;
    private TextSettings settings;
    private TextTokenizer tokenizer;

    public Pretrained(ModelFolder folder, B block, NDManager manager) {
        this.folder = folder;
        this.block = block;
        this.manager = manager;
        if (!block.generates() && block.task().givesStates()) {
            try {
                modules = SentenceModules.read(folder, block.width(), manager);
            } catch (IOException | MalformedModelException e) {
                modulesFault = e;
            }
            block.poolWith(
                    (states, mask) -> {
                        if (modules == null) {
                            throw new IllegalStateException(
                                    modulesFault.getMessage(), modulesFault);
                        }
                        return modules.embed(states, mask, 0);
                    });
        }
    }

    public ModelFolder folder() {
        return folder;
    }

    public B block() {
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
}
