package dev.corten.models;

import ai.djl.ndarray.NDArray;

import dev.corten.models.Generator.Finish;
import dev.corten.models.internal.architectures.Decoder;
import dev.corten.models.internal.architectures.KeyValueCache;
import dev.corten.models.internal.chat.ReplyText;
import dev.corten.models.internal.chat.Schemas;
import dev.corten.models.internal.text.SharedWork;
import dev.corten.models.internal.text.TextTokenizer;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/**
 * Writes on from a prompt, a token at a time. Many threads may use one.
 *
 * @param steps null where sharing them would change the text
 */
record Writer(
        Decoder decoder,
        TextTokenizer tokenizer,
        Set<Long> endTokens,
        Schemas schemas,
        SharedWork<Next, NDArray> steps,
        AtomicBoolean isClosed) {

    /**
     * One text to write.
     *
     * @param tools the names of those whose calls are to be taken out of the text
     * @param continues whether the text goes on from the prompt's, and is no message of its own
     */
    record Job(
            long[] prompt,
            Sampling sampling,
            Set<String> tools,
            boolean continues,
            Consumer<String> listener,
            BooleanSupplier isCancelled) {}

    /** A text's next token. */
    record Next(KeyValueCache cache, long token) {}

    static SharedWork<Next, NDArray> sharedSteps(Decoder decoder) {
        return new SharedWork<>(
                batch -> {
                    List<KeyValueCache> caches = new ArrayList<>();
                    long[] tokens = new long[batch.size()];
                    for (Next next : batch) {
                        tokens[caches.size()] = next.token;
                        caches.add(next.cache);
                    }
                    return decoder.extendEach(caches, tokens);
                });
    }

    /** Reads only what the cache does not hold of the prompt. */
    Generator.Result write(Job job, KeyValueCache cache) {
        try {
            return writeWhileOpen(job, cache);
        } catch (IllegalStateException e) {
            throw isClosed.get() ? new IllegalStateException("the generator is closed", e) : e;
        }
    }

    private Generator.Result writeWhileOpen(Job job, KeyValueCache cache) {
        Sampling.Values how = job.sampling.values;
        ReplyText reply = new ReplyText(how.stops, job.tools, job.listener);
        // Some models mark their calls with special tokens.
        TextStream stream =
                new TextStream(
                        job.continues ? job.prompt : new long[0],
                        ids -> tokenizer.decode(ids, job.tools.isEmpty()),
                        reply::add);
        BooleanSupplier isCancelled =
                () -> job.isCancelled.getAsBoolean() || Thread.currentThread().isInterrupted();
        Picker picker = new Picker(job.sampling, job.prompt);
        cache.keepStartOf(job.prompt);
        int reused = cache.length();
        List<Long> tokens = new ArrayList<>();
        Finish finish = how.maxTokens == 0 ? Finish.LENGTH : null;
        long start = System.nanoTime();
        long read = start;
        try (Schemas.Constraint constraint =
                how.schema == null ? null : schemas.constrain(how.schema)) {
            for (long[] unread = Arrays.copyOfRange(job.prompt, reused, job.prompt.length);
                    finish == null; ) {
                NDArray logits = logitsAfter(cache, unread, isCancelled);
                if (logits == null) {
                    finish = Finish.CANCELLED;
                    break;
                }
                long token =
                        picker.pick(
                                logits,
                                constraint == null
                                        ? null
                                        : constraint.allowed(logits.getManager()));
                read = tokens.isEmpty() ? System.nanoTime() : read;
                if (endTokens.contains(token)) {
                    finish = Finish.END;
                    break;
                }
                if (constraint != null) {
                    constraint.accept(token);
                }
                tokens.add(token);
                stream.add(token);
                unread = new long[] {token};
                finish =
                        reply.isStopped()
                                ? Finish.STOP
                                : tokens.size() == how.maxTokens
                                        ? Finish.LENGTH
                                        : cache.length() == decoder.maxTokens()
                                                ? Finish.CONTEXT
                                                : null;
            }
        }
        cache.clearedScratch();
        stream.finish();
        String text = reply.finish();
        return new Generator.Result(
                text,
                List.copyOf(tokens),
                finish == Finish.END && !reply.calls().isEmpty() ? Finish.TOOL_CALLS : finish,
                reply.calls(),
                job.prompt.length,
                reused,
                Duration.ofNanos(read - start),
                Duration.ofNanos(System.nanoTime() - read));
    }

    /** Returns null if the writing is cancelled. */
    private NDArray logitsAfter(KeyValueCache cache, long[] unread, BooleanSupplier isCancelled) {
        try {
            if (isCancelled.getAsBoolean()) {
                return null;
            }
            boolean shares =
                    steps != null
                            && unread.length == 1
                            && unread[0] < decoder.vocabulary()
                            && decoder.canShareStep(cache);
            return shares
                    ? steps.apply(new Next(cache, unread[0]))
                    : decoder.extend(cache, isCancelled, unread);
        } catch (CancellationException e) {
            return null;
        }
    }
}
