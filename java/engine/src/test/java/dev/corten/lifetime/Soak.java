package dev.corten.lifetime;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.corten.Corten;
import dev.corten.testing.Checks;

import java.util.Arrays;
import java.util.List;

/**
 * Runs {@link Stress} in rounds for some minutes, and fails if anything is left or memory grows.
 */
final class Soak {

    private static final int THREADS = 16;
    private static final int ROUNDS = 20;

    private Soak() {}

    public static void main(String[] arguments) throws Exception {
        long roundNanos = (long) (Double.parseDouble(arguments[0]) * 60e9 / ROUNDS);
        long[] resident = new long[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            long start = System.nanoTime();
            Stress.Counts counts =
                    Stress.run(round, THREADS, step -> System.nanoTime() - start < roundNanos);
            assertEquals(List.of(0L, 0L), Checks.usage());
            Corten.releaseCache();
            resident[round] = Jvm.residentBytes() >> 20;
            System.out.printf(
                    "round %2d: %s, %d MiB resident%n", round + 1, counts, resident[round]);
        }
        // The first quarter warms up the JVM and the allocator.
        double early = Arrays.stream(resident, ROUNDS / 4, ROUNDS / 2).average().orElseThrow();
        double late = Arrays.stream(resident, ROUNDS - ROUNDS / 4, ROUNDS).average().orElseThrow();
        assertTrue(
                late < 1.05 * early, "resident memory grew from " + early + " to " + late + " MiB");
        System.out.println("no crash, no wrong value, and flat resident memory");
    }
}
