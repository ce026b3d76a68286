package dev.corten.models.internal.hub;

import java.io.IOException;
import java.net.URL;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Locale;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** An address from a setting. Its user and password are kept apart, so that it can be shown. */
final class ServerAddress {

    private static final Pattern FORM =
            Pattern.compile(
                    "(?:(\\w+)://)?(?:([^/]*)@)?((?:\\[[\\p{XDigit}:.]+]|[\\w.-]+)(?::\\d{1,5})?(?:/[^\\s?#@]*?)??)/*");

    final String scheme;

    /** Without a slash at its end. */
    private final String rest;

    /** The header for its user and password, or null. */
    final String authorization;

    private ServerAddress(Matcher parts) {
        scheme = Objects.requireNonNullElse(parts.group(1), "").toLowerCase(Locale.ROOT);
        authorization = parts.group(2) == null ? null : basic(parts.group(2));
        rest = parts.group(3);
    }

    /** The schemes are a pattern, which matches the empty text if there need be none. */
    static ServerAddress parse(String setting, String text, String schemes, String expected)
            throws IOException {
        Matcher parts = FORM.matcher(text);
        ServerAddress address = parts.matches() ? new ServerAddress(parts) : null;
        if (address == null
                || !address.scheme.matches(schemes)
                || address.url().getPort() > 0xffff) {
            throw new IOException(
                    setting
                            + " must be an address that starts with "
                            + expected
                            + ", but is '"
                            + text.replaceFirst("(?s)^(\\w+://)?.*@", "$1***@")
                                    .replaceFirst("(?s)\\?.*", "?***")
                            + "'");
        }
        return address;
    }

    private static String basic(String userInfo) {
        // Only a whole escape is one: a password may have a bare % or +.
        String escaped = userInfo.replaceAll("%(?!\\p{XDigit}{2})", "%25").replace("+", "%2B");
        String pair =
                URLDecoder.decode(escaped, StandardCharsets.UTF_8)
                        + (userInfo.contains(":") ? "" : ":");
        return "Basic " + Base64.getEncoder().encodeToString(pair.getBytes(StandardCharsets.UTF_8));
    }

    URL url() throws IOException {
        return new URL((scheme.equals("https") ? "https://" : "http://") + rest);
    }

    @Override
    public String toString() {
        return scheme.isEmpty() ? rest : scheme + "://" + rest;
    }
}
