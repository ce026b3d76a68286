package dev.corten.models;

import ai.djl.util.Progress;
import ai.djl.util.Utils;

import dev.corten.models.internal.ModelConfig;

import java.io.FileNotFoundException;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;

/** One commit of a model on the Hub, so that its files belong together. */
final class HubRepository {

    private static final int CONNECT_TIMEOUT_MILLIS = 30_000;

    /** Long, because a mirror may fetch a whole file before it answers. */
    private static final int READ_TIMEOUT_MILLIS = 600_000;

    private final String name;
    private final String revision;
    private final Progress progress;

    private HubRepository(String name, String revision, Progress progress) {
        this.name = name;
        this.revision = revision;
        this.progress = progress;
    }

    /** Opens the newest commit of the main branch. */
    static HubRepository open(String name, Progress progress) throws IOException {
        HubRepository main = new HubRepository(name, "main", progress);
        HttpURLConnection response = main.request("HEAD", ModelConfig.FILE);
        if (response == null) {
            throw new FileNotFoundException("the Hub has no model named " + name);
        }
        String commit = response.getHeaderField("X-Repo-Commit");
        return commit == null ? main : new HubRepository(name, commit, progress);
    }

    void download(String file, Path folder) throws IOException {
        if (!downloadIfPresent(file, folder)) {
            throw new FileNotFoundException(name + " has no " + file);
        }
    }

    boolean downloadIfPresent(String file, Path folder) throws IOException {
        HttpURLConnection response = request("GET", file);
        if (response == null) {
            return false;
        }
        Path target = folder.resolve(file);
        Files.createDirectories(target.getParent());
        long expected = response.getContentLengthLong();
        try (InputStream in = response.getInputStream();
                FileOutputStream out = new FileOutputStream(target.toFile())) {
            long received = copy(in, out, file, expected);
            if (received < expected) {
                throw new IOException("it ended after " + received + " of " + expected + " bytes");
            }
            // Otherwise a power cut could leave a finished folder with unwritten files.
            out.getFD().sync();
        } catch (IOException e) {
            throw new IOException(
                    "cannot download " + file + " of " + name + ": " + e.getMessage(), e);
        }
        return true;
    }

    private long copy(InputStream in, OutputStream out, String file, long expected)
            throws IOException {
        if (progress != null) {
            progress.reset("Downloading", expected, file);
        }
        byte[] block = new byte[1 << 16];
        long received = 0;
        for (int count = in.read(block); count >= 0; count = in.read(block)) {
            out.write(block, 0, count);
            received += count;
            if (progress != null) {
                progress.update(received);
            }
        }
        if (progress != null) {
            progress.end();
        }
        return received;
    }

    /** Returns null for a file that does not exist. */
    private HttpURLConnection request(String method, String file) throws IOException {
        String endpoint = Utils.getEnvOrSystemProperty("HF_ENDPOINT", "https://huggingface.co");
        if (!endpoint.matches("https?://\\S+")) {
            throw new IOException(
                    "HF_ENDPOINT must start with https:// or http://, but is '" + endpoint + "'");
        }
        URI address =
                URI.create(
                        String.join(
                                "/",
                                endpoint.replaceAll("/+$", ""),
                                name,
                                "resolve",
                                revision,
                                file));
        HttpURLConnection connection = (HttpURLConnection) address.toURL().openConnection();
        connection.setRequestMethod(method);
        connection.setConnectTimeout(CONNECT_TIMEOUT_MILLIS);
        connection.setReadTimeout(READ_TIMEOUT_MILLIS);
        String token = Utils.getEnvOrSystemProperty("HF_TOKEN", "");
        if (!token.isEmpty()) {
            // The JDK drops this header when a redirect leaves the host.
            connection.setRequestProperty("Authorization", "Bearer " + token);
        }
        int status;
        try {
            status = connection.getResponseCode();
        } catch (IOException e) {
            throw new IOException("cannot reach " + endpoint + " to fetch " + name + ": " + e, e);
        }
        return switch (status) {
            case HttpURLConnection.HTTP_OK -> connection;
            case HttpURLConnection.HTTP_NOT_FOUND -> null;
            case HttpURLConnection.HTTP_UNAUTHORIZED, HttpURLConnection.HTTP_FORBIDDEN ->
                    throw new IOException(
                            "the Hub refused "
                                    + name
                                    + " (HTTP "
                                    + status
                                    + "): check the name, and set HF_TOKEN if the model is private"
                                    + " or gated");
            default -> throw new IOException("the Hub answered HTTP " + status + " for " + address);
        };
    }

    @Override
    public String toString() {
        return name;
    }
}
