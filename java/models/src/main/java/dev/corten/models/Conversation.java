package dev.corten.models;

import dev.corten.models.internal.architectures.KeyValueCache;
import dev.corten.models.internal.chat.CallSchema;
import dev.corten.models.internal.chat.ChatTemplate;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/**
 * Messages to and from a chat model, through its own template. It keeps what the model has read, so
 * a later turn costs only its new tokens. Calls from several threads take turns, but for {@link
 * #cancel}. One that is interrupted while it waits throws {@link CancellationException}.
 */
public final class Conversation implements AutoCloseable {

    private static final Set<String> OWN_VARIABLES =
            Set.of("messages", "tools", "add_generation_prompt");

    private final Generator generator;
    private final Writer writer;
    private final ChatTemplate template;
    private final KeyValueCache cache;
    private final ReentrantLock turn = new ReentrantLock();
    private final Map<String, Object> variables = new LinkedHashMap<>();
    private volatile List<Message> messages = List.of();
    private volatile List<Tool> tools = List.of();
    private volatile AtomicBoolean cancellation = new AtomicBoolean();
    private volatile boolean isClosed;

    Conversation(Generator generator, Writer writer, ChatTemplate template, KeyValueCache cache) {
        this.generator = generator;
        this.writer = writer;
        this.template = template;
        this.cache = cache;
    }

    /** Returns the messages so far, with the replies. */
    public List<Message> messages() {
        return messages;
    }

    /**
     * Replaces the messages. What the new ones begin with in common with the old is not read again.
     */
    public Conversation setMessages(List<Message> messages) {
        return changed(() -> this.messages = List.copyOf(messages));
    }

    public Conversation add(Message message) {
        return changed(() -> messages = joined(messages, message));
    }

    /**
     * Offers the model some tools, whose calls then come back in {@link Generator.Result#calls}.
     */
    public Conversation setTools(List<Tool> tools) {
        return changed(() -> this.tools = List.copyOf(tools));
    }

    /**
     * Gives the template a variable, such as Qwen3's {@code enable_thinking}. Gson makes JSON of
     * it.
     */
    public Conversation setVariable(String name, Object value) {
        if (OWN_VARIABLES.contains(name)) {
            throw new IllegalArgumentException(
                    "the conversation sets the variable " + name + " itself");
        }
        return changed(() -> variables.put(name, value));
    }

    /** Sends a user's message, with the model's {@link Generator#defaults}. */
    public Generator.Result send(String text) {
        return send(text, generator.defaults(), piece -> {});
    }

    public Generator.Result send(String text, Sampling sampling) {
        return send(text, sampling, piece -> {});
    }

    /** Adds a user's message and the {@link #reply} to it. If this throws, it adds neither. */
    public Generator.Result send(String text, Sampling sampling, Consumer<String> listener) {
        return inTurn(
                () ->
                        replyTo(
                                joined(messages, Message.user(text)),
                                sampling,
                                listener,
                                () -> false));
    }

    public Generator.Result reply(Sampling sampling) {
        return reply(sampling, piece -> {});
    }

    /**
     * Adds the model's reply to the messages so far, also one that a limit or a cancellation cut
     * short.
     *
     * @param listener gets each piece of the reply's text as it is written, and may throw to stop
     * @throws IllegalStateException if the messages do not fit the model's context
     */
    public Generator.Result reply(Sampling sampling, Consumer<String> listener) {
        return reply(sampling, listener, () -> false);
    }

    Generator.Result reply(
            Sampling sampling, Consumer<String> listener, BooleanSupplier isCancelled) {
        return inTurn(() -> replyTo(messages, sampling, listener, isCancelled));
    }

    /** Returns the tokens that the model would read before its next reply. */
    public long[] promptTokens() {
        return inTurn(() -> encode(messages));
    }

    /**
     * Ends the reply that is being written, from any thread. An interrupt of its own thread does
     * too.
     */
    public void cancel() {
        cancellation.set(true);
    }

    private Generator.Result replyTo(
            List<Message> all,
            Sampling sampling,
            Consumer<String> listener,
            BooleanSupplier isCancelled) {
        Objects.requireNonNull(listener, "listener");
        AtomicBoolean own = new AtomicBoolean();
        cancellation = own;
        Generator.Result result =
                write(
                        encode(all),
                        sampling,
                        listener,
                        () -> own.get() || isClosed || isCancelled.getAsBoolean());
        messages = joined(all, new Message("assistant", result.text(), result.calls(), null));
        return result;
    }

    private Generator.Result write(
            long[] prompt,
            Sampling sampling,
            Consumer<String> listener,
            BooleanSupplier isCancelled) {
        Set<String> names = tools.stream().map(Tool::name).collect(Collectors.toSet());
        Sampling how = sampling;
        if (sampling.values.mustCall) {
            if (tools.isEmpty()) {
                throw new IllegalArgumentException("a call is required, but there are no tools");
            }
            how = sampling.withJsonSchema(CallSchema.of(tools));
        } else if (sampling.values.schema != null && !tools.isEmpty()) {
            // A schema has no room for a call, so a free draft shows whether the model wants one.
            Generator.Result draft =
                    writer.write(
                            new Writer.Job(
                                    prompt,
                                    sampling.withoutSchema(),
                                    names,
                                    false,
                                    piece -> {},
                                    isCancelled),
                            cache);
            if (!draft.calls().isEmpty()) {
                if (!draft.text().isEmpty()) {
                    listener.accept(draft.text());
                }
                return draft;
            }
            names = Set.of();
        }
        return writer.write(
                new Writer.Job(prompt, how, names, false, listener, isCancelled), cache);
    }

    private long[] encode(List<Message> all) {
        long[] ids = all.isEmpty() ? new long[0] : template.encode(all, tools, variables);
        if (ids == null || ids.length > template.maxTokens()) {
            throw new IllegalStateException(
                    "the conversation has "
                            + (ids == null ? "far more" : ids.length)
                            + " tokens, but the model's context holds "
                            + template.maxTokens()
                            + ": leave out or shorten messages with setMessages");
        }
        if (ids.length == 0) {
            throw new IllegalStateException("the conversation has no message to reply to");
        }
        return ids;
    }

    private static List<Message> joined(List<Message> earlier, Message last) {
        List<Message> all = new ArrayList<>(earlier);
        all.add(last);
        return List.copyOf(all);
    }

    private Conversation changed(Supplier<?> change) {
        inTurn(change);
        return this;
    }

    private <T> T inTurn(Supplier<T> work) {
        if (turn.isHeldByCurrentThread()) {
            throw new IllegalStateException("a listener can only cancel its conversation");
        }
        awaitTurn();
        try {
            if (isClosed) {
                throw new IllegalStateException("the conversation is closed");
            }
            return work.get();
        } finally {
            turn.unlock();
        }
    }

    /** A pending interrupt stops only a wait. Without one it is for the reply to notice. */
    private void awaitTurn() {
        try {
            if (!turn.tryLock()) {
                turn.lockInterruptibly();
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new CancellationException("the thread was interrupted before its turn");
        }
    }

    /** Cancels any reply, and frees the memory of what the model has read. */
    @Override
    public void close() {
        isClosed = true;
        turn.lock();
        try {
            cache.close();
        } finally {
            turn.unlock();
        }
    }
}
