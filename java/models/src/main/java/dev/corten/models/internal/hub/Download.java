package dev.corten.models.internal.hub;

import ai.djl.util.Progress;

import dev.corten.internal.files.WholeFiles;

import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * One file of one commit. It gets its name only when it is whole, and until then can be resumed.
 */
final class Download {

    private static final Pattern RANGE =
            Pattern.compile("bytes (\\d{1,18})-\\d+/(?:(\\d{1,18})|\\*)");

    private final HubClient client;
    private final ModelName model;
    private final String file;
    private final Path target;
    private final Path partial;
    private final Retries retries;
    private final Progress progress;

    /** The most bytes that any try has reached. */
    private long furthest;

    /** The hash of an earlier try that did not match. */
    private String wrongTag;

    /** The progress may be null. */
    Download(
            HubClient client,
            ModelName model,
            String file,
            Path folder,
            Retries retries,
            Progress progress) {
        this.client = client;
        this.model = model;
        this.file = file;
        this.retries = retries;
        this.progress = progress;
        target = folder.resolve(file);
        partial = partialOf(target);
    }

    static Path partialOf(Path file) {
        return file.resolveSibling('.' + file.getFileName().toString() + ".incomplete");
    }

    /** Returns false if the model has no such file. */
    boolean run() throws IOException {
        try {
            return retries.run(this::attempt);
        } catch (InterruptedIOException e) {
            throw e;
        } catch (IOException e) {
            throw new IOException("cannot download " + file + ": " + e.getMessage(), e);
        }
    }

    private boolean attempt() throws IOException {
        long kept = Files.exists(partial) ? Files.size(partial) : 0;
        try (HubClient.Answer answer = client.get(model, file, kept, retries)) {
            if (answer.isMissing()) {
                Files.deleteIfExists(partial);
                return false;
            }
            Exchange exchange = answer.exchange();
            long start = 0;
            long size = exchange.number("Content-Length");
            // A server without ranges sends the whole file.
            if (exchange.status() != 200) {
                Matcher range = RANGE.matcher(String.valueOf(exchange.header("Content-Range")));
                if (!range.matches() || Long.parseLong(range.group(1)) != kept) {
                    throw startingOver(exchange.server + " cannot go on from byte " + kept);
                }
                start = kept;
                size = range.group(2) == null ? -1 : Long.parseLong(range.group(2));
            }
            receive(exchange, start, answer.size() >= 0 ? answer.size() : size);
            verify(answer.checksum());
        }
        WholeFiles.sync(partial);
        Files.move(partial, target, StandardCopyOption.ATOMIC_MOVE);
        return true;
    }

    /** The size is -1 if unknown. */
    private void receive(Exchange exchange, long start, long size) throws IOException {
        if (start == 0) {
            Files.createDirectories(partial.getParent());
            Files.deleteIfExists(partial);
        }
        if (progress != null) {
            progress.reset("Downloading", size, file);
        }
        long received = start;
        try (OutputStream out =
                Files.newOutputStream(
                        partial, StandardOpenOption.CREATE, StandardOpenOption.APPEND)) {
            byte[] block = new byte[1 << 17];
            for (int count;
                    (size < 0 || received <= size) && (count = exchange.read(block)) >= 0; ) {
                out.write(block, 0, count);
                received += count;
                if (progress != null) {
                    progress.update(received);
                }
            }
        } finally {
            if (received > furthest) {
                furthest = received;
                retries.gotFurther();
            }
        }
        if (isWebPage()) {
            Files.delete(partial);
            throw new IOException(
                    exchange.server
                            + " sent a web page, not "
                            + (file.endsWith(".json") ? "a JSON object" : "the file")
                            + ": does the network want a sign-in?");
        }
        if (received < size) {
            throw new PassingFault("it ended after " + received + " of " + size + " bytes");
        }
        if (size >= 0 && received > size) {
            throw startingOver("it is longer than the stated " + size + " bytes");
        }
        if (progress != null) {
            progress.end();
        }
    }

    private boolean isWebPage() throws IOException {
        try (InputStream in = Files.newInputStream(partial)) {
            return new String(in.readNBytes(64), StandardCharsets.ISO_8859_1)
                    .matches("(?is)\\s*<(!doctype html|html)\\b.*");
        }
    }

    /** The same bytes twice are what the server has, so a third try would not help. */
    private void verify(Checksum stated) throws IOException {
        String tag = stated.tagOf(partial);
        boolean isRepeated = tag.equals(wrongTag);
        if (tag.equals(stated.tag()) || isRepeated && !stated.isCertain()) {
            return;
        }
        wrongTag = tag;
        PassingFault fault =
                startingOver("its checksum is " + tag + ", but the Hub states " + stated.tag());
        throw isRepeated ? new IOException(fault.getMessage()) : fault;
    }

    private PassingFault startingOver(String reason) throws IOException {
        Files.deleteIfExists(partial);
        return new PassingFault(reason);
    }
}
