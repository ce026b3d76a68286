package dev.corten.models.internal.hub;

import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URL;
import java.security.cert.CertificateException;
import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * One request and its answer. A socket ignores interrupts, so another thread waits on it. The JDK's
 * exceptions are not passed on, since they may quote a header or a signed address.
 */
final class Exchange implements AutoCloseable {

    /** An idle one soon ends, as it would keep the class loader alive. */
    private static final ExecutorService WAITERS =
            new ThreadPoolExecutor(
                    0,
                    Integer.MAX_VALUE,
                    1,
                    TimeUnit.SECONDS,
                    new SynchronousQueue<>(),
                    task -> {
                        Thread thread = new Thread(task, "corten-hub");
                        thread.setDaemon(true);
                        return thread;
                    });

    private static final Pattern RATE_LIMIT =
            Pattern.compile("r\\s*=\\s*0\\s*;\\s*t\\s*=\\s*(\\d{1,9})");

    /** Without the path and the query. */
    final String server;

    private final HttpURLConnection connection;
    private int status;
    private InputStream body;

    /** Closing would wait for the read that is still under way. */
    private boolean isAbandoned;

    Exchange(HttpURLConnection connection) throws IOException {
        this.connection = connection;
        URL url = connection.getURL();
        server =
                url.getProtocol()
                        + "://"
                        + url.getHost()
                        + (url.getPort() < 0 ? "" : ":" + url.getPort());
        await(
                "cannot reach ",
                () -> {
                    status = connection.getResponseCode();
                    body = status < 400 ? connection.getInputStream() : connection.getErrorStream();
                    return status;
                });
    }

    int status() {
        return status;
    }

    /** Null if there is none. */
    String header(String name) {
        return connection.getHeaderField(name);
    }

    /** -1 if there is none. */
    long number(String name) {
        return connection.getHeaderFieldLong(name, -1);
    }

    /** How long the server asks to be left alone. */
    Duration askedWait() {
        Matcher limit = RATE_LIMIT.matcher(String.valueOf(header("RateLimit")));
        if (status == 429 && limit.find()) {
            return Duration.ofSeconds(Long.parseLong(limit.group(1)) + 1);
        }
        if (header("Retry-After") == null) {
            return Duration.ZERO;
        }
        if (number("Retry-After") >= 0) {
            return Duration.ofSeconds(number("Retry-After"));
        }
        long now = connection.getHeaderFieldDate("Date", System.currentTimeMillis());
        return Duration.ofMillis(
                Math.max(0, connection.getHeaderFieldDate("Retry-After", now) - now));
    }

    int read(byte[] block) throws IOException {
        return await("lost the connection to ", () -> body.read(block));
    }

    private int await(String trouble, Callable<Integer> work) throws IOException {
        try {
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
            return WAITERS.submit(work).get();
        } catch (InterruptedException e) {
            isAbandoned = true;
            WAITERS.execute(connection::disconnect);
            throw Retries.interrupted();
        } catch (ExecutionException e) {
            if (e.getCause() instanceof Error error) {
                throw error;
            }
            connection.disconnect();
            String reason =
                    trouble
                            + server
                            + ": "
                            + e.getCause().toString().replaceAll("\\w+://\\S+", "***");
            throw lasts(e.getCause()) ? new IOException(reason) : new PassingFault(reason, null);
        }
    }

    /** A certificate that is not trusted, or a password that the proxy refuses. */
    private static boolean lasts(Throwable failure) {
        return failure != null
                && (failure instanceof CertificateException
                        || String.valueOf(failure.getMessage()).matches("(?is).*proxy.* 407\\b.*")
                        || lasts(failure.getCause()));
    }

    @Override
    public void close() {
        try {
            if (body != null && !isAbandoned) {
                body.close();
            }
        } catch (IOException e) {
            connection.disconnect();
        }
    }
}
