package dev.corten.models.internal;

import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

/**
 * A whole model. It takes token ids, then optionally an attention mask and token types, each
 * (batch, tokens) or (tokens). Its children work on (tokens, width).
 */
public abstract class TokenModel extends PretrainedBlock {

    final TokenLimits limits;
    private final int width;

    TokenModel(TokenLimits limits, int width) {
        this.limits = limits;
        this.width = width;
    }

    /** The most tokens that a sequence can have. */
    public final int maxTokens() {
        return limits.positions() - limits.firstPosition();
    }

    /** The size of a hidden state. */
    public final int width() {
        return width;
    }

    @Override
    protected void beforeInitialize(Shape... inputShapes) {
        // DJL pairs each name with a shape, and a trainer may pass fewer than three.
        inputNames = PackedTokens.INPUT_NAMES.subList(0, Math.min(3, inputShapes.length));
        super.beforeInitialize(inputShapes);
    }

    @Override
    protected void initializeChildBlocks(NDManager manager, DataType type, Shape... inputShapes) {
        children.values().forEach(child -> child.initialize(manager, type, new Shape(-1, width)));
    }
}
