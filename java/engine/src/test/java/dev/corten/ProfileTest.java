package dev.corten;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;

class ProfileTest extends WithManager {

    @AfterEach
    void stop() {
        Corten.stopProfile();
    }

    @Test
    void countsEachOperationAndItsOperandsOnEveryThread() {
        NDArray a = manager.ones(new Shape(2, 3));
        NDArray b = manager.ones(new Shape(3, 4));
        Corten.startProfile();
        a.matMul(b);
        CompletableFuture.runAsync(() -> a.matMul(b)).join();
        a.add(a).addi(a);
        assertCalls(2, "matmul");
        assertCalls(2, "(2, 3) float32, (3, 4) float32");
        assertCalls(2, "add");
    }

    @Test
    void showsFusedSteps() {
        NDList x = new NDList(manager.ones(new Shape(5)));
        try (Compiled<NDList> compiled =
                Transforms.OfList.compile(all -> new NDList(all.head().exp().neg()))) {
            Corten.startProfile();
            compiled.apply(x);
        }
        assertCalls(1, "fused");
    }

    @Test
    void stoppingKeepsTheProfileAndStartingForgetsIt() {
        NDArray a = manager.ones(new Shape(2));
        Corten.startProfile();
        a.exp();
        Corten.stopProfile();
        a.tanh();
        assertCalls(1, "exp");
        assertFalse(printed().contains("tanh"));
        Corten.startProfile();
        assertEquals("No operation has been profiled.\n", printed());
    }

    private static void assertCalls(int calls, String label) {
        String text = printed();
        assertTrue(
                Pattern.compile("(?m)% +" + calls + " +[\\d.]+ +" + Pattern.quote(label) + "$")
                        .matcher(text)
                        .find(),
                text);
    }

    private static String printed() {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        Corten.printProfile(new PrintStream(bytes, true, StandardCharsets.UTF_8));
        return bytes.toString(StandardCharsets.UTF_8);
    }
}
