package dev.corten.models.internal.hub;

import com.sun.net.httpserver.Headers;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import com.sun.net.httpserver.HttpsConfigurator;
import com.sun.net.httpserver.HttpsServer;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Function;
import java.util.function.Predicate;

import javax.net.ssl.SSLContext;

/**
 * A stand-in for the Hub on the loopback interface, with its headers. As there, weights lie in a
 * store on another server, behind a signed address.
 */
final class LocalHub implements AutoCloseable {

    static final String FIRST = "1".repeat(40);
    static final String SECOND = "2".repeat(40);
    static final String SIGNATURE = "signed-for-you";

    static {
        // Otherwise each small answer waits for a delayed acknowledgement.
        System.setProperty("sun.net.httpserver.nodelay", "true");
    }

    record Request(
            String method, String revision, String file, boolean isForStore, Headers headers) {

        boolean getsWeights() {
            return isForStore && method.equals("GET");
        }
    }

    /** Answers in place of the server. The bytes are null for a file that does not exist. */
    interface Fault {
        void answer(HttpExchange exchange, byte[] bytes) throws IOException, InterruptedException;
    }

    private record Rule(Predicate<Request> applies, Queue<Fault> faults) {}

    final List<Request> requests = new CopyOnWriteArrayList<>();
    final Map<String, String> refs = new ConcurrentHashMap<>(Map.of("main", FIRST));

    /** The files of each commit. */
    final Map<String, Map<String, byte[]>> commits = new ConcurrentHashMap<>();

    volatile String token;

    private final List<Rule> rules = new CopyOnWriteArrayList<>();
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final HttpServer hub;
    private final HttpServer store;

    /** With TLS, unless the context is null. */
    LocalHub(SSLContext tls) throws IOException {
        hub = start(tls, false);
        store = start(tls, true);
    }

    private HttpServer start(SSLContext tls, boolean isStore) throws IOException {
        InetSocketAddress loopback = new InetSocketAddress("127.0.0.1", 0);
        HttpServer server =
                tls == null ? HttpServer.create(loopback, 0) : HttpsServer.create(loopback, 0);
        if (server instanceof HttpsServer secure) {
            secure.setHttpsConfigurator(new HttpsConfigurator(tls));
        }
        server.createContext("/", exchange -> answer(exchange, isStore));
        server.setExecutor(threads);
        server.start();
        return server;
    }

    String address() {
        return address(hub);
    }

    private static String address(HttpServer server) {
        return (server instanceof HttpsServer ? "https" : "http")
                + "://127.0.0.1:"
                + server.getAddress().getPort();
    }

    Set<Integer> ports() {
        return Set.of(hub.getAddress().getPort(), store.getAddress().getPort());
    }

    /** The next requests of a kind meet these, one each. */
    void fail(Predicate<Request> applies, Fault... faults) {
        rules.add(new Rule(applies, new ConcurrentLinkedQueue<>(List.of(faults))));
    }

    void failAlways(Predicate<Request> applies, Fault fault) {
        fail(applies, Collections.nCopies(100, fault).toArray(Fault[]::new));
    }

    /** Forgets faults and requests. */
    void recover() {
        rules.clear();
        requests.clear();
    }

    /** Each request to the store, as its file and its range. */
    List<String> weightsSent() {
        return requests.stream()
                .filter(Request::getsWeights)
                .map(
                        request ->
                                request.file
                                        + Optional.ofNullable(request.headers.getFirst("Range"))
                                                .map(range -> ' ' + range)
                                                .orElse(""))
                .toList();
    }

    /** Paths are /owner/model/resolve/revision/file. */
    private void answer(HttpExchange exchange, boolean isStore) throws IOException {
        try (exchange) {
            String[] parts = exchange.getRequestURI().getRawPath().split("/", 6);
            String revision = URLDecoder.decode(parts[4], StandardCharsets.UTF_8);
            Request request =
                    new Request(
                            exchange.getRequestMethod(),
                            revision,
                            parts[5],
                            isStore,
                            exchange.getRequestHeaders());
            requests.add(request);
            String commit = refs.getOrDefault(revision, revision);
            byte[] bytes = commits.getOrDefault(commit, Map.of()).get(request.file);
            for (Rule rule : rules) {
                Fault fault = rule.applies.test(request) ? rule.faults.poll() : null;
                if (fault != null) {
                    fault.answer(exchange, bytes);
                    return;
                }
            }
            Fault proper;
            if (isStore) {
                exchange.getResponseHeaders().add("ETag", '"' + "e".repeat(64) + '"');
                proper = cutAfter(Integer.MAX_VALUE);
            } else if (token != null
                    && !("Bearer " + token).equals(request.headers.getFirst("Authorization"))) {
                proper = status(401);
            } else if (parts[2].equals("absent") || !commits.containsKey(commit)) {
                proper =
                        status(
                                404,
                                "X-Error-Code",
                                parts[2].equals("absent") ? "RepoNotFound" : "RevisionNotFound");
            } else {
                exchange.getResponseHeaders().add("X-Repo-Commit", commit);
                proper = describe(exchange, request.file, bytes);
            }
            proper.answer(exchange, bytes);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    private Fault describe(HttpExchange exchange, String file, byte[] bytes) {
        if (bytes == null) {
            return status(404, "X-Error-Code", "EntryNotFound");
        }
        if (file.endsWith(".safetensors")) {
            return status(
                    302,
                    "Location",
                    address(store) + exchange.getRequestURI().getRawPath() + "?s=" + SIGNATURE,
                    "X-Linked-Etag",
                    '"' + hash("SHA-256", "", bytes) + '"',
                    "X-Linked-Size",
                    Integer.toString(bytes.length));
        }
        exchange.getResponseHeaders()
                .add("ETag", '"' + hash("SHA-1", "blob " + bytes.length + '\0', bytes) + '"');
        return cutAfter(Integer.MAX_VALUE);
    }

    static String hash(String kind, String prefix, byte[] bytes) {
        try {
            MessageDigest digest = MessageDigest.getInstance(kind);
            digest.update(prefix.getBytes(StandardCharsets.US_ASCII));
            return HexFormat.of().formatHex(digest.digest(bytes));
        } catch (NoSuchAlgorithmException e) {
            throw new AssertionError(e);
        }
    }

    /** The headers are names and values in turn. */
    static Fault status(int status, String... headers) {
        return (exchange, bytes) -> {
            for (int i = 0; i < headers.length; i += 2) {
                exchange.getResponseHeaders().add(headers[i], headers[i + 1]);
            }
            exchange.sendResponseHeaders(status, -1);
        };
    }

    /** Honours a range, and drops the connection after so many bytes. */
    static Fault cutAfter(int count) {
        return (exchange, bytes) -> {
            String range = exchange.getRequestHeaders().getFirst("Range");
            int start = range == null ? 0 : Integer.parseInt(range.replaceAll("\\D", ""));
            if (range != null && start >= bytes.length) {
                exchange.sendResponseHeaders(416, -1);
            } else if (exchange.getRequestMethod().equals("HEAD")) {
                status(200, "Content-Length", Integer.toString(bytes.length))
                        .answer(exchange, bytes);
            } else {
                if (range != null) {
                    exchange.getResponseHeaders()
                            .add(
                                    "Content-Range",
                                    "bytes "
                                            + start
                                            + '-'
                                            + (bytes.length - 1)
                                            + '/'
                                            + bytes.length);
                }
                exchange.sendResponseHeaders(range == null ? 200 : 206, bytes.length - start);
                exchange.getResponseBody()
                        .write(bytes, start, Math.min(count, bytes.length - start));
                exchange.getResponseBody().flush();
            }
        };
    }

    /** Sends so many bytes, and then nothing while the server lives. */
    static Fault stallAfter(int count) {
        return (exchange, bytes) -> {
            cutAfter(count).answer(exchange, bytes);
            new CountDownLatch(1).await();
        };
    }

    static Fault body(Function<byte[], byte[]> change) {
        return (exchange, bytes) -> {
            byte[] sent = change.apply(bytes);
            exchange.sendResponseHeaders(200, sent.length);
            exchange.getResponseBody().write(sent);
        };
    }

    @Override
    public void close() {
        hub.stop(0);
        store.stop(0);
        threads.shutdownNow();
    }
}
