package dev.corten.models.internal.translators;

import ai.djl.modality.nlp.translator.NamedEntity;
import ai.djl.ndarray.NDArray;

import dev.corten.models.internal.text.RowTask;
import dev.corten.models.internal.text.TextTokenizer;
import dev.corten.models.internal.text.Tokens;
import dev.corten.models.internal.translators.TokensTranslator.Batch;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.BiPredicate;
import java.util.stream.IntStream;

/** Labels tokens, and joins them to words and entities, as the pipeline of transformers does. */
record Entities(
        TextTokenizer tokenizer,
        int maxTokens,
        List<String> labels,
        Aggregation aggregation,
        boolean softmax)
        implements TokensTranslator.Job<String, NamedEntity[]> {

    /** From FIRST on, these say which of a word's tokens decide its label. */
    enum Aggregation {
        NONE,
        SIMPLE,
        FIRST,
        MAX,
        AVERAGE
    }

    /** A token or a word. */
    private record Piece(
            String text, int index, int start, int end, float[] scores, boolean isInner) {

        int best() {
            return IntStream.range(0, scores.length)
                    .reduce((a, b) -> scores[b] > scores[a] ? b : a)
                    .orElseThrow();
        }

        float score() {
            return scores[best()];
        }
    }

    @Override
    public Batch<NamedEntity[]> prepare(List<String> texts) {
        List<Tokens> rows = tokenizer.encode(texts, null, maxTokens);
        return new Batch<>(
                rows,
                (outputs, mask) -> {
                    NDArray scores = softmax ? outputs.head().softmax(2) : outputs.head();
                    return IntStream.range(0, rows.size())
                            .mapToObj(
                                    row ->
                                            entities(
                                                    pieces(
                                                            texts.get(row),
                                                            rows.get(row),
                                                            RowTask.rows(scores.get(row)))))
                            .toList();
                });
    }

    private List<Piece> pieces(String text, Tokens tokens, List<float[]> scores) {
        long unknown = tokenizer.specialId("unk_token");
        boolean isMarked = tokenizer.marksInnerPieces();
        List<Piece> pieces = new ArrayList<>();
        for (int at = 0; at < tokens.length(); at++) {
            if (tokens.texts()[at] == 0) {
                int start = (int) tokens.starts()[at];
                int end = Math.max(start, (int) tokens.ends()[at]);
                String written = text.substring(start, end);
                boolean isKnown = tokens.ids()[at] != unknown;
                String piece = isKnown ? tokenizer.piece(tokens.ids()[at]) : written;
                boolean isInner =
                        isMarked
                                ? piece.codePoints().count() != written.codePoints().count()
                                : start > 0
                                        && text.charAt(start - 1) != ' '
                                        && !text.startsWith(" ", start);
                pieces.add(new Piece(piece, at, start, end, scores.get(at), isKnown && isInner));
            }
        }
        return pieces;
    }

    private NamedEntity[] entities(List<Piece> tokens) {
        List<Piece> pieces =
                aggregation.compareTo(Aggregation.FIRST) < 0
                        ? tokens
                        : runs(tokens, (last, next) -> next.isInner).stream()
                                .map(this::word)
                                .toList();
        return runs(
                        pieces,
                        (last, next) ->
                                aggregation != Aggregation.NONE
                                        && continues(label(last), label(next)))
                .stream()
                .map(this::entity)
                .filter(entity -> !entity.getEntity().equals("O"))
                .toArray(NamedEntity[]::new);
    }

    private static List<List<Piece>> runs(List<Piece> pieces, BiPredicate<Piece, Piece> joins) {
        List<List<Piece>> runs = new ArrayList<>();
        for (int start = 0, end = 1; end <= pieces.size(); end++) {
            if (end == pieces.size() || !joins.test(pieces.get(end - 1), pieces.get(end))) {
                runs.add(pieces.subList(start, end));
                start = end;
            }
        }
        return runs;
    }

    private String label(Piece piece) {
        return labels.get(piece.best());
    }

    private static boolean continues(String last, String next) {
        return !next.startsWith("B-")
                && last.replaceFirst("^[BI]-", "").equals(next.replaceFirst("^I-", ""));
    }

    private Piece word(List<Piece> run) {
        Piece first = run.get(0);
        float[] scores = first.scores;
        if (aggregation == Aggregation.MAX) {
            scores =
                    run.stream().max(Comparator.comparingDouble(Piece::score)).orElseThrow().scores;
        } else if (aggregation == Aggregation.AVERAGE) {
            scores = new float[labels.size()];
            for (Piece piece : run) {
                for (int label = 0; label < scores.length; label++) {
                    scores[label] += piece.scores[label] / run.size();
                }
            }
        }
        return new Piece(
                joined(run), first.index, first.start, run.get(run.size() - 1).end, scores, false);
    }

    private String joined(List<Piece> run) {
        return tokenizer.join(run.stream().map(Piece::text).toList());
    }

    private NamedEntity entity(List<Piece> run) {
        Piece first = run.get(0);
        if (aggregation == Aggregation.NONE) {
            return new NamedEntity(
                    label(first), first.score(), first.index, first.text, first.start, first.end);
        }
        float score = (float) run.stream().mapToDouble(Piece::score).average().orElseThrow();
        String kind = label(first).substring(label(first).indexOf('-') + 1);
        return new NamedEntity(
                kind, score, -1, joined(run), first.start, run.get(run.size() - 1).end);
    }
}
