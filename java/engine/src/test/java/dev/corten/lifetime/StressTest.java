package dev.corten.lifetime;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.List;

/** A short run of {@link Stress}. */
@Tag("native")
class StressTest {

    @ParameterizedTest
    @ValueSource(ints = {1, 8})
    void everyInterleavingGivesARightResultOrAnException(int threads) throws Exception {
        List<Long> before = Checks.usage();
        Stress.Counts counts = Stress.run(threads, threads, step -> step < 40_000 / threads);
        assertTrue(counts.completed() > 10_000 && counts.refused() > 100, counts::toString);
        assertEquals(before, Checks.usage());
    }
}
