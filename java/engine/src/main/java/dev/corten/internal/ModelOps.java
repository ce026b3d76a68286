package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.FusedActivation;
import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Codes.UnaryOp;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Native;

import java.util.Arrays;
import java.util.function.ToLongFunction;

/** The operations that only the model classes use. Results belong to the first array's manager. */
public final class ModelOps {

    /** The rows in each panel of a coded matrix. */
    public static final int PANEL_ROWS = 16;

    /** The rows of a coded matrix are whole groups of this length. */
    public static final int GROUP = 32;

    private ModelOps() {}

    /** Gives the array that a native makes on the CPU to a manager, on that manager's device. */
    public static NDArray adopt(NDManager owner, ToLongFunction<long[]> call) {
        return Calls.created(owner, call);
    }

    /**
     * For a weight or a cache, which takes no more memory than its size, and none once it is
     * closed.
     */
    public static NDArray lastingZeros(NDManager owner, Shape shape, DataType type) {
        return adopt(
                owner, none -> Native.lastingZeros(shape.getShape(), DataTypes.toNative(type)));
    }

    static UnaryOp op(FusedActivation activation) {
        return activation == FusedActivation.NONE ? null : UnaryOp.valueOf(activation.name());
    }

    /** Returns the panels of a matrix in 4, 5, 6 or 8 bits. */
    public static NDArray encode(NDArray matrix, int bits) {
        return Calls.array(matrix, x -> Native.encodeWeight(x, bits));
    }

    /** Returns 0 if the array holds no coded matrix of that shape. */
    public static int codedBits(NDArray panels, Shape shape) {
        return Calls.value(h -> Native.codedBits(h[0], shape.head(), shape.tail()), panels);
    }

    /** Returns float32 rows. */
    public static NDArray codedRows(NDArray indices, NDArray panels, Shape shape) {
        return Calls.array(
                indices,
                panels,
                (at, own) -> Native.codedRows(at, own, shape.head(), shape.tail()));
    }

    /**
     * A linear layer. The arrays may be null.
     *
     * @param first with the next two, the parts in which a precision holds the weight
     */
    public record Linear(NDArray first, NDArray second, NDArray third, NDArray bias, long outputs) {

        /** As {@code Ops.linear}. */
        public NDArray apply(NDArray x, FusedActivation activation, NDArray residual) {
            UnaryOp op = op(activation);
            return Calls.array(
                    h -> Native.project(h[0], h[1], h[2], h[3], h[4], h[5], op, outputs),
                    x,
                    first,
                    second,
                    third,
                    bias,
                    residual);
        }
    }

    /** Returns the activation of each row's first half, times its second. */
    public static NDArray gated(NDArray x, FusedActivation activation) {
        return Calls.array(x, own -> Native.gated(own, op(activation)));
    }

    /**
     * How rows of queries, keys and values side by side become heads. The arrays may be null.
     *
     * @param spans those of a rotary embedding
     * @param gains multiply each query's features at the end
     */
    public record Heads(
            int queries,
            int keys,
            NDArray queryNorm,
            NDArray keyNorm,
            double epsilon,
            NDArray spans,
            NDArray gains) {

        private NDArray[] operands(NDArray projected) {
            return new NDArray[] {projected, queryNorm, keyNorm, spans, gains};
        }

        private static long[] extras(long[] handles) {
            return Arrays.copyOfRange(handles, 1, handles.length);
        }

        /** Returns the queries, keys and values as (heads, tokens, width). */
        public NDList split(NDArray projected) {
            return Calls.list(
                    h -> Native.splitHeads(h[0], extras(h), queries, keys, epsilon),
                    operands(projected));
        }

        /**
         * Returns the attention within each of some sequences, as (tokens, heads × width).
         *
         * @param reach how far a query sees, or -1
         */
        public NDArray mix(
                NDArray projected, double scale, int reach, boolean causal, int[] lengths) {
            long[] wide = new long[lengths.length];
            Arrays.setAll(wide, at -> lengths[at]);
            return Calls.array(
                    h ->
                            Native.mixHeads(
                                    h[0], extras(h), queries, keys, epsilon, scale, reach, causal,
                                    wide),
                    operands(projected));
        }
    }
}
