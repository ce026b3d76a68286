package dev.corten.lifetime;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.Corten;
import dev.corten.Ops;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.List;
import java.util.Random;

/** What a closed array says, and what debugging adds. */
class DiagnosisTest {

    private final NDManager manager = NDManager.newBaseManager();

    @AfterEach
    void stop() {
        Corten.setMemoryDebugging(false);
        manager.close();
    }

    private static void assertSays(NDArray closed, String... phrases) {
        assertRefused(IllegalStateException.class, () -> closed.add(1), phrases);
    }

    @Test
    void aClosedArrayNamesItselfAndWhatClosedIt() {
        NDManager batch = manager.newSubManager();
        batch.setName("batch");
        NDArray itself = batch.ones(new Shape(2, 3));
        NDArray listed = batch.arange(5);
        NDArray moved = manager.create(true);
        NDArray interned = batch.create(1.0);
        itself.setName("weights");
        itself.close();
        moved.attach(batch);
        manager.create(1).intern(interned);
        batch.close();
        listed.close();
        assertSays(itself, "'weights' of shape (2, 3) (float32) is closed", "not its manager");
        assertSays(listed, "of shape (5) (int32)", "its manager 'batch' was closed");
        assertSays(moved, "of shape () (boolean)", "its manager 'batch' was closed");
        assertSays(interned, "float64", "intern");
    }

    @Test
    void aShapeIsNamedRightlyOrNotAtAll() {
        Random random = new Random(5);
        int named = 0;
        for (int round = 0; round < 500; round++) {
            int rank = random.nextInt(7);
            Shape shape =
                    new Shape(
                            random.longs(
                                            rank,
                                            0,
                                            1L << random.nextInt(1, 58 / Math.max(rank, 1) + 1))
                                    .toArray());
            NDArray array = manager.create(1L).broadcast(shape);
            array.close();
            String message = assertThrows(IllegalStateException.class, array::sum).getMessage();
            named += message.contains("shape") ? 1 : 0;
            assertTrue(
                    message.contains(
                            message.contains("shape")
                                    ? "of shape " + shape + " (int64)"
                                    : "(int64)"),
                    message);
        }
        assertTrue(named > 400);
    }

    private NDArray makeLarge() {
        return Ops.full(manager, new Shape(1 << 18), 1, DataType.FLOAT32);
    }

    private static void discard(NDManager owner) {
        owner.close();
    }

    @Test
    void debuggingNamesThePlacesOfCreationAndClose() {
        Corten.setMemoryDebugging(true);
        NDArray array = makeLarge();
        discard(manager);
        assertSays(
                array,
                "created at " + getClass().getName() + ".makeLarge(DiagnosisTest.java:",
                "closed at " + getClass().getName() + ".discard(");
        assertEquals(
                2, assertThrows(IllegalStateException.class, array::sum).getSuppressed().length);
    }

    @Test
    void liveMemoryIsGroupedByPlaceWithTheLargestFirst() {
        Corten.setMemoryDebugging(true);
        manager.ones(new Shape(1024)).reshape(2, -1);
        makeLarge();
        makeLarge();
        makeLarge().close();
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        Corten.printMemory(new PrintStream(printed));
        List<String> lines =
                printed.toString().lines().map(line -> line.strip().replaceAll(" +", " ")).toList();
        assertEquals(4, lines.size(), printed::toString);
        assertTrue(lines.get(1).matches("2097152 2 .*makeLarge.*"), printed::toString);
        assertTrue(lines.get(2).matches("4096 2 .*liveMemoryIsGrouped.*"), printed::toString);
    }
}
