package dev.corten.models.internal.hub;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.DigestOutputStream;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/**
 * The Hub's tag of a file: its SHA-256, or for a small one its SHA-1 as Git takes it.
 *
 * @param isCertain false for a tag that a mirror may have made in another way
 */
record Checksum(String tag, boolean isCertain) {

    static final Checksum NONE = new Checksum("", false);

    /** The ETag of a store that the Hub points to is some other hash. */
    static Checksum statedIn(Exchange exchange) {
        String linked = exchange.header("X-Linked-Etag");
        boolean isHubsOwn =
                exchange.header("X-Repo-Commit") != null && exchange.status() / 100 == 2;
        String stated = linked == null && isHubsOwn ? exchange.header("ETag") : linked;
        if (stated == null) {
            return NONE;
        }
        String tag = stated.replaceAll("^W/|\"", "");
        return new Checksum(tag, linked != null || tag.length() == 64);
    }

    /** What the tag would be for this file. One that is no hash suits every file. */
    String tagOf(Path file) throws IOException {
        if (!tag.matches("[0-9a-f]{40}|[0-9a-f]{64}")) {
            return tag;
        }
        MessageDigest digest;
        try {
            digest = MessageDigest.getInstance(tag.length() == 64 ? "SHA-256" : "SHA-1");
        } catch (NoSuchAlgorithmException e) {
            throw new IllegalStateException("every JVM has these digests", e);
        }
        if (tag.length() == 40) {
            digest.update(("blob " + Files.size(file) + '\0').getBytes(StandardCharsets.US_ASCII));
        }
        Files.copy(file, new DigestOutputStream(OutputStream.nullOutputStream(), digest));
        return HexFormat.of().formatHex(digest.digest());
    }
}
