package dev.corten.models.internal.hub;

import ai.djl.util.Utils;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** huggingface_hub's settings. Each is an environment variable or a system property. */
public final class HubSettings {

    private static final Pattern VARIABLE = Pattern.compile("\\$(\\w+)|\\$\\{(\\w+)}");

    private HubSettings() {}

    /** The first of the names that is set. An empty value is none. */
    static Optional<String> firstSet(String... names) {
        return Stream.of(names).filter(name -> !value(name).isEmpty()).findFirst();
    }

    static Optional<String> get(String... names) {
        return firstSet(names).map(HubSettings::value);
    }

    static String value(String name) {
        String variable = Utils.getenv(name, "").strip();
        return variable.isEmpty() ? System.getProperty(name, "").strip() : variable;
    }

    static boolean isOn(String... names) {
        return get(names).filter(value -> value.matches("(?i)1|on|yes|true")).isPresent();
    }

    public static boolean showsProgress() {
        return !isOn("HF_HUB_DISABLE_PROGRESS_BARS");
    }

    static boolean isOffline() {
        return Utils.isOfflineMode()
                || isOn("DJL_OFFLINE")
                || isOn("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
    }

    static Path ownCache() {
        return get("CORTEN_CACHE").map(Path::of).orElseGet(() -> userCache().resolve("corten"));
    }

    static Path pythonCache() {
        return path("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE").orElseGet(() -> home().resolve("hub"));
    }

    static Path tokenFile() {
        return path("HF_TOKEN_PATH").orElseGet(() -> home().resolve("token"));
    }

    private static Path home() {
        return path("HF_HOME")
                .orElseGet(
                        () ->
                                path("XDG_CACHE_HOME")
                                        .orElseGet(HubSettings::userCache)
                                        .resolve("huggingface"));
    }

    private static Path userCache() {
        return Path.of(System.getProperty("user.home"), ".cache");
    }

    /** With a leading ~ and variables expanded, since no shell may have seen it. */
    private static Optional<Path> path(String... names) {
        String home = Matcher.quoteReplacement(System.getProperty("user.home"));
        return get(names)
                .map(text -> text.replaceFirst("^~(?=$|[/\\\\])", home))
                .map(
                        text ->
                                VARIABLE.matcher(text)
                                        .replaceAll(
                                                use ->
                                                        Matcher.quoteReplacement(
                                                                get(use.group(
                                                                                use.group(1) == null
                                                                                        ? 2
                                                                                        : 1))
                                                                        .orElse(use.group()))))
                .map(Path::of);
    }

    /** A setting in seconds. The longest that a socket can wait is some 24 days. */
    static Optional<Integer> millis(String name) throws IOException {
        String seconds = get(name).orElse("0");
        if (!seconds.matches("\\d+(\\.\\d*)?")) {
            throw new IOException(name + " must be a number of seconds, not '" + seconds + "'");
        }
        return Optional.of((int) Math.ceil(Double.parseDouble(seconds) * 1000))
                .filter(millis -> millis > 0);
    }
}
