package dev.corten.models.internal.chat;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import dev.corten.internal.ModelOps;
import dev.corten.internal.bridge.NativeText;
import dev.corten.internal.lifetimes.NativeObject;
import dev.corten.models.internal.text.TextTokenizer;

/** Keeps a model's replies within JSON schemas. Its vocabulary is made ready at the first. */
public final class Schemas implements AutoCloseable {

    private final TextTokenizer tokenizer;
    private final int size;
    private final long end;
    private NativeObject vocabulary;

    /** For so many logits. {@code end} is the token that follows a whole value, or -1. */
    public Schemas(TextTokenizer tokenizer, int size, long end) {
        this.tokenizer = tokenizer;
        this.size = size;
        this.end = end;
    }

    public Constraint constrain(String schema) {
        return new Constraint(
                new NativeObject(
                        "the schema",
                        vocabulary().use(own -> NativeText.newConstraint(own, schema))),
                size);
    }

    private synchronized NativeObject vocabulary() {
        if (vocabulary == null) {
            vocabulary = tokenizer.newVocabulary(size, end);
        }
        return vocabulary;
    }

    @Override
    public synchronized void close() {
        if (vocabulary != null) {
            vocabulary.close();
        }
    }

    /** How far one reply has come. */
    public record Constraint(NativeObject state, int size) implements AutoCloseable {

        /** Returns (1, vocabulary) booleans. */
        public NDArray allowed(NDManager owner) {
            return ModelOps.adopt(
                    owner, none -> state.use(own -> NativeText.allowedTokens(own, size)));
        }

        public void accept(long token) {
            state.use(
                    own -> {
                        NativeText.acceptToken(own, token);
                        return null;
                    });
        }

        @Override
        public void close() {
            state.close();
        }
    }
}
