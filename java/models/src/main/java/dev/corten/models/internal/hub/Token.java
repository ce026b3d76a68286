package dev.corten.models.internal.hub;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** The user's access token, and the setting or file that it came from. */
final class Token {

    private final String secret;
    private final String source;

    private Token(String secret, String source) {
        this.secret = secret;
        this.source = source;
    }

    static Optional<Token> find() throws IOException {
        if (HubSettings.isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
            return Optional.empty();
        }
        Optional<String> setting = HubSettings.firstSet("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
        if (setting.isPresent()) {
            return cleaned(HubSettings.value(setting.get()), setting.get());
        }
        Path file = HubSettings.tokenFile();
        return Files.isRegularFile(file) && Files.isReadable(file)
                ? cleaned(Files.readString(file, StandardCharsets.ISO_8859_1), file.toString())
                : Optional.empty();
    }

    private static Optional<Token> cleaned(String text, String source) throws IOException {
        String secret = text.replaceAll("[\r\n]", "").strip();
        if (!secret.matches("\\p{Graph}*")) {
            throw new IOException(
                    "the token in " + source + " has a space or a character that is not ASCII");
        }
        return secret.isEmpty() ? Optional.empty() : Optional.of(new Token(secret, source));
    }

    String header() {
        return "Bearer " + secret;
    }

    /** A server may echo the token into something that an error quotes. */
    IOException hiddenIn(IOException failure) {
        for (Throwable link = failure; link != null; link = link.getCause()) {
            if (String.valueOf(link.getMessage()).contains(secret)) {
                return new IOException(String.valueOf(failure.getMessage()).replace(secret, "***"));
            }
        }
        return failure;
    }

    @Override
    public String toString() {
        return "the token in " + source;
    }
}
