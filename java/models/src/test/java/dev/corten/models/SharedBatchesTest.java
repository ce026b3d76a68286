package dev.corten.models;

import static dev.corten.testing.Checks.usage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import dev.corten.models.internal.text.SharedWork;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;

class SharedBatchesTest extends WithModel {

    private final ExecutorService threads = Executors.newFixedThreadPool(16);

    @AfterEach
    void end() {
        threads.shutdown();
    }

    @Test
    void thoseWhoComeDuringABatchShareTheNext() throws Exception {
        List<Integer> sizes = new CopyOnWriteArrayList<>();
        Semaphore gate = new Semaphore(0);
        SharedWork<Integer, Integer> doubling =
                new SharedWork<>(
                        inputs -> {
                            sizes.add(inputs.size());
                            gate.acquireUninterruptibly();
                            return inputs.stream().map(input -> 2 * input).toList();
                        });
        List<FutureTask<Integer>> calls = new ArrayList<>();
        for (int at = 0; at < 6; at++) {
            int input = at;
            calls.add(new FutureTask<>(() -> doubling.apply(input)));
            Thread caller = new Thread(calls.get(at));
            caller.start();
            while (caller.getState() != Thread.State.WAITING) {
                Thread.yield();
            }
        }
        gate.release(6);
        for (int at = 0; at < 6; at++) {
            assertEquals(2 * at, calls.get(at).get());
        }
        assertEquals(List.of(1, 5), sizes);
    }

    @Test
    void callersWithAnyPromptAndLengthGetTheirOwnVectors() throws Exception {
        List<Long> before = usage();
        try (Embedder embedder = Embedder.load(tiny("embedder"));
                Reranker reranker = Reranker.load(tiny("reranker"))) {
            Random random = new Random(1);
            List<Callable<float[][]>> jobs = new ArrayList<>();
            for (int at = 0; at < 400; at++) {
                List<String> texts =
                        random.ints(random.nextInt(4), 0, 12)
                                .mapToObj(count -> "iron rusts ".repeat(count) + random.nextInt(9))
                                .toList();
                jobs.add(
                        switch (at % 3) {
                            case 0 -> () -> embedder.embedQueries(texts);
                            case 1 -> () -> embedder.embedDocuments(texts);
                            default -> () -> new float[][] {reranker.score("rust", texts)};
                        });
            }
            List<Future<float[][]>> together = threads.invokeAll(jobs);
            for (int at = 0; at < jobs.size(); at++) {
                float[][] alone = jobs.get(at).call();
                assertEquals(alone.length, together.get(at).get().length);
                for (int row = 0; row < alone.length; row++) {
                    assertArrayEquals(alone[row], together.get(at).get()[row], 1e-5f);
                }
            }
        }
        assertEquals(before, usage());
    }

    @Test
    void theCountIsOfTheTokensThatTheModelRead() throws Exception {
        String name = "sentence-transformers/all-MiniLM-L6-v2";
        try (Embedder embedder = Embedder.load(name)) {
            // [CLS] iron rust ##s [SEP], and a text that is cut.
            List<String> texts = List.of("Iron rusts", "iron ".repeat(1000));
            assertEquals(5 + 256, embedder.embedAndCount(texts, Embedder.Role.QUERY).tokens());
        }
    }
}
