package dev.corten.models.internal.translators;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.translate.Batchifier;
import ai.djl.translate.Translator;
import ai.djl.translate.TranslatorContext;

import dev.corten.models.internal.text.TextTokenizer;
import dev.corten.models.internal.text.Tokens;

import java.util.Collections;
import java.util.List;

/** Runs a task's inputs as one padded batch. A lone input is a batch of one. */
record TokensTranslator<I, O>(TextTokenizer tokenizer, boolean givesTypes, Job<I, O> job)
        implements Translator<I, O> {

    private static final String BATCH = "corten.batch";

    /** A predictor passes whole lists only to a translator that has a batchifier. */
    private static final Batchifier ALREADY_BATCHED =
            new Batchifier() {
                private static final long serialVersionUID = 1L;

                @Override
                public NDList batchify(NDList[] inputs) {
                    if (inputs.length != 1) {
                        throw new IllegalArgumentException(
                                "pass a list of inputs to batchProcessInput");
                    }
                    return inputs[0];
                }

                @Override
                public NDList[] unbatchify(NDList outputs) {
                    return new NDList[] {outputs};
                }
            };

    /** The rows of a batch, and what makes results of the model's outputs for them. */
    record Batch<O>(List<Tokens> rows, Reader<O> reader) {}

    interface Reader<O> {
        List<O> read(NDList outputs, NDArray mask);
    }

    interface Job<I, O> {
        Batch<O> prepare(List<I> inputs);
    }

    private record Pending<O>(Reader<O> reader, NDArray mask) {}

    @Override
    public Batchifier getBatchifier() {
        return ALREADY_BATCHED;
    }

    @Override
    public NDList batchProcessInput(TranslatorContext context, List<I> inputs) {
        if (inputs.isEmpty()) {
            return new NDList();
        }
        Batch<O> batch = job.prepare(inputs);
        NDList arrays = tokenizer.batch(context.getNDManager(), batch.rows);
        context.setAttachment(BATCH, new Pending<>(batch.reader, arrays.get(1)));
        return givesTypes ? arrays : arrays.subNDList(0, 2);
    }

    @Override
    @SuppressWarnings("unchecked")
    public List<O> batchProcessOutput(TranslatorContext context, NDList outputs) {
        Pending<O> pending = (Pending<O>) context.getAttachment(BATCH);
        return pending == null ? List.of() : pending.reader.read(outputs, pending.mask);
    }

    @Override
    public NDList processInput(TranslatorContext context, I input) {
        return batchProcessInput(context, Collections.singletonList(input));
    }

    @Override
    public O processOutput(TranslatorContext context, NDList outputs) {
        return batchProcessOutput(context, outputs).get(0);
    }
}
