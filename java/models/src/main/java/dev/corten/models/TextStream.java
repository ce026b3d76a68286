package dev.corten.models;

import java.util.Arrays;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * Turns tokens into text as they come. A character may span tokens, and a token's spacing depends
 * on the one before.
 */
final class TextStream {

    private static final int CONTEXT_TOKENS = 4;
    private static final int MOST_CHARACTER_BYTES = 4;

    /** What a decoder makes of part of a character. */
    private static final String INCOMPLETE = "\uFFFD";

    private final Function<long[], String> decode;
    private final Consumer<String> listener;
    private final StringBuilder text = new StringBuilder();

    /** Some tokens that are already shown, and then those that wait. */
    private long[] window;

    private int shown;

    TextStream(long[] prompt, Function<long[], String> decode, Consumer<String> listener) {
        this.decode = decode;
        this.listener = listener;
        window = tail(prompt, CONTEXT_TOKENS);
        // Some decoders spoil a whole run of bytes that starts inside a character.
        for (int extra = 1;
                extra < MOST_CHARACTER_BYTES && decode.apply(window).startsWith(INCOMPLETE);
                extra++) {
            window = tail(prompt, CONTEXT_TOKENS + extra);
        }
        shown = window.length;
    }

    private static long[] tail(long[] tokens, int count) {
        return Arrays.copyOfRange(tokens, Math.max(0, tokens.length - count), tokens.length);
    }

    void add(long token) {
        window = Arrays.copyOf(window, window.length + 1);
        window[window.length - 1] = token;
        String piece = waiting();
        if (!piece.endsWith(INCOMPLETE)) {
            show(piece);
        }
    }

    /** Shows what still waits, and returns all the text. */
    String finish() {
        show(waiting());
        return text.toString();
    }

    private String waiting() {
        String all = decode.apply(window);
        return all.substring(
                Math.min(all.length(), decode.apply(Arrays.copyOf(window, shown)).length()));
    }

    private void show(String piece) {
        if (!piece.isEmpty()) {
            window = Arrays.copyOfRange(window, shown, window.length);
            shown = window.length;
            text.append(piece);
            listener.accept(piece);
        }
    }
}
