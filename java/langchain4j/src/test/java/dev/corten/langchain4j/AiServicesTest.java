package dev.corten.langchain4j;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.langchain4j.agent.tool.P;
import dev.langchain4j.agent.tool.Tool;
import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.memory.chat.TokenWindowChatMemory;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.service.AiServices;
import dev.langchain4j.service.Result;
import dev.langchain4j.service.TokenStream;

import org.junit.jupiter.api.Test;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

class AiServicesTest {

    private final List<String> asked = new ArrayList<>();

    enum Mood {
        HAPPY,
        SAD
    }

    record Forecast(String weather) {}

    record Person(String name, int age) {}

    interface Helper {
        Result<String> answer(String question);

        Forecast forecast(String question);

        Person person(String text);

        Mood mood(String text);

        TokenStream stream(String question);
    }

    @Tool
    String getWeather(@P(name = "city", value = "The city") String city) {
        asked.add(city);
        return "sunny";
    }

    @Test
    void toolsRunForTextForRecordsAndInAStream() throws Exception {
        Helper helper =
                AiServices.builder(Helper.class)
                        .chatModel(Models.SCRIPTED)
                        .streamingChatModel(Models.SCRIPTED.streaming())
                        .tools(this)
                        .build();
        Result<String> result = helper.answer("How is Munich?");
        assertEquals("It is sunny.", result.content());
        assertEquals(1 + 2, result.tokenUsage().outputTokenCount());
        assertEquals(new Forecast("sunny"), helper.forecast("How is Munich?"));

        List<String> pieces = new ArrayList<>();
        CompletableFuture<ChatResponse> end = new CompletableFuture<>();
        helper.stream("How is Munich?")
                .onPartialResponse(pieces::add)
                .onCompleteResponse(end::complete)
                .onError(end::completeExceptionally)
                .start();
        assertEquals("It is sunny.", end.get(1, TimeUnit.MINUTES).aiMessage().text());
        assertEquals("It is sunny.", String.join("", pieces));
        assertEquals(List.of("Munich", "Munich", "Munich"), asked);
    }

    @Test
    void aRealModelFillsInRecordsAndEnums() throws Exception {
        try (var model = CortenChatModel.load("HuggingFaceTB/SmolLM2-135M-Instruct")) {
            Helper helper =
                    AiServices.builder(Helper.class)
                            .chatModel(model)
                            .streamingChatModel(model.streaming())
                            .build();
            Person person = helper.person("Extract the person: Klaus is 37 years old.");
            assertEquals(new Person("Klaus", 37), person);
            assertNotNull(helper.mood("What a wonderful day!"));
        }
    }

    @Test
    void theEstimateIsNearWhatTheModelReads() throws Exception {
        try (var estimator = CortenTokenCountEstimator.load(Models.NAME)) {
            assertEquals(2, estimator.estimateTokenCountInText("Hello world"));
            var memory = TokenWindowChatMemory.withMaxTokens(200, estimator);
            for (int at = 0; at < 50; at++) {
                memory.add(UserMessage.from("Iron rusts in the rain."));
            }
            // The template adds a system message of its own.
            int read = Models.REAL.chat(memory.messages()).tokenUsage().inputTokenCount();
            assertTrue(read > 190 && read < 235, "" + read);
        }
    }
}
