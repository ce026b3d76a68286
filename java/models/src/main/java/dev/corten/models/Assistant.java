package dev.corten.models;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Semaphore;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/**
 * Answers requests that each bring a whole conversation, as a server gets them. It keeps what the
 * model has read of the latest few, so a request that goes on from one costs only its new tokens.
 * Many threads may use one.
 */
public final class Assistant implements AutoCloseable {

    /** The replies that are written at once, unless another number is given. */
    public static final int DEFAULT_SLOTS = 4;

    private final Generator generator;
    private final Map<String, ?> variables;
    private final int slots;
    private final Semaphore turns;

    /** The least recently used comes first. Its lock guards the fields below too. */
    private final Deque<Conversation> idle = new ArrayDeque<>();

    private final List<Conversation> opened = new ArrayList<>();
    private boolean isClosed;

    /** What to reply to, and how. */
    public record Request(List<Message> messages, List<Tool> tools, Sampling sampling) {

        /** Copies the lists. */
        public Request {
            messages = List.copyOf(messages);
            tools = List.copyOf(tools);
            Objects.requireNonNull(sampling, "sampling");
        }
    }

    /** Takes over a generator. */
    public Assistant(Generator generator) {
        this(generator, DEFAULT_SLOTS, Map.of());
    }

    /**
     * Takes over a generator, and closes it if this throws.
     *
     * @param slots so many replies are written at once, and so many conversations kept
     * @param variables see {@link Conversation#setVariable}
     * @throws IllegalStateException if the model has no chat template
     */
    public Assistant(Generator generator, int slots, Map<String, ?> variables) {
        this.generator = Objects.requireNonNull(generator, "generator");
        this.slots = slots;
        turns = new Semaphore(slots, true);
        try {
            if (slots < 1) {
                throw new IllegalArgumentException(
                        "the number of slots must be positive, not " + slots);
            }
            this.variables = Map.copyOf(variables);
            idle.add(open());
        } catch (RuntimeException e) {
            generator.close();
            throw e;
        }
    }

    /** Returns the model's own {@linkplain Generator#defaults sampling}. */
    public Sampling defaults() {
        return generator.defaults();
    }

    public Generator.Result reply(Request request) {
        return reply(request, piece -> {}, () -> false);
    }

    /**
     * Waits for a slot, and then is as {@link Conversation#reply}. The model is shown the
     * sampling's JSON schema, after the last message of the user.
     *
     * @param isCancelled is asked before each token, and each part of a long prompt
     * @throws CancellationException if the thread is interrupted while it waits
     */
    public Generator.Result reply(
            Request request, Consumer<String> listener, BooleanSupplier isCancelled) {
        List<Message> messages = showingSchema(request.messages, request.sampling.values.schema);
        try {
            turns.acquire();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new CancellationException("the thread was interrupted before the model's reply");
        }
        try {
            Conversation slot = take(request.messages);
            try {
                return slot.setMessages(messages)
                        .setTools(request.tools)
                        .reply(request.sampling, listener, isCancelled);
            } finally {
                synchronized (idle) {
                    idle.add(slot);
                }
            }
        } finally {
            turns.release();
        }
    }

    private static List<Message> showingSchema(List<Message> messages, String schema) {
        // A small model would copy a schema that has nothing to fill in.
        if (schema == null || schema.matches("\\W*type\\W*object\\W*")) {
            return messages;
        }
        List<Message> shown = new ArrayList<>(messages);
        for (int at = shown.size() - 1; at >= 0; at--) {
            if (shown.get(at).role().equals("user")) {
                shown.set(
                        at,
                        Message.user(
                                shown.get(at).content()
                                        + "\n\nAnswer in JSON, with this schema: "
                                        + schema));
                break;
            }
        }
        return shown;
    }

    /** The conversation that these messages go on from, or else the one that is least missed. */
    private Conversation take(List<Message> messages) {
        synchronized (idle) {
            if (isClosed) {
                throw new IllegalStateException("the model is closed");
            }
            Conversation earlier =
                    idle.stream()
                            .filter(slot -> goesOn(slot.messages(), messages))
                            .max(Comparator.comparingInt(slot -> slot.messages().size()))
                            .orElse(null);
            if (earlier != null) {
                idle.remove(earlier);
                return earlier;
            }
            return opened.size() < slots ? open() : idle.removeFirst();
        }
    }

    /** The caller may have edited the last reply, and knows nothing of a schema in a message. */
    private static boolean goesOn(List<Message> held, List<Message> messages) {
        return held.size() - 1 <= messages.size()
                && IntStream.range(0, held.size() - 1)
                        .allMatch(
                                at ->
                                        held.get(at)
                                                .content()
                                                .startsWith(messages.get(at).content()));
    }

    private Conversation open() {
        Conversation slot = generator.chat();
        opened.add(slot);
        variables.forEach(slot::setVariable);
        return slot;
    }

    /** Cancels the replies that are being written, and closes the generator. */
    @Override
    public void close() {
        synchronized (idle) {
            isClosed = true;
        }
        opened.forEach(Conversation::cancel);
        opened.forEach(Conversation::close);
        generator.close();
    }
}
