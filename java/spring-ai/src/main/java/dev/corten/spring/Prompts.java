package dev.corten.spring;

import dev.corten.models.Assistant;
import dev.corten.models.Message;
import dev.corten.models.Sampling;
import dev.corten.models.Tool;
import dev.corten.models.ToolCall;

import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage;
import org.springframework.ai.chat.prompt.Prompt;
import org.springframework.ai.content.MediaContent;
import org.springframework.ai.tool.ToolCallback;
import org.springframework.util.StringUtils;

import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.stream.Stream;

/** Spring AI's prompts as Corten's requests. */
final class Prompts {

    private Prompts() {}

    static Assistant.Request request(Prompt prompt, CortenChatOptions options, Sampling defaults) {
        List<ToolCallback> tools =
                Objects.requireNonNullElse(options.getToolCallbacks(), List.of());
        return new Assistant.Request(
                prompt.getInstructions().stream().flatMap(Prompts::messages).toList(),
                tools.stream()
                        .map(ToolCallback::getToolDefinition)
                        .map(tool -> new Tool(tool.name(), tool.description(), tool.inputSchema()))
                        .distinct()
                        .toList(),
                sampling(options, defaults));
    }

    static Sampling sampling(CortenChatOptions options, Sampling defaults) {
        Sampling how = with(defaults, Sampling::withTemperature, options.getTemperature());
        how = with(how, Sampling::withTopP, options.getTopP());
        how = with(how, Sampling::withTopK, options.getTopK());
        how = with(how, Sampling::withMinP, options.getMinP());
        how = with(how, Sampling::withRepetitionPenalty, options.getRepetitionPenalty());
        how = with(how, Sampling::withFrequencyPenalty, options.getFrequencyPenalty());
        how = with(how, Sampling::withPresencePenalty, options.getPresencePenalty());
        how = with(how, Sampling::withSeed, options.getSeed());
        how = with(how, Sampling::withMaxTokens, options.getMaxTokens());
        how = with(how, Sampling::withJsonSchema, options.getOutputSchema());
        return with(
                how,
                (own, stops) -> own.withStops(stops.toArray(String[]::new)),
                options.getStopSequences());
    }

    private static <T> Sampling with(
            Sampling how, BiFunction<Sampling, T, Sampling> setting, T value) {
        return value == null ? how : setting.apply(how, value);
    }

    private static Stream<Message> messages(org.springframework.ai.chat.messages.Message message) {
        if (message instanceof MediaContent content && !content.getMedia().isEmpty()) {
            throw new IllegalArgumentException(
                    "Corten's chat models read text, but a message holds "
                            + content.getMedia().get(0).getMimeType());
        }
        if (message instanceof ToolResponseMessage results) {
            return results.getResponses().stream()
                    .map(
                            result ->
                                    Message.result(
                                            call(result.id(), result.name(), null),
                                            orEmpty(result.responseData())));
        }
        List<ToolCall> calls =
                message instanceof AssistantMessage reply
                        ? reply.getToolCalls().stream()
                                .map(own -> call(own.id(), own.name(), own.arguments()))
                                .toList()
                        : List.of();
        return Stream.of(
                new Message(
                        message.getMessageType().getValue(),
                        orEmpty(message.getText()),
                        calls,
                        null));
    }

    private static ToolCall call(String id, String name, String arguments) {
        return new ToolCall(orEmpty(id), name, StringUtils.hasText(arguments) ? arguments : "{}");
    }

    private static String orEmpty(String text) {
        return Objects.requireNonNullElse(text, "");
    }
}
