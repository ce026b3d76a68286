package dev.corten.benchmarks;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.DataType;

import java.util.function.IntConsumer;
import java.util.function.Supplier;
import java.util.stream.LongStream;

/** Work that can be repeated, and samples of its result. */
record Task(IntConsumer repeat, double... samples) {

    private static final int SAMPLES = 64;
    private static final long SPACING = 1_000_003;

    static Task of(Supplier<NDArray> work) {
        try (NDArray result = work.get()) {
            return new Task(repeating(() -> work.get().close()), samplesOf(result));
        }
    }

    static Task ofList(Supplier<NDList> work) {
        try (NDList results = work.get()) {
            return new Task(repeating(() -> work.get().close()), samplesOf(results.head()));
        }
    }

    static IntConsumer repeating(Runnable work) {
        return calls -> {
            for (int call = 0; call < calls; call++) {
                work.run();
            }
        };
    }

    /** At the same positions as in serve.py. */
    @SuppressWarnings("try")
    static double[] samplesOf(NDArray result) {
        try (NDScope scope = new NDScope()) {
            long[] positions =
                    LongStream.range(0, result.isEmpty() ? 0 : SAMPLES)
                            .map(at -> at * SPACING % result.size())
                            .toArray();
            return result.take(result.getManager().create(positions))
                    .toType(DataType.FLOAT64, true)
                    .toDoubleArray();
        }
    }
}
