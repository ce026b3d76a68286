package dev.corten.models;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.djl.ndarray.NDList;

import dev.corten.testing.Shim;

import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.List;

/** A GPU idles while the host catches up after a wait, so a model must wait as seldom as it can. */
@Tag("gpu")
class GpuWaitsTest extends WithModel {

    @BeforeEach
    void needTheShim() {
        assumeTrue(Shim.isPresent());
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "bert-hidden",
                "roberta-sequences",
                "mpnet-tokens",
                "distilbert-answers",
                "llama"
            })
    void aForwardPassWaitsOnceForItsTokens(String name) throws Exception {
        model.load(tiny(name));
        NDList reference = reference(name);
        assertEquals(1, Shim.WAITS.during(() -> forward(reference)));
        long launches = Shim.LAUNCHES.during(() -> forward(reference));
        assertTrue(launches <= 60, launches + " launches");
    }

    @ParameterizedTest
    @EnumSource(names = {"FLOAT32", "Q8"})
    void eachGeneratedTokenWaitsOnce(Precision precision) throws Exception {
        try (Generator generator = Generator.load(tiny("llama"), precision)) {
            for (Sampling how : List.of(Sampling.GREEDY, Sampling.RANDOM.withTopK(5).withSeed(1))) {
                Runnable writing =
                        () ->
                                assertEquals(
                                        6,
                                        generator
                                                .generate("Rust", how.withMaxTokens(6))
                                                .tokens()
                                                .size());
                assertEquals(6, Shim.WAITS.during(writing));
                long launches = Shim.LAUNCHES.during(writing) / 6;
                assertTrue(launches <= 60, launches + " launches");
            }
        }
    }
}
