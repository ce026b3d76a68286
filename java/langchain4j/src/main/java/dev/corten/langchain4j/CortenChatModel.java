package dev.corten.langchain4j;

import ai.djl.MalformedModelException;

import dev.corten.models.Assistant;
import dev.corten.models.Generator;
import dev.corten.models.Sampling;
import dev.corten.models.ToolCall;
import dev.langchain4j.agent.tool.ToolExecutionRequest;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.exception.UnsupportedFeatureException;
import dev.langchain4j.model.chat.Capability;
import dev.langchain4j.model.chat.ChatModel;
import dev.langchain4j.model.chat.StreamingChatModel;
import dev.langchain4j.model.chat.listener.ChatModelListener;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.output.FinishReason;
import dev.langchain4j.model.output.TokenUsage;

import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Executor;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/**
 * A {@link Generator} as LangChain4j's {@code ChatModel}, with tools and JSON schemas. Many threads
 * may use one. The models that its methods return share its weights, and close with it.
 */
public final class CortenChatModel implements ChatModel, AutoCloseable {

    private final Assistant assistant;
    private final Sampling sampling;
    private final ChatRequestParameters defaults;
    private final List<ChatModelListener> listeners;

    /** Takes over a generator, such as one from a GGUF file or in another precision. */
    public CortenChatModel(String name, Generator generator) {
        this(name, new Assistant(generator));
    }

    /** Takes over an assistant, such as one with more slots or with variables for its template. */
    public CortenChatModel(String name, Assistant assistant) {
        this(
                assistant,
                null,
                ChatRequestParameters.builder()
                        .modelName(Objects.requireNonNull(name, "name"))
                        .build(),
                List.of());
    }

    /** Without a sampling, the model's own serves. */
    private CortenChatModel(
            Assistant assistant,
            Sampling sampling,
            ChatRequestParameters defaults,
            List<ChatModelListener> listeners) {
        this.assistant = Objects.requireNonNull(assistant, "assistant");
        this.sampling = sampling;
        this.defaults = defaults;
        this.listeners = listeners;
    }

    /** Loads a model such as "HuggingFaceTB/SmolLM2-135M-Instruct" from the Hugging Face Hub. */
    public static CortenChatModel load(String name) throws IOException, MalformedModelException {
        return new CortenChatModel(name, Generator.load(name));
    }

    /** Returns this model with parameters for the requests that do not set them. */
    public CortenChatModel withDefaults(ChatRequestParameters parameters) {
        checkName(parameters);
        // A bad value shows now, and not at the first request.
        Requests.sampling(parameters, Sampling.GREEDY);
        return new CortenChatModel(
                assistant, sampling, defaults.overrideWith(parameters), listeners);
    }

    /**
     * Returns this model with another sampling beneath all parameters than that of its {@code
     * generation_config.json}, such as one with a seed or min-p.
     */
    public CortenChatModel withSampling(Sampling sampling) {
        return new CortenChatModel(
                assistant, Objects.requireNonNull(sampling, "sampling"), defaults, listeners);
    }

    public CortenChatModel withListeners(ChatModelListener... listeners) {
        return new CortenChatModel(assistant, sampling, defaults, List.of(listeners));
    }

    /** Returns this model as one that streams, each reply from a thread of its own. */
    public StreamingChatModel streaming() {
        return streaming(reply -> new Thread(reply, "corten-reply").start());
    }

    /** The executor's thread is busy for the whole of a reply. */
    public StreamingChatModel streaming(Executor executor) {
        return new Streaming(this, Objects.requireNonNull(executor, "executor"));
    }

    @Override
    public ChatResponse doChat(ChatRequest request) {
        return reply(accept(request), piece -> {}, () -> false);
    }

    Assistant.Request accept(ChatRequest request) {
        checkName(request.parameters());
        return Requests.from(request, sampling == null ? assistant.defaults() : sampling);
    }

    private void checkName(ChatRequestParameters parameters) {
        if (parameters.modelName() != null
                && !parameters.modelName().equals(defaults.modelName())) {
            throw new UnsupportedFeatureException(
                    "the modelName '"
                            + parameters.modelName()
                            + "' is not supported by this model, which is "
                            + defaults.modelName());
        }
    }

    ChatResponse reply(
            Assistant.Request request, Consumer<String> listener, BooleanSupplier isCancelled) {
        Generator.Result result = assistant.reply(request, listener, isCancelled);
        List<ToolExecutionRequest> calls =
                result.calls().stream().map(CortenChatModel::execution).toList();
        String text = result.text().isEmpty() && !calls.isEmpty() ? null : result.text();
        return ChatResponse.builder()
                .aiMessage(AiMessage.builder().text(text).toolExecutionRequests(calls).build())
                .id(UUID.randomUUID().toString())
                .modelName(defaults.modelName())
                .tokenUsage(new TokenUsage(result.promptTokens(), result.tokens().size()))
                .finishReason(
                        switch (result.finish()) {
                            case END, STOP -> FinishReason.STOP;
                            case TOOL_CALLS -> FinishReason.TOOL_EXECUTION;
                            case LENGTH, CONTEXT -> FinishReason.LENGTH;
                            case CANCELLED -> FinishReason.OTHER;
                        })
                .build();
    }

    private static ToolExecutionRequest execution(ToolCall call) {
        return ToolExecutionRequest.builder()
                .id(call.id())
                .name(call.name())
                .arguments(call.arguments())
                .build();
    }

    @Override
    public ChatRequestParameters defaultRequestParameters() {
        return defaults;
    }

    @Override
    public List<ChatModelListener> listeners() {
        return listeners;
    }

    @Override
    public Set<Capability> supportedCapabilities() {
        return Set.of(Capability.RESPONSE_FORMAT_JSON_SCHEMA);
    }

    /** Ends the replies that are being written, and closes the generator. */
    @Override
    public void close() {
        assistant.close();
    }
}
