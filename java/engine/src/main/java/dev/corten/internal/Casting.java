package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;

import dev.corten.internal.onnx.OnnxBlock;

import java.util.ArrayList;
import java.util.List;

/** Changes the dtype of a block's weights. DJL's own blocks cannot do that themselves. */
public final class Casting {

    /** A block that has its own way to store weights in fewer bits. */
    public interface Castable {

        /** Returns what casts the block and its children, or throws if they cannot be. */
        Runnable planCast(DataType type);
    }

    private Casting() {}

    /** Nothing changes if a part is refused. */
    static void cast(Block block, DataType type) {
        List<Runnable> steps = new ArrayList<>();
        plan(block, type, steps);
        steps.forEach(Runnable::run);
    }

    private static void plan(Block block, DataType type, List<Runnable> steps) {
        if (block instanceof OnnxBlock own) {
            steps.add(own.planCast(type));
            return;
        }
        if (block instanceof Castable own) {
            steps.add(own.planCast(type));
            return;
        }
        for (Parameter parameter : block.getDirectParameters().values()) {
            if (!type.isFloating()) {
                throw new IllegalArgumentException(
                        "cast: the parameter '"
                                + parameter.getName()
                                + "' of "
                                + block.getClass().getSimpleName()
                                + " needs a floating-point type, not "
                                + type);
            }
            if (parameter.isInitialized() && parameter.getArray().getDataType().isFloating()) {
                NDArray array = parameter.getArray();
                steps.add(() -> array.intern(array.toType(type, false)));
            }
        }
        block.getChildren().values().forEach(child -> plan(child, type, steps));
    }
}
