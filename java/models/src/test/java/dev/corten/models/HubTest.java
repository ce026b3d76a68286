package dev.corten.models;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.util.Progress;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Stream;

/** Fetches the tiny reference models from a stand-in for the Hub on the loopback interface. */
class HubTest {

    private static final String COMMIT = "0123abcd";

    @TempDir Path cache;
    private HttpServer server;
    private final List<String> requests = new CopyOnWriteArrayList<>();
    private final Properties settings = (Properties) System.getProperties().clone();
    private volatile boolean cutsWeightsShort;

    @BeforeEach
    void start() throws IOException {
        server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        server.createContext("/", this::answer);
        server.start();
        System.clearProperty("HF_TOKEN");
        System.clearProperty("HF_HUB_OFFLINE");
        System.setProperty(
                "HF_ENDPOINT", "http://127.0.0.1:" + server.getAddress().getPort() + '/');
        System.setProperty("CORTEN_CACHE", cache.toString());
    }

    @AfterEach
    void stop() {
        server.stop(0);
        System.setProperties(settings);
    }

    /** Paths are /owner/model/resolve/revision/file. */
    private void answer(HttpExchange exchange) throws IOException {
        try (exchange) {
            String[] parts = exchange.getRequestURI().getPath().split("/", 6);
            requests.add(exchange.getRequestMethod() + ' ' + parts[4]);
            Path file = Checks.reference("bert/" + parts[2] + '/' + parts[5]);
            exchange.getResponseHeaders().add("X-Repo-Commit", COMMIT);
            if (parts[1].equals("private")
                    && !"Bearer secret"
                            .equals(exchange.getRequestHeaders().getFirst("Authorization"))) {
                exchange.sendResponseHeaders(401, -1);
            } else if (!Files.exists(file) || exchange.getRequestMethod().equals("HEAD")) {
                exchange.sendResponseHeaders(Files.exists(file) ? 200 : 404, -1);
            } else {
                byte[] bytes =
                        parts[1].equals("portal")
                                ? "<html>Sign in</html>".getBytes(StandardCharsets.UTF_8)
                                : Files.readAllBytes(file);
                exchange.sendResponseHeaders(200, bytes.length);
                exchange.getResponseBody()
                        .write(
                                bytes,
                                0,
                                cutsWeightsShort && parts[5].endsWith(".safetensors")
                                        ? 1000
                                        : bytes.length);
                exchange.getResponseBody().flush();
            }
        }
    }

    private static List<String> names(Path folder) throws IOException {
        try (Stream<Path> files = Files.list(folder)) {
            return files.map(file -> file.getFileName().toString()).sorted().toList();
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"plain", "sharded"})
    void fetchesOneCommitAndThenWorksOffline(String model) throws IOException {
        Path folder = Hub.fetch("tests/" + model, null);
        assertEquals(names(Checks.reference("bert/" + model)), names(folder));
        for (String name : names(folder)) {
            assertEquals(
                    -1,
                    Files.mismatch(
                            Checks.reference("bert/" + model + '/' + name), folder.resolve(name)));
        }
        assertEquals(Set.of("HEAD main", "GET " + COMMIT), Set.copyOf(requests));
        server.stop(0);
        assertEquals(folder, Hub.fetch("tests/" + model));
        assertRefused(
                IOException.class, () -> Hub.fetch("tests/causal"), "cannot reach", "tests/causal");
    }

    @Test
    void reportsProgressToTheLastByte() throws IOException {
        List<Object> updates = new ArrayList<>();
        Progress progress =
                (Progress)
                        Proxy.newProxyInstance(
                                getClass().getClassLoader(),
                                new Class<?>[] {Progress.class},
                                (proxy, method, args) -> {
                                    if (method.getName().equals("update")) {
                                        updates.add(args[0]);
                                    }
                                    return null;
                                });
        Path folder = Hub.fetch("tests/plain", progress);
        assertEquals(
                Files.size(folder.resolve("model.safetensors")), updates.get(updates.size() - 1));
    }

    @Test
    void aBrokenDownloadLeavesNothingAndCanBeRepeated() throws IOException {
        cutsWeightsShort = true;
        assertRefused(
                IOException.class,
                () -> Hub.fetch("tests/plain", null),
                "cannot download model.safetensors");
        assertEquals(List.of(), names(cache.resolve("models")));
        cutsWeightsShort = false;
        assertEquals(
                List.of("config.json", "model.safetensors"), names(Hub.fetch("tests/plain", null)));
    }

    @Test
    void simultaneousFetchesShareOneFolder() throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(4);
        Callable<Path> fetch = () -> Hub.fetch("tests/plain", null);
        for (Future<Path> folder : threads.invokeAll(Collections.nCopies(4, fetch))) {
            assertEquals(List.of("config.json", "model.safetensors"), names(folder.get()));
        }
        threads.shutdown();
        assertEquals(List.of("tests--plain"), names(cache.resolve("models")));
    }

    @Test
    void refusalsNameTheCause() throws IOException {
        assertRefused(
                IllegalArgumentException.class,
                () -> Hub.fetch("../outside"),
                "not a model's name");
        assertRefused(
                FileNotFoundException.class,
                () -> Hub.fetch("tests/absent"),
                "no model named tests/absent");
        assertRefused(IOException.class, () -> Hub.fetch("private/plain"), "HTTP 401", "HF_TOKEN");
        assertRefused(
                IOException.class, () -> Hub.fetch("portal/plain", null), "not a JSON object");
        System.setProperty("HF_TOKEN", "secret");
        assertTrue(Files.isDirectory(Hub.fetch("private/plain", null)));
        System.setProperty("HF_HUB_OFFLINE", "1");
        assertRefused(FileNotFoundException.class, () -> Hub.fetch("tests/plain"), "offline mode");
    }

    @Test
    void aCacheThatCannotBeWrittenNamesItsSetting() throws IOException {
        Files.createFile(cache.resolve("models"));
        assertRefused(IOException.class, () -> Hub.fetch("tests/plain", null), "set CORTEN_CACHE");
    }

    @Test
    void abandonedDownloadsAreRemovedAndLiveOnesKept() throws IOException {
        Files.createDirectories(cache.resolve("models/.partial-live"));
        assertTrue(
                Files.createDirectories(cache.resolve("models/.partial-old"))
                        .toFile()
                        .setLastModified(0));
        Hub.fetch("tests/plain", null);
        assertEquals(List.of(".partial-live", "tests--plain"), names(cache.resolve("models")));
    }
}
