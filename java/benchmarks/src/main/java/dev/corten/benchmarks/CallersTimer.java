package dev.corten.benchmarks;

import dev.corten.models.Embedder;
import dev.langchain4j.model.embedding.EmbeddingModel;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import java.util.function.IntSupplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Prints the short texts that MiniLM embeds in a second, for one caller, for many, and with Corten
 * in one list. The arguments are the side, the number of callers, and the seconds of each phase.
 */
public final class CallersTimer {

    private static final String[] WORDS =
            "why does wet iron rust and how can a bridge be kept from corroding in salty coastal air"
                    .split(" ");

    private static final List<String> TEXTS = texts();

    private CallersTimer() {}

    /** Questions of 4 to 20 words. */
    private static List<String> texts() {
        Random random = new Random(1);
        return Stream.generate(
                        () ->
                                random.ints(random.nextInt(4, 21), 0, WORDS.length)
                                        .mapToObj(at -> WORDS[at])
                                        .collect(Collectors.joining(" ")))
                .limit(1024)
                .toList();
    }

    public static void main(String[] arguments) throws Exception {
        int callers = Integer.parseInt(arguments[1]);
        double seconds = Double.parseDouble(arguments[2]);
        List<Callable<Double>> phases = new ArrayList<>();
        Embedder embedder =
                arguments[0].equals("Corten")
                        ? Embedder.load("sentence-transformers/all-MiniLM-L6-v2")
                        : null;
        Consumer<String> model = embedder == null ? Peer.load() : embedder::embed;
        IntSupplier one =
                () -> {
                    model.accept(TEXTS.get(ThreadLocalRandom.current().nextInt(TEXTS.size())));
                    return 1;
                };
        phases.add(() -> rate(1, seconds, one));
        phases.add(() -> rate(callers, seconds, one));
        if (embedder != null) {
            phases.add(() -> rate(1, seconds, () -> embedder.embed(TEXTS).length));
        }
        // The first pass warms up.
        for (Callable<Double> phase : phases) {
            phase.call();
        }
        for (Callable<Double> phase : phases) {
            System.out.print(phase.call() + " ");
        }
        System.exit(0);
    }

    private static double rate(int callers, double seconds, IntSupplier work) throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(callers);
        long start = System.nanoTime();
        Callable<Integer> caller =
                () -> {
                    int texts = 0;
                    while (System.nanoTime() - start < seconds * 1e9) {
                        texts += work.getAsInt();
                    }
                    return texts;
                };
        double texts = 0;
        for (Future<Integer> own : threads.invokeAll(Collections.nCopies(callers, caller))) {
            texts += own.get();
        }
        threads.shutdown();
        return texts * 1e9 / (System.nanoTime() - start);
    }

    /** Apart, since only the peer's JVM has its classes. */
    private static final class Peer {

        private Peer() {}

        static Consumer<String> load() throws ReflectiveOperationException {
            String name =
                    "dev.langchain4j.model.embedding.onnx.allminilml6v2.AllMiniLmL6V2EmbeddingModel";
            return ((EmbeddingModel) Class.forName(name).getConstructor().newInstance())::embed;
        }
    }
}
