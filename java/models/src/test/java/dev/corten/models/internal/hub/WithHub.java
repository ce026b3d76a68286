package dev.corten.models.internal.hub;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;

import javax.net.ssl.SSLContext;

/** A Hub that has the tiny embedder, empty caches, and none of the user's settings. */
@Timeout(60)
abstract class WithHub {

    static final String NAME = "tests/tiny";
    static final String WEIGHTS = "model.safetensors";

    @TempDir Path home;
    LocalHub hub;
    Map<String, byte[]> files;

    /** In milliseconds. They take no time. */
    final List<Long> pauses = new CopyOnWriteArrayList<>();

    private final Properties settings = (Properties) System.getProperties().clone();

    static boolean isSetting(Object name) {
        return name.toString()
                .matches(
                        "CORTEN_CACHE|XDG_CACHE_HOME|HF_.*|HUGGING.*|.*(?i:offline|_proxy|\\.proxyHost)");
    }

    @BeforeEach
    void start() throws IOException {
        System.getProperties().keySet().removeIf(WithHub::isSetting);
        System.setProperty("CORTEN_CACHE", home.resolve("corten").toString());
        System.setProperty("HF_HOME", home.resolve("huggingface").toString());
        serve(null);
    }

    void serve(SSLContext tls) throws IOException {
        if (hub != null) {
            hub.close();
        }
        hub = new LocalHub(tls);
        System.setProperty("HF_ENDPOINT", hub.address() + '/');
        offer("models/embedder");
    }

    @AfterEach
    void stop() {
        hub.close();
        System.setProperties(settings);
    }

    void offer(String reference) throws IOException {
        files = read(Checks.reference(reference));
        files.remove("3_Normalize/config.json");
        hub.commits.put(LocalHub.FIRST, files);
    }

    /** Moves main to a commit with another config, and returns its files. */
    Map<String, byte[]> commitAgain() {
        Map<String, byte[]> newer = new TreeMap<>(files);
        newer.put("config.json", bytes(text(files.get("config.json")) + "\n\n"));
        hub.commits.put(LocalHub.SECOND, newer);
        hub.refs.put("main", LocalHub.SECOND);
        return newer;
    }

    Path fetch(String name) throws IOException {
        return new ModelFetch(name, null, pauses::add).folder();
    }

    Path models() {
        return home.resolve("corten/models");
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static String text(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }

    static List<String> names(Path folder) throws IOException {
        try (Stream<Path> listed = Files.list(folder)) {
            return listed.map(file -> file.getFileName().toString()).sorted().toList();
        }
    }

    static Map<String, byte[]> read(Path folder) throws IOException {
        Map<String, byte[]> found = new TreeMap<>();
        try (Stream<Path> walked = Files.walk(folder)) {
            for (Path file : walked.filter(Files::isRegularFile).toList()) {
                found.put(
                        folder.relativize(file).toString().replace('\\', '/'),
                        Files.readAllBytes(file));
            }
        }
        return found;
    }

    static Path write(Path file, byte[] bytes) throws IOException {
        Files.createDirectories(file.getParent());
        return Files.write(file, bytes);
    }

    static void assertHolds(Map<String, byte[]> expected, Path folder) throws IOException {
        Map<String, byte[]> actual = read(folder);
        assertEquals(expected.keySet(), actual.keySet());
        expected.forEach((name, bytes) -> assertArrayEquals(bytes, actual.get(name), name));
    }

    /** The fetch fails for the cause, and neither the message nor any cause has the secret. */
    void assertHidden(String secret, String cause) {
        IOException failure = assertThrows(IOException.class, () -> fetch(NAME));
        ByteArrayOutputStream trace = new ByteArrayOutputStream();
        failure.printStackTrace(new PrintStream(trace, true, StandardCharsets.UTF_8));
        assertTrue(failure.getMessage().contains(cause), failure.getMessage());
        assertFalse(text(trace.toByteArray()).contains(secret), failure.getMessage());
    }
}
