package dev.corten.spring;

import dev.corten.models.Assistant;
import dev.corten.models.Generator;
import dev.corten.models.Sampling;

import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationRegistry;
import io.micrometer.observation.contextpropagation.ObservationThreadLocalAccessor;

import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.metadata.ChatGenerationMetadata;
import org.springframework.ai.chat.metadata.ChatResponseMetadata;
import org.springframework.ai.chat.metadata.DefaultUsage;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.Generation;
import org.springframework.ai.chat.observation.ChatModelObservationContext;
import org.springframework.ai.chat.observation.ChatModelObservationConvention;
import org.springframework.ai.chat.observation.ChatModelObservationDocumentation;
import org.springframework.ai.chat.observation.DefaultChatModelObservationConvention;
import org.springframework.ai.chat.prompt.Prompt;

import reactor.core.publisher.Flux;
import reactor.core.publisher.FluxSink;
import reactor.core.scheduler.Schedulers;

import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/**
 * An {@link Assistant} as Spring AI's {@code ChatModel}. It returns the calls of tools, which
 * {@code ChatClient} then runs. Many threads may use one.
 */
public final class CortenChatModel implements ChatModel, AutoCloseable {

    private final Assistant assistant;
    private final CortenChatOptions defaults;
    private final ObservationRegistry registry;
    private volatile ChatModelObservationConvention convention;

    /**
     * Takes over an assistant. The options name the model, and serve where a prompt's are unset.
     */
    public CortenChatModel(
            Assistant assistant, CortenChatOptions defaults, ObservationRegistry registry) {
        this.assistant = Objects.requireNonNull(assistant, "assistant");
        this.defaults = defaults;
        this.registry = Objects.requireNonNull(registry, "registry");
        Objects.requireNonNull(defaults.getModel(), "the options must name the model");
        // A bad value shows now, and not at the first request.
        Prompts.sampling(defaults, Sampling.GREEDY);
    }

    public void setObservationConvention(ChatModelObservationConvention convention) {
        this.convention = convention;
    }

    @Override
    public CortenChatOptions getOptions() {
        return defaults;
    }

    @Override
    public ChatResponse call(Prompt prompt) {
        return reply(prompt, null, null, () -> false);
    }

    /**
     * The last response has no text, but the calls of tools, the token counts and the finish
     * reason.
     */
    @Override
    public Flux<ChatResponse> stream(Prompt prompt) {
        // The writing holds its thread, so a subscriber's requests must not queue behind it.
        return Flux.<ChatResponse>create(sink -> write(prompt, sink))
                .subscribeOn(Schedulers.boundedElastic(), false);
    }

    private void write(Prompt prompt, FluxSink<ChatResponse> sink) {
        try {
            Observation parent =
                    sink.contextView().getOrDefault(ObservationThreadLocalAccessor.KEY, null);
            ChatResponse whole = reply(prompt, parent, sink::next, sink::isCancelled);
            AssistantMessage calls =
                    AssistantMessage.builder()
                            .content("")
                            .toolCalls(whole.getResult().getOutput().getToolCalls())
                            .build();
            sink.next(
                    new ChatResponse(
                            List.of(new Generation(calls, whole.getResult().getMetadata())),
                            whole.getMetadata()));
            sink.complete();
        } catch (RuntimeException | Error e) {
            if (!sink.isCancelled()) {
                sink.error(e);
            }
        }
    }

    /**
     * Without {@code pieces} it does not stream. Without a parent, the thread's observation is
     * that.
     */
    private ChatResponse reply(
            Prompt prompt,
            Observation parent,
            Consumer<ChatResponse> pieces,
            BooleanSupplier isCancelled) {
        CortenChatOptions options =
                prompt.getOptions() == null
                        ? defaults
                        : defaults.mutate().combineWith(prompt.getOptions().mutate()).build();
        Provider.checkName(options.getModel(), defaults.getModel());
        ChatModelObservationContext context =
                ChatModelObservationContext.builder()
                        .prompt(new Prompt(prompt.getInstructions(), options))
                        .provider(Provider.NAME)
                        .streaming(pieces != null)
                        .build();
        Observation observation =
                ChatModelObservationDocumentation.CHAT_MODEL_OPERATION.observation(
                        convention,
                        new DefaultChatModelObservationConvention(),
                        () -> context,
                        registry);
        String id = UUID.randomUUID().toString();
        Consumer<String> listener =
                pieces == null ? piece -> {} : piece -> pieces.accept(piece(id, piece));
        return (parent == null ? observation : observation.parentObservation(parent))
                .observe(
                        () -> {
                            Assistant.Request request =
                                    Prompts.request(prompt, options, assistant.defaults());
                            ChatResponse response =
                                    response(id, assistant.reply(request, listener, isCancelled));
                            context.setResponse(response);
                            return response;
                        });
    }

    private ChatResponseMetadata.Builder metadata(String id) {
        return ChatResponseMetadata.builder().id(id).model(defaults.getModel());
    }

    private ChatResponse piece(String id, String text) {
        return new ChatResponse(
                List.of(new Generation(new AssistantMessage(text))), metadata(id).build());
    }

    private ChatResponse response(String id, Generator.Result result) {
        List<AssistantMessage.ToolCall> calls =
                result.calls().stream()
                        .map(
                                call ->
                                        new AssistantMessage.ToolCall(
                                                call.id(),
                                                "function",
                                                call.name(),
                                                call.arguments()))
                        .toList();
        String reason =
                switch (result.finish()) {
                    case END, STOP -> "stop";
                    case TOOL_CALLS -> "tool_calls";
                    case LENGTH, CONTEXT -> "length";
                    case CANCELLED -> "cancelled";
                };
        Generation generation =
                new Generation(
                        AssistantMessage.builder().content(result.text()).toolCalls(calls).build(),
                        ChatGenerationMetadata.builder().finishReason(reason).build());
        return new ChatResponse(
                List.of(generation),
                metadata(id)
                        .usage(new DefaultUsage(result.promptTokens(), result.tokens().size()))
                        .build());
    }

    /** Ends the replies that are being written, and closes the generator. */
    @Override
    public void close() {
        assistant.close();
    }
}
