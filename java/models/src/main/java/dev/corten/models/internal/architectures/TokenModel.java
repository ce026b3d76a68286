package dev.corten.models.internal.architectures;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import com.google.gson.JsonObject;

import dev.corten.models.Precision;
import dev.corten.models.internal.weights.PretrainedBlock;

import java.util.List;
import java.util.Map;
import java.util.function.BinaryOperator;

/**
 * A whole model. It takes token ids, then optionally an attention mask and token types, each
 * (batch, tokens) or (tokens). Its children work on (tokens, width).
 */
public abstract class TokenModel extends PretrainedBlock {

    public static final List<String> INPUT_NAMES =
            List.of("input_ids", "attention_mask", "token_type_ids");

    /** The names of the parameters with which a whole model begins, and with which a head does. */
    public static final List<String> FIRST_WEIGHTS = List.of("word_embeddings", "words");

    public static final List<String> FIRST_HEAD_WEIGHTS =
            List.of("poolerWeight", "classifierWeight");

    final TokenLimits limits;
    private final int width;

    TokenModel(Precision precision, TokenLimits limits, int width) {
        super(precision);
        this.limits = limits;
        this.width = width;
    }

    public abstract Task task();

    /** The names of a classifier's outputs. */
    public List<String> labels() {
        return List.of();
    }

    /** Returns new float32 arrays, named as in a checkpoint of transformers. */
    public abstract Map<String, NDArray> export();

    /** Brings the folder's {@code config.json} up to date. Returns false if the head is another. */
    public abstract boolean describe(JsonObject config);

    /** Gives a model with hidden states what makes a sentence's vector of them and the mask. */
    public void poolWith(BinaryOperator<NDArray> pooling) {}

    /** Whether the second text of a pair must be marked as such. */
    public final boolean hasTokenTypes() {
        return limits.types() > 1;
    }

    /** The most tokens that a sequence can have. */
    public final int maxTokens() {
        return limits.maxTokens();
    }

    /** The size of a hidden state. */
    public final int width() {
        return width;
    }

    @Override
    protected void beforeInitialize(Shape... inputShapes) {
        // DJL pairs each name with a shape, and a trainer may pass fewer than three.
        inputNames = INPUT_NAMES.subList(0, Math.min(3, inputShapes.length));
        super.beforeInitialize(inputShapes);
    }

    @Override
    protected void initializeChildBlocks(NDManager manager, DataType type, Shape... inputShapes) {
        children.values().forEach(child -> child.initialize(manager, type, new Shape(-1, width)));
    }
}
