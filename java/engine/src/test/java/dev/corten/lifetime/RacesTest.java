package dev.corten.lifetime;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;

/** Overlapping uses of one array whose right outcome is known exactly. */
class RacesTest {

    private final NDManager manager = NDManager.newBaseManager();

    @AfterEach
    void close() {
        manager.close();
    }

    @Test
    void loansMayEndInAnyOrder() {
        NDArray weights = manager.create(1f);
        NDManager[] borrowers = {
            manager.newSubManager(), manager.newSubManager(), manager.newSubManager()
        };
        for (NDManager borrower : borrowers) {
            weights.tempAttach(borrower);
        }
        borrowers[1].close();
        assertSame(borrowers[2], weights.getManager());
        borrowers[2].close();
        assertSame(borrowers[0], weights.getManager());
        borrowers[0].close();
        assertSame(manager, weights.getManager());
        assertEquals(1f, weights.getFloat());
    }

    @Test
    void anOperandThatIsGivenTwiceIsReadOnce() {
        NDArray x = manager.ones(new Shape(100), DataType.INT64);
        Runnable triple =
                () -> {
                    for (int i = 0; i < 20_000; i++) {
                        x.muli(3);
                        try (NDArray difference = x.sub(x)) {
                            assertEquals(0, difference.toLongArray()[0]);
                        }
                    }
                };
        together(triple, triple);
        for (int round = 0; round < 2000; round++) {
            NDArray y = manager.create(1L);
            Runnable doubling =
                    () -> {
                        for (int i = 0; i < 30; i++) {
                            y.addi(y);
                        }
                    };
            together(doubling, doubling);
            assertEquals(1L << 60, y.getLong());
        }
    }

    @Test
    void internKeepsEveryUpdateThatSucceeded() {
        for (int round = 0; round < 300; round++) {
            NDArray source = manager.create(0L);
            NDArray target = manager.create(-1L);
            AtomicLong updates = new AtomicLong();
            CompletableFuture<Void> running = new CompletableFuture<>();
            together(
                    () -> {
                        running.complete(null);
                        try {
                            while (true) {
                                source.addi(1);
                                updates.incrementAndGet();
                            }
                        } catch (IllegalStateException closed) {
                            assertEquals(updates.get(), target.getLong());
                        }
                    },
                    () -> {
                        running.join();
                        target.intern(source);
                    });
        }
    }

    private static void together(Runnable other, Runnable own) {
        CompletableFuture<Void> started = CompletableFuture.runAsync(other);
        own.run();
        started.join();
    }
}
