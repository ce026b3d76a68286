package dev.corten.models.internal.architectures;

import java.util.List;
import java.util.Locale;

/** What a model's head does, with the ends of the names of such classes in transformers. */
public enum Task {
    NONE("Model"),
    SEQUENCES("ForSequenceClassification"),
    TOKENS("ForTokenClassification"),
    ANSWERS("ForQuestionAnswering"),
    /** Predicts the vocabulary's tokens. */
    WORDS("ForMaskedLM", "ForPreTraining", "LMHeadModel", "ForCausalLM");

    final List<String> suffixes;

    Task(String... suffixes) {
        this.suffixes = List.of(suffixes);
    }

    static Task ofClass(String architecture) {
        for (Task task : List.of(SEQUENCES, TOKENS, ANSWERS, WORDS)) {
            if (task.suffixes.stream().anyMatch(architecture::endsWith)) {
                return task;
            }
        }
        return NONE;
    }

    /** For the option {@code head}. */
    static Task named(String name) {
        for (Task task : List.of(NONE, SEQUENCES, TOKENS, ANSWERS)) {
            if (task.toString().equals(name)) {
                return task;
            }
        }
        throw new IllegalArgumentException(
                "the option head can be none, sequences, tokens or answers, not '" + name + "'");
    }

    boolean hasLabels() {
        return this == SEQUENCES || this == TOKENS;
    }

    /** Whether the model's first output is its hidden states. */
    public boolean givesStates() {
        return this == NONE || this == WORDS;
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
