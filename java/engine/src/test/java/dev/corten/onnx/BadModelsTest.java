package dev.corten.onnx;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;

@Tag("native")
@Timeout(120)
class BadModelsTest {

    @ParameterizedTest
    @CsvSource({
        "lacking, own.Fancy; Relu with the attribute leak; Unheard",
        "cycle, cycle",
        "undefined, 'ghost'",
        "recursive, nested",
        "doubling, written out",
        "nested, nested",
        "lying, needs 4398046511104 bytes",
        "parent, outside",
        "absolute, outside",
        "short, needs 4294967296 bytes"
    })
    void theCauseIsNamed(String name, String phrases) {
        List<Long> before = Checks.usage();
        assertRefused(
                MalformedModelException.class,
                () -> Case.named("bad/" + name).load(Map.of()),
                phrases.split("; "));
        assertEquals(before, Checks.usage());
    }

    @Test
    void aDamagedFileIsRefusedOrRuns(@TempDir Path folder) throws Exception {
        Random random = new Random(0);
        Case damaged = new Case(folder.resolve("damaged.onnx"));
        int refused = 0;
        for (Case sound : Case.in(Case.REFERENCES)) {
            byte[] whole = Files.readAllBytes(sound.file());
            for (int round = 0; round < 20; round++) {
                byte[] bytes = Arrays.copyOf(whole, round == 0 ? whole.length / 2 : whole.length);
                bytes[random.nextInt(bytes.length)] ^= (byte) (1 << random.nextInt(8));
                Files.write(damaged.file(), bytes);
                try (Model model = damaged.load(Map.of())) {
                    Case.forward(model, sound.run(model.getNDManager(), 0).inputs());
                } catch (MalformedModelException
                        | IllegalArgumentException
                        | IndexOutOfBoundsException
                        | EngineException e) {
                    assertFalse(e.getMessage().contains("internal error"), sound + ": " + e);
                    refused++;
                }
            }
        }
        assertTrue(refused > 100);
    }

    @Test
    void anEndlessLoopIsInterrupted() throws Exception {
        try (Model model = Case.named("plain/endless").load(Map.of());
                NDManager manager = NDManager.newBaseManager()) {
            NDList inputs = new NDList(manager.ones(new Shape(2)));
            Thread.currentThread().interrupt();
            assertRefused(RuntimeException.class, () -> Case.forward(model, inputs), "interrupt");
            assertTrue(Thread.interrupted());
        }
    }
}
