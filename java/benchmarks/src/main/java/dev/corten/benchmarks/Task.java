package dev.corten.benchmarks;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.DataType;

import java.util.function.IntConsumer;
import java.util.function.Supplier;

/** Work that can be repeated, and a checksum of its result, which is NaN if it has none. */
record Task(IntConsumer repeat, double checksum) {

    private static final int CHECKED = 1 << 16;

    static Task of(Supplier<NDArray> work) {
        try (NDArray result = work.get()) {
            return new Task(repeating(() -> work.get().close()), checksum(result));
        }
    }

    static Task ofList(Supplier<NDList> work) {
        try (NDList results = work.get()) {
            return new Task(repeating(() -> work.get().close()), checksum(results.head()));
        }
    }

    static IntConsumer repeating(Runnable work) {
        return calls -> {
            for (int call = 0; call < calls; call++) {
                work.run();
            }
        };
    }

    /** The same as the one in serve.py. */
    @SuppressWarnings("try")
    static double checksum(NDArray result) {
        try (NDScope scope = new NDScope()) {
            double[] values =
                    result.reshape(-1)
                            .get(":{}", CHECKED)
                            .toType(DataType.FLOAT64, true)
                            .toDoubleArray();
            double total = 0;
            for (int at = 0; at < values.length; at++) {
                total += Math.abs(values[at]) * (at % 7 + 1);
            }
            return total;
        }
    }
}
