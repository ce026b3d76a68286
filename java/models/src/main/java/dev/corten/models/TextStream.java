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

    private final Function<long[], String> decode;
    private final Consumer<String> listener;
    private final StringBuilder text = new StringBuilder();

    /** Some tokens that are already shown, and then those that wait. */
    private long[] window;

    private int shown;

    TextStream(long[] prompt, Function<long[], String> decode, Consumer<String> listener) {
        this.decode = decode;
        this.listener = listener;
        window =
                Arrays.copyOfRange(
                        prompt, Math.max(0, prompt.length - CONTEXT_TOKENS), prompt.length);
        shown = window.length;
    }

    void add(long token) {
        window = Arrays.copyOf(window, window.length + 1);
        window[window.length - 1] = token;
        String piece = waiting();
        // The replacement character stands for the first bytes of one that is not yet whole.
        if (!piece.endsWith("\uFFFD")) {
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
