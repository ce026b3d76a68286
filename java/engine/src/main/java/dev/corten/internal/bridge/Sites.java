package dev.corten.internal.bridge;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Where an array was created and closed, as recorded for debugging. Either may be null. */
public record Sites(Throwable created, Throwable closed) {

    private static final Map<Long, Throwable> OPEN = new ConcurrentHashMap<>();

    private static final List<String> LIBRARY_PREFIXES =
            List.of("java.", "jdk.", "ai.djl.", Packages.INTERNAL + '.');

    /**
     * The public classes that make arrays. Their package is not a sign, as programs can share it.
     */
    private static final Pattern ENTRY_CLASSES =
            Pattern.compile(
                    Pattern.quote(Packages.PUBLIC)
                            + "\\.(ArrayFiles|Checkpoints|Compiled|Corten|IndexedUpdate|Ops|Pullback|Transforms|Variable)(\\$.*)?");

    private static volatile boolean recording;

    public static boolean isRecording() {
        return recording;
    }

    public static void setRecording(boolean on) {
        recording = on;
    }

    public static Sites ofNew(long handle) {
        Throwable created = new Throwable("created here");
        OPEN.put(handle, created);
        return new Sites(created, null);
    }

    public static Sites ofClosed(long handle, Sites before) {
        OPEN.remove(handle);
        return new Sites(before == null ? null : before.created, new Throwable("closed here"));
    }

    /** The places of creation of the recorded handles that are still open. */
    static Map<Long, String> open() {
        return OPEN.entrySet().stream()
                .collect(Collectors.toMap(Map.Entry::getKey, entry -> place(entry.getValue())));
    }

    /** Names both places in the message, and attaches their whole stacks. */
    public IllegalStateException explain(String message) {
        IllegalStateException error =
                new IllegalStateException(
                        message
                                + (created == null ? "" : "; created at " + place(created))
                                + (closed == null ? "" : "; closed at " + place(closed)));
        Stream.of(created, closed).filter(Objects::nonNull).forEach(error::addSuppressed);
        return error;
    }

    /** The innermost frame of the user's own code. */
    private static String place(Throwable stack) {
        return Arrays.stream(stack.getStackTrace())
                .filter(frame -> !isLibrary(frame.getClassName()))
                .findFirst()
                .map(
                        frame ->
                                "%s.%s(%s:%s)"
                                        .formatted(
                                                frame.getClassName(),
                                                frame.getMethodName(),
                                                frame.getFileName(),
                                                frame.getLineNumber()))
                .orElse("a place inside DJL or Corten");
    }

    private static boolean isLibrary(String className) {
        return LIBRARY_PREFIXES.stream().anyMatch(className::startsWith)
                || ENTRY_CLASSES.matcher(className).matches();
    }
}
