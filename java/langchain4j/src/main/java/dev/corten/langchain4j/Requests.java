package dev.corten.langchain4j;

import dev.corten.models.Assistant;
import dev.corten.models.Message;
import dev.corten.models.Sampling;
import dev.corten.models.Tool;
import dev.corten.models.ToolCall;
import dev.langchain4j.agent.tool.ToolExecutionRequest;
import dev.langchain4j.agent.tool.ToolSpecification;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.data.message.Content;
import dev.langchain4j.data.message.SystemMessage;
import dev.langchain4j.data.message.TextContent;
import dev.langchain4j.data.message.ToolExecutionResultMessage;
import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.exception.UnsupportedFeatureException;
import dev.langchain4j.internal.Json;
import dev.langchain4j.internal.JsonSchemaElementUtils;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.request.ResponseFormat;
import dev.langchain4j.model.chat.request.ResponseFormatType;
import dev.langchain4j.model.chat.request.ToolChoice;
import dev.langchain4j.model.chat.request.json.JsonRawSchema;
import dev.langchain4j.model.chat.request.json.JsonSchemaElement;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.stream.Collectors;

/** LangChain4j's requests as Corten's. */
final class Requests {

    private static final String ANY_OBJECT = "{\"type\": \"object\"}";

    private Requests() {}

    static Assistant.Request from(ChatRequest request, Sampling defaults) {
        ChatRequestParameters parameters = request.parameters();
        List<ToolSpecification> tools =
                parameters.toolChoice() == ToolChoice.NONE
                        ? List.of()
                        : parameters.toolSpecifications();
        return new Assistant.Request(
                request.messages().stream().map(Requests::message).toList(),
                tools.stream().map(Requests::tool).toList(),
                sampling(parameters, defaults));
    }

    static Sampling sampling(ChatRequestParameters given, Sampling defaults) {
        Sampling how = with(defaults, Sampling::withTemperature, given.temperature());
        how = with(how, Sampling::withTopP, given.topP());
        how = with(how, Sampling::withTopK, given.topK());
        how = with(how, Sampling::withFrequencyPenalty, given.frequencyPenalty());
        how = with(how, Sampling::withPresencePenalty, given.presencePenalty());
        how = with(how, Sampling::withMaxTokens, given.maxOutputTokens());
        if (!given.stopSequences().isEmpty()) {
            how = how.withStops(given.stopSequences().toArray(String[]::new));
        }
        if (given.toolChoice() == ToolChoice.REQUIRED) {
            return how.withCallRequired();
        }
        ResponseFormat format = given.responseFormat();
        if (format == null || format.type() != ResponseFormatType.JSON) {
            return how;
        }
        return how.withJsonSchema(
                format.jsonSchema() == null
                        ? ANY_OBJECT
                        : schema(format.jsonSchema().rootElement()));
    }

    private static <T> Sampling with(
            Sampling how, BiFunction<Sampling, T, Sampling> setting, T value) {
        return value == null ? how : setting.apply(how, value);
    }

    static Message message(ChatMessage message) {
        if (message instanceof SystemMessage system) {
            return Message.system(system.text());
        }
        if (message instanceof UserMessage user) {
            return Message.user(text(user.contents()));
        }
        if (message instanceof AiMessage reply) {
            List<ToolCall> calls =
                    reply.toolExecutionRequests().stream().map(Requests::call).toList();
            return new Message("assistant", orEmpty(reply.text()), calls, null);
        }
        if (message instanceof ToolExecutionResultMessage result) {
            return Message.result(
                    new ToolCall(orEmpty(result.id()), orEmpty(result.toolName()), "{}"),
                    text(result.contents()));
        }
        throw new UnsupportedFeatureException(
                "messages of the type " + message.type() + " are not supported by Corten");
    }

    private static String text(List<Content> contents) {
        for (Content content : contents) {
            if (!(content instanceof TextContent)) {
                throw new UnsupportedFeatureException(
                        content.type().name().toLowerCase(Locale.ROOT)
                                + " content is not supported by Corten's chat models, which read"
                                + " text");
            }
        }
        return contents.stream()
                .map(content -> ((TextContent) content).text())
                .collect(Collectors.joining("\n"));
    }

    private static ToolCall call(ToolExecutionRequest request) {
        return new ToolCall(
                orEmpty(request.id()),
                request.name(),
                orEmpty(request.arguments()).isBlank() ? "{}" : request.arguments());
    }

    private static Tool tool(ToolSpecification tool) {
        String parameters =
                tool.parameters() == null
                        ? "{\"type\": \"object\", \"properties\": {}}"
                        : Json.toJson(JsonSchemaElementUtils.toMap(tool.parameters()));
        return new Tool(tool.name(), orEmpty(tool.description()), parameters);
    }

    private static String schema(JsonSchemaElement root) {
        return root instanceof JsonRawSchema raw
                ? raw.schema()
                : Json.toJson(closed(JsonSchemaElementUtils.toMap(root)));
    }

    /** An object that lists properties stands for a class, which has no others. */
    private static Object closed(Object schema) {
        if (schema instanceof List<?> list) {
            return list.stream().map(Requests::closed).toList();
        }
        if (!(schema instanceof Map<?, ?> keywords)) {
            return schema;
        }
        Map<Object, Object> copy = new LinkedHashMap<>();
        keywords.forEach((key, value) -> copy.put(key, closed(value)));
        if ("object".equals(copy.get("type"))
                && copy.get("properties") instanceof Map<?, ?> named
                && !named.isEmpty()) {
            copy.putIfAbsent("additionalProperties", false);
        }
        return copy;
    }

    private static String orEmpty(String text) {
        return Objects.requireNonNullElse(text, "");
    }
}
