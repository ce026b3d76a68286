package dev.corten.internal;

import ai.djl.ndarray.NDArray;

import dev.corten.FusedActivation;
import dev.corten.internal.ModelOps.Heads;
import dev.corten.internal.ModelOps.Linear;
import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Native;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * Layers of a decoder that run in one call. A call for each operation would keep the JIT compiler
 * busy for seconds, on a core that the products need.
 */
public final class DecoderLayers {

    private static final int NUMBERS = 9;

    /** Two linear layers between RMS norms, of which the last may be null. */
    public record Branch(NDArray firstNorm, Linear opening, Linear closing, NDArray lastNorm) {}

    /**
     * One of the layers.
     *
     * @param reach how far back a query sees, or -1
     */
    public record Layer(
            Branch attention, Heads heads, double scale, int reach, Branch feedForward) {}

    private final NDArray[] arrays;
    private final long[] numbers;
    private final FusedActivation activation;

    public DecoderLayers(List<Layer> layers, FusedActivation activation) {
        List<NDArray> all = new ArrayList<>();
        numbers = new long[NUMBERS * layers.size()];
        for (int at = 0; at < layers.size(); at++) {
            Layer layer = layers.get(at);
            Heads heads = layer.heads;
            Collections.addAll(
                    all, heads.queryNorm(), heads.keyNorm(), heads.spans(), heads.gains());
            int next = NUMBERS * at;
            for (Branch branch : List.of(layer.attention, layer.feedForward)) {
                Collections.addAll(all, branch.firstNorm, branch.lastNorm);
                for (Linear own : List.of(branch.opening, branch.closing)) {
                    Collections.addAll(all, own.first(), own.second(), own.third(), own.bias());
                    numbers[next++] = own.outputs();
                }
            }
            long[] others = {
                heads.queries(),
                heads.keys(),
                layer.reach,
                Double.doubleToLongBits(layer.scale),
                Double.doubleToLongBits(heads.epsilon())
            };
            System.arraycopy(others, 0, numbers, next, others.length);
        }
        arrays = all.toArray(new NDArray[0]);
        this.activation = activation;
    }

    /**
     * Takes (tokens, width) rows of several texts through the layers in a range. Each text's keys
     * and values are written into its caches, from its position on.
     *
     * @param caches for each text, the (2 × key heads, room, width) of every layer, which grow as
     *     needed
     */
    public NDArray apply(
            NDArray x, int from, int to, NDArray[][] caches, long[] positions, long[] lengths) {
        int each = arrays.length / (numbers.length / NUMBERS);
        int end = 1 + each * (to - from);
        NDArray[] operands = new NDArray[end + caches.length * (to - from)];
        operands[0] = x;
        System.arraycopy(arrays, each * from, operands, 1, end - 1);
        for (int at = 0; end + at < operands.length; at++) {
            operands[end + at] = caches[at % caches.length][from + at / caches.length];
        }
        long[] own = Arrays.copyOfRange(numbers, NUMBERS * from, NUMBERS * to);
        return Calls.array(
                h ->
                        Native.decoderLayers(
                                h[0],
                                Arrays.copyOfRange(h, 1, end),
                                own,
                                ModelOps.op(activation),
                                Arrays.copyOfRange(h, end, h.length),
                                positions,
                                lengths),
                operands);
    }
}
