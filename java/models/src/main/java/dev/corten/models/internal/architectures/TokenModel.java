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

/**
 * A whole model. It takes token ids, then optionally an attention mask and token types, each
 * (batch, tokens) or (tokens). Its children work on (tokens, width).
 */
public abstract class TokenModel extends PretrainedBlock implements TextBlock {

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

    /** Returns new float32 arrays, named as in a checkpoint of transformers. */
    public abstract Map<String, NDArray> export();

    /** Brings the folder's {@code config.json} up to date. Returns false if the head is another. */
    public abstract boolean describe(JsonObject config);

    @Override
    public final boolean hasTokenTypes() {
        return limits.types() > 1;
    }

    @Override
    public final int maxTokens() {
        return limits.maxTokens();
    }

    @Override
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
