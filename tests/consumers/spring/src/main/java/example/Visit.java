package example;

import org.springframework.boot.SpringApplication;
import org.springframework.web.client.RestClient;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.ForkJoinPool;
import java.util.stream.IntStream;

/** Starts the server, asks it a question, and watches its memory under load. */
public final class Visit {

    private static final int REQUESTS = 10_000;
    private static final int MOST_GROWTH_MIB = 10;

    private Visit() {}

    /** It exits by itself, since a thread of Spring AI's advisor would keep the JVM alive. */
    public static void main(String[] args) {
        try (var context = SpringApplication.run(Answers.class, args)) {
            String port = context.getEnvironment().getProperty("local.server.port");
            RestClient server = RestClient.create("http://127.0.0.1:" + port);
            String answer = get(server, "/answer?text=What is the office cat called?");
            require(answer.contains("Biscuit"), answer);

            // The first round fills the JVM's caches, and Corten's pool up to the largest batch.
            embed(server, REQUESTS);
            long before = residentMib();
            embed(server, REQUESTS);
            long after = residentMib();
            require(after - before <= MOST_GROWTH_MIB, before + " MiB became " + after);
            String used = get(server, "/actuator/metrics/corten.memory.used");
            require(used.contains("\"bytes\""), used);
        } catch (IOException | RuntimeException | AssertionError e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static String get(RestClient server, String path) {
        return server.get().uri(path).retrieve().body(String.class);
    }

    /** Of many lengths, so that a cache for each shape would show. */
    private static void embed(RestClient server, int count) {
        ForkJoinPool callers = new ForkJoinPool(8);
        IntStream numbers = IntStream.range(0, count).parallel();
        callers.submit(
                        () ->
                                numbers.forEach(
                                        at ->
                                                get(
                                                        server,
                                                        "/embed?text="
                                                                + "iron ".repeat(at % 13)
                                                                + at)))
                .join();
        callers.shutdown();
    }

    private static long residentMib() throws IOException {
        String status = Files.readString(Path.of("/proc/self/status"));
        return Long.parseLong(status.replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1")) / 1024;
    }

    private static void require(boolean isRight, String finding) {
        if (!isRight) {
            throw new AssertionError(finding);
        }
        System.out.println(finding);
    }
}
