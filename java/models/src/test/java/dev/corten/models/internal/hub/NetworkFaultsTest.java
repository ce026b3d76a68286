package dev.corten.models.internal.hub;

import static dev.corten.models.internal.hub.LocalHub.body;
import static dev.corten.models.internal.hub.LocalHub.cutAfter;
import static dev.corten.models.internal.hub.LocalHub.stallAfter;
import static dev.corten.models.internal.hub.LocalHub.status;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.corten.models.Hub;
import dev.corten.models.internal.hub.LocalHub.Fault;
import dev.corten.models.internal.hub.LocalHub.Request;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** Downloads on a network that drops, stalls, limits and garbles. */
class NetworkFaultsTest extends WithHub {

    private static final Predicate<Request> MAIN_WEIGHTS =
            request -> request.getsWeights() && request.file().equals(WEIGHTS);

    private static final Fault GARBLED =
            body(
                    bytes -> {
                        byte[] changed = bytes.clone();
                        changed[changed.length - 1] ^= 1;
                        return changed;
                    });

    private List<String> mainWeightsSent() {
        return hub.weightsSent().stream()
                .filter(file -> file.startsWith(WEIGHTS))
                .map(file -> file.substring(WEIGHTS.length()).strip())
                .toList();
    }

    @Test
    void pausesDoubleUnlessTheServerNamesOne() throws IOException {
        hub.fail(request -> true, status(429), status(500), status(408), status(503));
        hub.fail(
                MAIN_WEIGHTS,
                status(429, "Retry-After", "7"),
                status(429, "RateLimit", "\"resolvers\";r=0;t=55"),
                (exchange, bytes) ->
                        status(
                                        503,
                                        "Retry-After",
                                        DateTimeFormatter.RFC_1123_DATE_TIME.format(
                                                ZonedDateTime.now(ZoneOffset.UTC).plusSeconds(104)))
                                .answer(exchange, bytes));
        assertHolds(files, fetch(NAME));
        assertEquals(List.of(500L, 1000L, 2000L, 4000L, 7000L, 56_000L), pauses.subList(0, 6));
        assertEquals(100_000, pauses.get(6), 5000);
    }

    @Test
    void aLastingFaultEndsWithItsCause() {
        hub.fail(request -> true, status(429, "Retry-After", "86400"));
        assertRefused(IOException.class, () -> fetch(NAME), "HTTP 429", "86400 seconds");
        hub.failAlways(MAIN_WEIGHTS, status(502));
        assertHidden(LocalHub.SIGNATURE, "HTTP 502 (tried 6 times)");
        hub.close();
        assertRefused(IOException.class, () -> fetch(NAME), "cannot reach", NAME);
    }

    @Test
    void aDownloadThatGetsFurtherIsResumedAsOftenAsItTakes() throws IOException {
        hub.failAlways(MAIN_WEIGHTS, cutAfter(1000));
        assertHolds(files, fetch(NAME));
        assertEquals(List.of("", "bytes=1000-", "bytes=2000-"), mainWeightsSent().subList(0, 3));
        assertEquals(files.get(WEIGHTS).length / 1000 + 1, mainWeightsSent().size());
    }

    @Test
    void aServerWithoutRangesStartsOverButNotForever() throws IOException {
        Fault ignoresRange =
                (exchange, bytes) -> {
                    exchange.sendResponseHeaders(200, bytes.length);
                    exchange.getResponseBody().write(bytes, 0, 1000);
                    exchange.getResponseBody().flush();
                };
        hub.failAlways(MAIN_WEIGHTS, ignoresRange);
        assertRefused(IOException.class, () -> fetch(NAME), "cannot download " + WEIGHTS);
        hub.recover();
        hub.fail(
                MAIN_WEIGHTS,
                status(206, "Content-Range", "bytes 5-9/10"),
                cutAfter(9),
                status(416),
                cutAfter(9),
                body(bytes -> bytes));
        assertHolds(files, fetch(NAME));
        assertEquals(List.of("bytes=1000-", "", "bytes=9-", "", "bytes=9-"), mainWeightsSent());
    }

    @Test
    void aLaterCallKeepsFinishedShardsAndResumesTheNext() throws IOException {
        offer("bert/sharded");
        Predicate<Request> second =
                request -> request.getsWeights() && request.file().contains("00002-of");
        hub.fail(second, cutAfter(777));
        hub.failAlways(second, status(500));
        assertRefused(IOException.class, () -> fetch(NAME), "cannot download model-00002");
        assertFalse(Files.exists(models().resolve("tests--tiny")));
        hub.recover();
        assertHolds(files, fetch(NAME));
        assertEquals(
                List.of(
                        "model-00002-of-00003.safetensors bytes=777-",
                        "model-00003-of-00003.safetensors"),
                hub.weightsSent());
        assertEquals(List.of("tests--tiny"), names(models()));
    }

    @Test
    void filesOfAnOlderCommitAreNotMixedIn() throws IOException {
        hub.failAlways(MAIN_WEIGHTS, status(500));
        assertThrows(IOException.class, () -> fetch(NAME));
        hub.recover();
        assertHolds(commitAgain(), fetch(NAME));
    }

    @Test
    void wrongBytesAreNeverKept() throws IOException {
        hub.failAlways(MAIN_WEIGHTS, GARBLED);
        assertRefused(IOException.class, () -> fetch(NAME), WEIGHTS, "checksum");
        assertEquals(2, mainWeightsSent().size());
        hub.recover();
        hub.fail(MAIN_WEIGHTS, body(bytes -> bytes("<!DOCTYPE html>Sign in")));
        assertRefused(IOException.class, () -> fetch(NAME), "web page");
        hub.fail(MAIN_WEIGHTS, GARBLED, body(bytes -> Arrays.copyOf(bytes, bytes.length + 1)));
        assertHolds(files, fetch(NAME));
    }

    /** The hash is what git hash-object gives. */
    @Test
    void aSmallFileIsCheckedAsGitWouldAndAnUnknownTagIsNoObstacle() throws IOException {
        files.put("merges.txt", bytes("hello\n"));
        String hash = "ce013625030ba8dba906f756967f9e9ca394464a";
        hub.fail(
                request -> request.file().equals("merges.txt"),
                tagged(hash, GARBLED),
                tagged(hash, body(bytes -> bytes)));
        hub.failAlways(
                request -> request.file().equals("tokenizer.json"),
                tagged(hash, body(bytes -> bytes)));
        assertHolds(files, fetch(NAME));
        assertEquals(2, pauses.size());
    }

    private static Fault tagged(String tag, Fault answer) {
        return (exchange, bytes) -> {
            exchange.getResponseHeaders().add("X-Repo-Commit", LocalHub.FIRST);
            exchange.getResponseHeaders().add("ETag", "W/\"" + tag + '"');
            answer.answer(exchange, bytes);
        };
    }

    @Test
    void aStoreThatRefusesDoesNotMeanThatAFileIsAbsent() throws IOException {
        hub.fail(Request::getsWeights, status(403), status(404));
        assertHolds(files, fetch(NAME));
    }

    @ParameterizedTest
    @ValueSource(ints = {301, 302, 303, 307, 308})
    void aRenamedModelIsFollowedWithItsToken(int status) throws IOException {
        hub.token = "hf_secret";
        System.setProperty("HF_TOKEN", hub.token);
        hub.fail(
                request -> request.method().equals("HEAD"),
                status(status, "Location", "/new/name/resolve/main/config.json"));
        hub.fail(
                request -> request.file().equals("modules.json"),
                status(status, "Location", "../main/modules.json?a=b c"));
        assertHolds(files, fetch(NAME));
        for (Request request : hub.requests) {
            assertEquals(request.isForStore(), !request.headers().containsKey("Authorization"));
        }
    }

    @Test
    void aRedirectThatLeadsNowhereIsRefused() {
        hub.fail(
                request -> true,
                status(302, "Location", "odd:/x?s=" + LocalHub.SIGNATURE),
                status(302, "Location", home.toUri().toString()));
        assertHidden(LocalHub.SIGNATURE, "not valid");
        assertRefused(IOException.class, () -> fetch(NAME), "not valid");
        hub.failAlways(request -> true, status(307, "Location", "config.json"));
        assertRefused(IOException.class, () -> fetch(NAME), "redirects more than");
    }

    @Test
    void aStallEndsAtTheTimeout() throws IOException {
        System.setProperty("HF_HUB_ETAG_TIMEOUT", "1500000000");
        System.setProperty("HF_HUB_DOWNLOAD_TIMEOUT", "soon");
        assertRefused(IOException.class, () -> fetch(NAME), "HF_HUB_DOWNLOAD_TIMEOUT", "'soon'");
        System.setProperty("HF_HUB_DOWNLOAD_TIMEOUT", "0.5");
        hub.fail(MAIN_WEIGHTS, stallAfter(1000));
        assertHolds(files, fetch(NAME));
        assertTrue(mainWeightsSent().contains("bytes=1000-"));
    }

    /** Waits until a stalled download has written its bytes. */
    private void awaitPartial(long size) throws IOException, InterruptedException {
        Path partial =
                Download.partialOf(
                        models().resolve(".partial-tests--tiny@" + LocalHub.FIRST)
                                .resolve(WEIGHTS));
        while (!Files.exists(partial) || Files.size(partial) < size) {
            Thread.sleep(10);
        }
    }

    @Test
    void anInterruptEndsAStalledDownloadAndAWaitForIt() throws Exception {
        System.setProperty("HF_HUB_DOWNLOAD_TIMEOUT", "3600");
        hub.fail(MAIN_WEIGHTS, stallAfter(1000));
        Callable<Boolean> staysInterrupted =
                () -> {
                    assertThrows(InterruptedIOException.class, () -> fetch(NAME));
                    return Thread.interrupted();
                };
        FutureTask<Boolean> downloading = new FutureTask<>(staysInterrupted);
        FutureTask<Boolean> waiting = new FutureTask<>(staysInterrupted);
        Thread first = new Thread(downloading);
        Thread second = new Thread(waiting);
        first.start();
        awaitPartial(1000);
        second.start();
        while (second.getState() != Thread.State.TIMED_WAITING) {
            Thread.sleep(10);
        }
        second.interrupt();
        assertTrue(waiting.get());
        first.interrupt();
        assertTrue(downloading.get());
        assertHolds(files, fetch(NAME));
        assertEquals(List.of("", "bytes=1000-"), mainWeightsSent());
    }

    @Test
    void threadsWaitForAnotherProcessAndGoOnWhereItWasKilled() throws Exception {
        hub.fail(MAIN_WEIGHTS, stallAfter(1000));
        ProcessBuilder builder =
                new ProcessBuilder(
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "-XX:TieredStopAtLevel=1",
                        "-cp",
                        System.getProperty("java.class.path"),
                        Fetcher.class.getName());
        builder.environment().keySet().removeIf(WithHub::isSetting);
        System.getProperties().stringPropertyNames().stream()
                .filter(WithHub::isSetting)
                .forEach(name -> builder.environment().put(name, System.getProperty(name)));
        builder.environment().put("HF_HUB_DOWNLOAD_TIMEOUT", "3600");
        Process other = builder.start();
        ExecutorService threads = Executors.newCachedThreadPool();
        try {
            awaitPartial(1000);
            hub.recover();
            List<Future<Path>> folders =
                    Stream.generate(() -> threads.submit(() -> fetch(NAME))).limit(4).toList();
            while (hub.requests.size() < folders.size()) {
                Thread.sleep(10);
            }
            Thread.sleep(200);
            assertEquals(List.of(), hub.weightsSent());
            other.destroyForcibly();
            for (Future<Path> folder : folders) {
                assertHolds(files, folder.get());
            }
        } finally {
            other.destroyForcibly();
            threads.shutdownNow();
        }
        assertEquals(List.of(WEIGHTS + " bytes=1000-"), hub.weightsSent());
        assertEquals(List.of("tests--tiny"), names(models()));
    }

    @Test
    void aCacheWithoutLocksStillWorks() throws IOException {
        Files.createDirectories(home.resolve("corten/state/tests--tiny.lock"));
        assertHolds(files, fetch(NAME));
    }

    static final class Fetcher {

        private Fetcher() {}

        public static void main(String[] arguments) throws IOException {
            Hub.fetch(NAME, null);
        }
    }
}
