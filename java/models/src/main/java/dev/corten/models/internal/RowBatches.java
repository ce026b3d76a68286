package dev.corten.models.internal;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.ParameterStore;

import dev.corten.models.internal.architectures.TextBlock;
import dev.corten.models.internal.text.RowTask;
import dev.corten.models.internal.text.SharedWork;
import dev.corten.models.internal.text.Tokens;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;

/** Runs texts through a model in batches, which small calls from many threads share. */
public final class RowBatches {

    /** Enough for full speed, and few enough that a batch's activations stay small. */
    private static final int BATCH_TOKENS = 2048;

    /** A larger call gains little from company, and would hold the others up. */
    private static final int SHARED_TOKENS = 256;

    /** Bounds the memory of tokens, which are sorted by length within such a window. */
    private static final int WINDOW_TEXTS = 4096;

    private final TextBlock block;
    private final NDManager manager;
    private final SharedWork<Call, Optional<List<float[]>>> shared =
            new SharedWork<>(this::runTogether);

    /** A row for each text in the order given, and the number of tokens that the model read. */
    public record Rows(float[][] values, long tokens) {}

    private record Call(RowTask<?> task, List<Tokens> texts) {}

    RowBatches(TextBlock block, NDManager manager) {
        this.block = block;
        this.manager = manager;
    }

    public <I> Rows run(RowTask<I> task, List<I> inputs) {
        List<float[]> rows = new ArrayList<>();
        long tokens = 0;
        for (int start = 0; start < inputs.size(); start += WINDOW_TEXTS) {
            List<Tokens> window =
                    task.encode(
                            inputs.subList(start, Math.min(inputs.size(), start + WINDOW_TEXTS)));
            long own = window.stream().mapToLong(Tokens::length).sum();
            Optional<List<float[]>> together =
                    own <= SHARED_TOKENS && !block.mixesTexts()
                            ? shared.apply(new Call(task, window))
                            : Optional.empty();
            rows.addAll(together.orElseGet(() -> runSorted(task, window)));
            tokens += own;
        }
        return new Rows(rows.toArray(float[][]::new), tokens);
    }

    /** After a failure each runs alone, so that only the one who caused it gets it. */
    private List<Optional<List<float[]>>> runTogether(List<Call> calls) {
        Map<RowTask<?>, List<Tokens>> texts = new HashMap<>();
        for (Call call : calls) {
            texts.computeIfAbsent(call.task, task -> new ArrayList<>()).addAll(call.texts);
        }
        Map<RowTask<?>, Iterator<float[]>> rows = new HashMap<>();
        try {
            texts.forEach((task, own) -> rows.put(task, runSorted(task, own).iterator()));
        } catch (RuntimeException e) {
            return calls.stream().map(call -> Optional.<List<float[]>>empty()).toList();
        }
        List<Optional<List<float[]>>> results = new ArrayList<>();
        for (Call call : calls) {
            List<float[]> own = new ArrayList<>();
            call.texts.forEach(text -> own.add(rows.get(call.task).next()));
            results.add(Optional.of(own));
        }
        return results;
    }

    /** In batches of similar length. */
    private List<float[]> runSorted(RowTask<?> task, List<Tokens> texts) {
        float[][] rows = new float[texts.size()][];
        List<Integer> order =
                IntStream.range(0, texts.size())
                        .boxed()
                        .sorted(Comparator.comparingInt(at -> -texts.get(at).length()))
                        .toList();
        for (int first = 0; first < order.size(); ) {
            int length = Math.max(1, texts.get(order.get(first)).length());
            List<Integer> batch =
                    order.subList(
                            first,
                            Math.min(order.size(), first + Math.max(1, BATCH_TOKENS / length)));
            List<float[]> values = runBatch(task, batch.stream().map(texts::get).toList());
            for (int row = 0; row < batch.size(); row++) {
                rows[batch.get(row)] = values.get(row);
            }
            first += batch.size();
        }
        return Arrays.asList(rows);
    }

    private List<float[]> runBatch(RowTask<?> task, List<Tokens> batch) {
        try (NDManager temporaries = manager.newSubManager()) {
            NDList inputs = task.tokenizer().batch(temporaries, batch);
            ParameterStore store = new ParameterStore(temporaries, false);
            return RowTask.rows(
                    task.finish(block.forward(store, inputs, false).head(), inputs.get(1)));
        }
    }
}
