package dev.corten.models.internal.translators;

import ai.djl.modality.nlp.qa.QAInput;

import dev.corten.models.internal.text.RowTask;
import dev.corten.models.internal.text.TextTokenizer;
import dev.corten.models.internal.text.Tokens;
import dev.corten.models.internal.translators.TokensTranslator.Batch;

import java.util.ArrayList;
import java.util.List;

/** Finds the span of a context that answers a question. A long context is read in windows. */
record Answers(TextTokenizer tokenizer, int maxTokens)
        implements TokensTranslator.Job<QAInput, String> {

    /** In tokens, so that no answer is lost between two windows. */
    private static final int OVERLAP = 128;

    private record Span(long start, long end, float score) {}

    private static final Span NONE = new Span(0, 0, Float.NEGATIVE_INFINITY);

    @Override
    public Batch<String> prepare(List<QAInput> inputs) {
        List<Tokens> rows = new ArrayList<>();
        int[] ends = new int[inputs.size()];
        for (int at = 0; at < ends.length; at++) {
            QAInput input = inputs.get(at);
            rows.addAll(
                    tokenizer.encodeWindows(
                            input.getQuestion(), input.getParagraph(), maxTokens, OVERLAP));
            ends[at] = rows.size();
        }
        return new Batch<>(
                rows,
                (outputs, mask) -> {
                    List<float[]> startLogits = RowTask.rows(outputs.get(0));
                    List<float[]> endLogits = RowTask.rows(outputs.get(1));
                    List<String> answers = new ArrayList<>();
                    for (int at = 0, row = 0; at < ends.length; at++) {
                        Span best = NONE;
                        for (; row < ends[at]; row++) {
                            best =
                                    better(
                                            best,
                                            rows.get(row),
                                            startLogits.get(row),
                                            endLogits.get(row));
                        }
                        answers.add(
                                inputs.get(at)
                                        .getParagraph()
                                        .substring((int) best.start, (int) best.end)
                                        .strip());
                    }
                    return answers;
                });
    }

    private static Span better(Span known, Tokens window, float[] starts, float[] ends) {
        Span best = known;
        for (int end = 0, start = -1; end < window.length(); end++) {
            if (window.texts()[end] == 1) {
                start = start < 0 || starts[end] > starts[start] ? end : start;
                if (starts[start] + ends[end] > best.score) {
                    long first = window.starts()[start];
                    best =
                            new Span(
                                    first,
                                    Math.max(first, window.ends()[end]),
                                    starts[start] + ends[end]);
                }
            }
        }
        return best;
    }
}
