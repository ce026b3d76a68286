package dev.corten.langchain4j;

import ai.djl.MalformedModelException;

import dev.corten.models.Generator;
import dev.corten.models.Precision;
import dev.corten.models.Sampling;
import dev.corten.testing.ScriptedModel;
import dev.langchain4j.data.message.ImageContent;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** The chat models that the tests share. */
final class Models {

    static final String NAME = "HuggingFaceTB/SmolLM2-135M-Instruct";

    /** LangChain4j's own would be downloaded. */
    static final ImageContent IMAGE = ImageContent.from("AAAA", "image/png");

    static final CortenChatModel REAL;

    /**
     * Gives the calls and the German that LangChain4j's tests expect, which the real one cannot.
     */
    static final CortenChatModel SCRIPTED;

    static {
        try {
            REAL =
                    new CortenChatModel(NAME, Generator.load(NAME, Precision.Q8))
                            .withSampling(Sampling.GREEDY.withMaxTokens(60));
            Path folder =
                    Files.createDirectories(
                            Path.of("build", "scripted" + Runtime.version().feature()));
            ScriptedModel.write(
                    folder,
                    """
                    'german' if messages[0].role == 'system' and 'German' in messages[0].content else
                    ('json' if 'schema' in question else 'both' if 'France' in question else 'noon' if 'time' in question else 'sun')
                    if results or not tools else 'two' if 'France' in question else 'time' if 'time' in question else 'weather'\
                    """,
                    Map.of(
                            "weather",
                            List.of(
                                    "{\"name\": \"getWeather\", \"arguments\": {\"city\":"
                                            + " \"Munich\"}}"),
                            "time",
                            List.of(call("get_current_time", "{}")),
                            "two",
                            List.of(
                                    call("getWeather", "{\"city\":\"Munich\"}"),
                                    call("getTime", "{\"country\": \"France\"}")),
                            "german",
                            List.of("Ich liebe ", "dich."),
                            "sun",
                            List.of("It is ", "sunny."),
                            "noon",
                            List.of("Now it's ", "10:14."),
                            "both",
                            List.of("Sun there, ", "at 14:35."),
                            "json",
                            List.of("{\"weather\": ", "\"sunny\"}")));
            SCRIPTED =
                    new CortenChatModel("scripted", Generator.load(folder))
                            .withSampling(Sampling.GREEDY);
        } catch (IOException | MalformedModelException e) {
            throw new AssertionError(e);
        }
    }

    private Models() {}

    private static String call(String name, String arguments) {
        return "<tool_call>{\"name\": \""
                + name
                + "\", \"arguments\": "
                + arguments
                + "}</tool_call>";
    }
}
