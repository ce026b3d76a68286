package dev.corten.models.internal.chat;

import dev.corten.models.ToolCall;

import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/**
 * Passes a reply on as it grows, but holds back whatever may become a stop string or a tool call.
 */
public final class ReplyText {

    private final List<String> stops;
    private final Set<String> tools;
    private final List<String> marks;
    private final Consumer<String> listener;
    private final StringBuilder text = new StringBuilder();
    private int shown;
    private boolean isStopped;
    private List<ToolCall> calls = List.of();

    /** Takes the names of the tools that the model was offered. */
    public ReplyText(List<String> stops, Set<String> tools, Consumer<String> listener) {
        this.stops = stops;
        this.tools = tools;
        this.listener = listener;
        marks = tools.isEmpty() ? List.of() : ToolCalls.MARKS;
    }

    public void add(String piece) {
        if (isStopped) {
            return;
        }
        text.append(piece);
        int stop = firstOf(stops, false);
        isStopped = stop < text.length();
        text.setLength(stop);
        int end = Math.min(isStopped ? stop : firstOf(stops, true), startOfCalls(true));
        // Blanks before a call belong to its markup.
        while (!tools.isEmpty() && end > shown && Character.isWhitespace(text.charAt(end - 1))) {
            end--;
        }
        showUpTo(end);
    }

    /**
     * Where one of some strings begins, or with {@code mayBeCut} where the text ends inside one.
     */
    private int firstOf(List<String> wanted, boolean mayBeCut) {
        int first = text.length();
        for (String own : wanted) {
            int found = text.indexOf(own, shown);
            first = found < 0 ? first : Math.min(first, found);
            for (int at = Math.max(shown, text.length() - own.length() + 1);
                    mayBeCut && at < first;
                    at++) {
                first = own.startsWith(text.substring(at)) ? at : first;
            }
        }
        return first;
    }

    /** Llama writes a call as bare JSON, in place of a reply. */
    private int startOfCalls(boolean mayBeCut) {
        boolean isBare =
                !tools.isEmpty() && shown == 0 && text.toString().stripLeading().startsWith("{");
        return isBare ? 0 : firstOf(marks, mayBeCut);
    }

    private void showUpTo(int end) {
        if (end > shown) {
            String piece = text.substring(shown, end);
            shown = end;
            listener.accept(piece);
        }
    }

    public boolean isStopped() {
        return isStopped;
    }

    /** Takes the calls out, shows the rest, and returns all that was shown. */
    public String finish() {
        int start = startOfCalls(false);
        ToolCalls found = ToolCalls.read(text.substring(start), tools);
        calls = found.calls();
        if (!calls.isEmpty()) {
            int end = Math.max(shown, text.substring(0, start).stripTrailing().length());
            text.replace(found.rest().isEmpty() ? end : start, text.length(), found.rest());
        }
        showUpTo(text.length());
        return text.toString();
    }

    public List<ToolCall> calls() {
        return calls;
    }
}
