package dev.corten.gpu;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;

import dev.corten.AttentionOptions;
import dev.corten.Ops;
import dev.corten.testing.Shim;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Compares each of a GPU's ways to attend with the CPU. */
class GpuAttentionTest extends WithGpu {

    private static final AttentionOptions PLAIN = AttentionOptions.DEFAULT.withScale(1);
    private static final AttentionOptions CAUSAL = PLAIN.withCausal(true);

    private static double tolerance(DataType type) {
        return type == DataType.BFLOAT16 ? 8e-3 : type == DataType.FLOAT16 ? 1e-3 : 1e-5;
    }

    /** With the tokens outermost, as a projection leaves them. */
    private void check(
            DataType type,
            AttentionOptions options,
            long[] heads,
            long queries,
            long keys,
            long width) {
        assertAgree(
                tolerance(type),
                on ->
                        Ops.attention(
                                large(on, type, heads[0], queries, heads[1], width).swapAxes(1, 2),
                                large(on, type, heads[0], keys, heads[2], width).swapAxes(1, 2),
                                large(on, type, heads[0], heads[2], keys, width + 1),
                                options));
    }

    @ParameterizedTest
    @CsvSource({
        "FLOAT32, 70, 70, 16",
        "FLOAT32, 5, 300, 130",
        "FLOAT32, 40, 33, 3",
        "FLOAT32, 17, 130, 131",
        "FLOAT64, 20, 40, 5",
        "FLOAT16, 20, 70, 40",
        "FLOAT16, 256, 261, 8",
        "FLOAT16, 140, 90, 63",
        "BFLOAT16, 30, 200, 120",
        "FLOAT16, 256, 261, 128"
    })
    void overSeveralRoundsOfKeys(DataType type, long queries, long keys, long width) {
        check(type, PLAIN, new long[] {1, 4, 2}, queries, keys, width);
        check(type, CAUSAL, new long[] {2, 1, 1}, queries, keys, width);
    }

    @Test
    void sequencesDoNotSeeEachOther() {
        long[] heads = {1, 2, 1};
        check(DataType.FLOAT32, PLAIN.withSequenceLengths(3, 0, 70, 1, 60), heads, 134, 134, 8);
        check(DataType.FLOAT32, CAUSAL.withSequenceLengths(3, 0, 70, 1, 60), heads, 134, 134, 8);
        check(DataType.BFLOAT16, CAUSAL.withSequenceLengths(250, 270), heads, 520, 520, 8);
        check(DataType.FLOAT16, PLAIN.withSequenceLengths(3, 0, 70, 1, 60), heads, 134, 134, 8);
        check(
                DataType.BFLOAT16,
                CAUSAL.withSequenceLengths(250, 270),
                new long[] {1, 1, 1},
                520,
                520,
                128);
    }

    @ParameterizedTest
    @CsvSource({"FLOAT32, 3", "FLOAT32, 70", "BFLOAT16, 256"})
    void aHiddenKeySpreadsNoNan(DataType type, long queries) {
        assertAgree(
                tolerance(type),
                on -> {
                    NDArray keys = large(cpu, type, 1, 90, 8);
                    keys.set(new NDIndex("0, 40"), Float.NaN);
                    NDArray mask = uniform(cpu, queries, 90).gt(0);
                    mask.set(new NDIndex("1"), 0);
                    mask.set(new NDIndex("2:, 40"), 0);
                    keys = keys.toDevice(on.getDevice(), false);
                    return Ops.attention(
                            large(on, type, 2, queries, 8),
                            keys,
                            keys,
                            PLAIN.withMask(mask.toDevice(on.getDevice(), false)));
                });
    }

    @Test
    void longSequencesOfWideHeadsTakeCublasTensorCores() {
        assumeTrue(Shim.isPresent());
        NDArray x = large(manager, DataType.BFLOAT16, 1, 256, 136);
        assertEquals(2, Shim.NARROW_PRODUCTS.during(() -> Ops.attention(x, x, x, CAUSAL)));
    }

    @ParameterizedTest
    @CsvSource({"3, 6, 3, 4099, 4200", "1, 2, 1, 12001, 12001"})
    void tooManyScoresGoInParts(long batch, long heads, long keyHeads, long queries, long keys) {
        assumeFalse(Shim.isPresent());
        for (DataType type : new DataType[] {DataType.BFLOAT16, DataType.FLOAT32}) {
            check(type, PLAIN, new long[] {batch, heads, keyHeads}, queries, keys, 32);
            check(type, CAUSAL, new long[] {batch, heads, keyHeads}, queries, keys, 32);
        }
        check(DataType.BFLOAT16, CAUSAL, new long[] {batch, heads, keyHeads}, queries, keys, 136);
    }
}
