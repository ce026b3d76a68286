package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.nn.Block;

import java.util.List;
import java.util.function.BinaryOperator;

/**
 * What the text classes need of a model. It takes token ids, then optionally an attention mask and
 * token types, each (batch, tokens).
 */
public interface TextBlock extends Block {

    List<String> INPUT_NAMES = List.of("input_ids", "attention_mask", "token_type_ids");

    Task task();

    /** The names of a classifier's outputs. */
    default List<String> labels() {
        return List.of();
    }

    /** Whether it is a decoder with its head. */
    default boolean generates() {
        return false;
    }

    /** Gives a model with hidden states what makes a sentence's vector of them and the mask. */
    default void poolWith(BinaryOperator<NDArray> pooling) {}

    /** Whether a text's output depends on the others in its batch. */
    default boolean mixesTexts() {
        return false;
    }

    /** Whether the second text of a pair must be marked as such. */
    boolean hasTokenTypes();

    /** The most tokens that a sequence can have. */
    int maxTokens();

    /** The size of a hidden state. */
    int width();
}
