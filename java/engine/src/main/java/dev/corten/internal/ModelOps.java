package dev.corten.internal;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.FusedActivation;
import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Codes.UnaryOp;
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

    private static UnaryOp op(FusedActivation activation) {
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

    /** As {@code Ops.linear}, for a matrix of float32 rows. */
    public static NDArray codedLinear(
            NDArray x,
            NDArray panels,
            Shape shape,
            NDArray bias,
            FusedActivation activation,
            NDArray residual) {
        return Calls.array(
                h ->
                        Native.codedLinear(
                                h[0], h[1], h[2], h[3], op(activation), shape.head(), shape.tail()),
                x,
                panels,
                bias,
                residual);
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

        private static final int OPERANDS = 5;

        private NDArray[] operands(NDArray projected, int more) {
            return Arrays.copyOf(
                    new NDArray[] {projected, queryNorm, keyNorm, spans, gains}, OPERANDS + more);
        }

        private static long[] extras(long[] handles) {
            return Arrays.copyOfRange(handles, 1, OPERANDS);
        }

        /** Returns the queries, keys and values as (heads, tokens, width). */
        public NDList split(NDArray projected) {
            return Calls.list(
                    h -> Native.splitHeads(h[0], extras(h), queries, keys, epsilon),
                    operands(projected, 0));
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
                    operands(projected, 0));
        }

        /**
         * Writes each sequence's keys and values into its cache, from its position on, and returns
         * its causal attention to that as (tokens, heads × width).
         *
         * @param reach how far back a query sees, or -1
         * @param caches each (2 × key heads, room, width), which grows as needed
         */
        public NDArray attend(
                NDArray projected,
                double scale,
                int reach,
                NDArray[] caches,
                long[] positions,
                long[] lengths) {
            NDArray[] operands = operands(projected, caches.length);
            System.arraycopy(caches, 0, operands, OPERANDS, caches.length);
            return Calls.array(
                    h ->
                            Native.attendCached(
                                    h[0],
                                    extras(h),
                                    queries,
                                    keys,
                                    epsilon,
                                    scale,
                                    reach,
                                    Arrays.copyOfRange(h, OPERANDS, h.length),
                                    positions,
                                    lengths),
                    operands);
        }
    }
}
