package dev.corten.models.internal.hub;

import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.MalformedURLException;
import java.net.URL;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;

/** Asks the Hub for files, following its redirects. */
final class HubClient {

    private static final int MAX_REDIRECTS = 20;
    private static final Set<Integer> REDIRECTS = Set.of(301, 302, 303, 307, 308);

    /** As in huggingface_hub. */
    private static final int TIMEOUT_MILLIS = 10_000;

    private final ServerAddress endpoint;
    private final Optional<Token> token;
    private final Proxies proxies = new Proxies();

    /**
     * The last exchange of a request, and what the Hub said of the file on the way to it.
     *
     * @param commit null if unknown
     * @param size -1 if unknown
     */
    record Answer(Exchange exchange, String commit, Checksum checksum, long size)
            implements AutoCloseable {

        boolean isMissing() {
            return exchange.status() == 404;
        }

        @Override
        public void close() {
            exchange.close();
        }
    }

    HubClient(Optional<Token> token) throws IOException {
        this.token = token;
        String address = HubSettings.get("HF_ENDPOINT").orElse("https://huggingface.co");
        endpoint = ServerAddress.parse("HF_ENDPOINT", address, "https?", "https:// or http://");
    }

    Answer head(ModelName model, String file, Retries retries) throws IOException {
        return request("HEAD", model, file, 0, retries.failures());
    }

    /** The body may start at the given byte, or at the first. */
    Answer get(ModelName model, String file, long start, Retries retries) throws IOException {
        return request("GET", model, file, start, retries.failures());
    }

    private Answer request(String method, ModelName model, String file, long start, int failures)
            throws IOException {
        URL url =
                new URL(
                        String.join(
                                "/",
                                endpoint.toString(),
                                model.repository(),
                                "resolve",
                                model.encodedRevision(),
                                URLEncoder.encode(file, StandardCharsets.UTF_8)
                                        .replace("+", "%20")
                                        .replace("%2F", "/")));
        String commit = null;
        Checksum checksum = Checksum.NONE;
        long size = -1;
        for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
            Exchange exchange = send(method, url, start, failures);
            boolean wasLinked = checksum != Checksum.NONE || size >= 0;
            boolean isRedirect = REDIRECTS.contains(exchange.status());
            commit = commit == null ? exchange.header("X-Repo-Commit") : commit;
            checksum = checksum == Checksum.NONE ? Checksum.statedIn(exchange) : checksum;
            size = size < 0 ? exchange.number("X-Linked-Size") : size;
            // The store that the Hub points to has nothing to add to a file's description.
            if (!isRedirect || method.equals("HEAD") && commit != null) {
                IOException failure = isRedirect ? null : failure(exchange, wasLinked);
                if (failure == null) {
                    return new Answer(exchange, commit, checksum, size);
                }
                exchange.close();
                throw failure;
            }
            try (exchange) {
                url = next(url, exchange);
            }
        }
        throw new IOException(endpoint + " redirects more than " + MAX_REDIRECTS + " times");
    }

    private Exchange send(String method, URL url, long start, int failures) throws IOException {
        Optional<Integer> timeout =
                HubSettings.millis(
                        method.equals("HEAD") ? "HF_HUB_ETAG_TIMEOUT" : "HF_HUB_DOWNLOAD_TIMEOUT");
        HttpURLConnection connection = proxies.open(url);
        connection.setRequestMethod(method);
        connection.setInstanceFollowRedirects(false);
        connection.setUseCaches(false);
        connection.setConnectTimeout(timeout.orElse(TIMEOUT_MILLIS));
        // Patience grows, because a mirror may fetch a whole file before it answers.
        connection.setReadTimeout(timeout.orElse(TIMEOUT_MILLIS << failures));
        connection.setRequestProperty("Accept", "*/*");
        connection.setRequestProperty("Accept-Encoding", "identity");
        if (start > 0) {
            connection.setRequestProperty("Range", "bytes=" + start + '-');
        }
        if (isEndpoint(url)) {
            Optional.ofNullable(endpoint.authorization)
                    .or(() -> token.map(Token::header))
                    .ifPresent(header -> connection.setRequestProperty("Authorization", header));
        }
        return new Exchange(connection);
    }

    private boolean isEndpoint(URL url) throws IOException {
        URL own = endpoint.url();
        boolean isUpgrade =
                Proxies.port(own) == 80
                        && Proxies.port(url) == 443
                        && url.getProtocol().equals("https");
        return url.getHost().equalsIgnoreCase(own.getHost())
                && (isUpgrade
                        || url.getProtocol().equals(own.getProtocol())
                                && Proxies.port(url) == Proxies.port(own));
    }

    private static URL next(URL url, Exchange redirect) throws IOException {
        String location = Objects.requireNonNullElse(redirect.header("Location"), "");
        URL next;
        try {
            next = location.isEmpty() ? null : new URL(url, location.replace(" ", "%20"));
        } catch (MalformedURLException e) {
            next = null;
        }
        if (next == null || !List.of("https", url.getProtocol()).contains(next.getProtocol())) {
            throw new IOException(
                    redirect.server + " redirects to an address that is not valid, or not secure");
        }
        return next;
    }

    /** Null for an answer that the caller can use, such as that a file does not exist. */
    private IOException failure(Exchange exchange, boolean wasLinked) {
        int status = exchange.status();
        String answered = exchange.server + " answered HTTP " + status;
        if (status == 200 || status == 206 || status == 416 || status == 404 && !wasLinked) {
            return null;
        }
        if (status == 407) {
            return new IOException("the proxy wants another user or password (HTTP 407)");
        }
        // A signed address expires, and the Hub gives a new one. The file is known to exist.
        if (wasLinked || status == 408 || status == 429 || status >= 500 || status < 0) {
            return new PassingFault(answered, exchange.askedWait());
        }
        if (status == 401 || status == 403) {
            return new IOException(
                    answered
                            + ": check the name. A private or gated model needs a token with access"
                            + " in HF_TOKEN, and "
                            + token.map(Token::toString).orElse("none")
                            + " was sent");
        }
        return new IOException(answered);
    }
}
