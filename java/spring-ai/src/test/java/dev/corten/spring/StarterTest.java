package dev.corten.spring;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.reference;
import static dev.corten.testing.Checks.usage;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import ai.djl.Device;

import dev.corten.Corten;
import dev.corten.models.Embedder;
import dev.corten.models.Reranker;
import dev.corten.testing.ScriptedModel;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationHandler;
import io.micrometer.observation.ObservationRegistry;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.observation.ChatModelObservationContext;
import org.springframework.ai.chat.prompt.ChatOptions;
import org.springframework.ai.chat.prompt.Prompt;
import org.springframework.ai.content.Media;
import org.springframework.ai.document.Document;
import org.springframework.ai.embedding.EmbeddingModel;
import org.springframework.ai.embedding.EmbeddingOptions;
import org.springframework.ai.embedding.EmbeddingRequest;
import org.springframework.ai.embedding.TokenCountBatchingStrategy;
import org.springframework.ai.embedding.observation.EmbeddingModelObservationContext;
import org.springframework.ai.rag.Query;
import org.springframework.ai.rag.postretrieval.document.DocumentPostProcessor;
import org.springframework.ai.tool.annotation.Tool;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.util.MimeTypeUtils;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

class StarterTest {

    private static final String TINY_CHAT = "chat.model=" + reference("models/chat");
    private static final String TINY_EMBEDDER = "embedding.model=" + reference("models/embedder");

    private final List<String> asked = new ArrayList<>();
    private final BlockingQueue<Observation.Context> observed = new LinkedBlockingQueue<>();

    @TempDir Path folder;

    @EnableAutoConfiguration
    static class Application {}

    record Forecast(String sky, int degrees) {}

    private ApplicationContextRunner with(String... properties) {
        ObservationRegistry registry = ObservationRegistry.create();
        registry.observationConfig()
                .observationHandler(
                        new ObservationHandler<>() {
                            @Override
                            public boolean supportsContext(Observation.Context context) {
                                return context instanceof ChatModelObservationContext
                                        || context instanceof EmbeddingModelObservationContext;
                            }

                            @Override
                            public void onStop(Observation.Context context) {
                                observed.add(context);
                            }
                        });
        return new ApplicationContextRunner()
                .withUserConfiguration(Application.class)
                .withBean(ObservationRegistry.class, () -> registry)
                .withPropertyValues(
                        List.of(properties).stream()
                                .map(own -> "spring.ai.corten." + own)
                                .toArray(String[]::new));
    }

    private String scripted() throws IOException {
        return "chat.model="
                + ScriptedModel.write(
                        folder,
                        "'quiet' if terse is sameas true else 'call' if tools and not results else"
                                + " 'json' if 'schema' in question else 'text'",
                        Map.of(
                                "call",
                                        List.of(
                                                "<tool_call>{\"name\": \"weather\", \"arguments\":"
                                                        + " {\"city\": \"Oslo\"}}</tool_call>"),
                                "text", List.of("It", " rains", " there."),
                                "quiet", List.of("Wet."),
                                "json", List.of("{\"degrees\": 4, ", "\"sky\": \"grey\"}")));
    }

    @Tool(description = "Gives a city's weather")
    String weather(String city) {
        asked.add(city);
        return "rain";
    }

    @Test
    void chatClientRunsToolsInACallAStreamAndForAnEntity() throws Exception {
        with(scripted())
                .run(
                        context -> {
                            ChatClient client =
                                    context.getBean(ChatClient.Builder.class)
                                            .defaultTools(this)
                                            .build();
                            assertEquals(
                                    "It rains there.", client.prompt("Oslo?").call().content());
                            List<String> pieces =
                                    client.prompt("Oslo?").stream().content().collectList().block();
                            assertEquals(List.of("It", " rains", " there."), pieces);
                            assertEquals(
                                    new Forecast("grey", 4),
                                    client.prompt("Oslo?").call().entity(Forecast.class));
                            assertEquals(List.of("Oslo", "Oslo", "Oslo"), asked);
                        });
    }

    @Test
    void anEntityIsValidEvenFromRandomWeights() {
        record Verdict(boolean rusts, Thread.State state) {}
        with(TINY_CHAT)
                .run(
                        context ->
                                assertThat(
                                                context.getBean(ChatClient.Builder.class)
                                                        .build()
                                                        .prompt("Iron?")
                                                        .call()
                                                        .entity(Verdict.class)
                                                        .state())
                                        .isNotNull());
    }

    @Test
    void usageAndTheReasonReachTheResponseAndItsObservation() throws Exception {
        with(scripted(), "chat.max-tokens=2")
                .run(
                        context -> {
                            ChatModel model = context.getBean(ChatModel.class);
                            for (ChatResponse response :
                                    List.of(
                                            model.call(new Prompt("a")),
                                            model.stream(new Prompt("a")).blockLast())) {
                                assertEquals(
                                        "length",
                                        response.getResult().getMetadata().getFinishReason());
                                // "nulluser: a" and the mark.
                                assertEquals(
                                        12, response.getMetadata().getUsage().getPromptTokens());
                                assertEquals(
                                        2, response.getMetadata().getUsage().getCompletionTokens());
                                var seen = (ChatModelObservationContext) observed.remove();
                                assertEquals(
                                        "It rains",
                                        seen.getResponse().getResult().getOutput().getText());
                                assertEquals(
                                        "corten",
                                        seen.getLowCardinalityKeyValue("gen_ai.system").getValue());
                                assertEquals(
                                        "2",
                                        seen.getHighCardinalityKeyValue(
                                                        "gen_ai.usage.output_tokens")
                                                .getValue());
                            }
                        });
    }

    @Test
    void aPromptsOptionsComeBeforeThePropertiesOrAreRefused() {
        with(TINY_CHAT, "chat.temperature=50", "chat.seed=1", "chat.max-tokens=9")
                .run(
                        context -> {
                            ChatModel model = context.getBean(ChatModel.class);
                            String first = model.call("Why?");
                            assertEquals(first, model.call("Why?"));
                            Prompt seeded =
                                    new Prompt(
                                            "Why?", CortenChatOptions.builder().seed(2L).build());
                            assertNotEquals(
                                    first, model.call(seeded).getResult().getOutput().getText());
                            Prompt brief =
                                    new Prompt("Why?", ChatOptions.builder().maxTokens(3).build());
                            assertEquals(
                                    3,
                                    model.call(brief)
                                            .getMetadata()
                                            .getUsage()
                                            .getCompletionTokens());

                            Prompt other =
                                    new Prompt("Why?", ChatOptions.builder().model("gpt").build());
                            assertRefused(
                                    IllegalArgumentException.class, () -> model.call(other), "gpt");
                            Media image =
                                    Media.builder()
                                            .mimeType(MimeTypeUtils.IMAGE_PNG)
                                            .data(new byte[1])
                                            .build();
                            UserMessage picture =
                                    UserMessage.builder().text("What?").media(image).build();
                            assertRefused(
                                    IllegalArgumentException.class,
                                    () -> model.stream(picture).blockLast(),
                                    "image/png");
                        });
    }

    @Test
    void aTemplatesVariablesHaveTheirTypes() throws Exception {
        with(scripted(), "chat.variables.terse=true")
                .run(
                        context ->
                                assertEquals(
                                        "Wet.", context.getBean(ChatModel.class).call("Oslo?")));
    }

    @Test
    void aStreamThatIsDroppedEndsItsReply() {
        with(TINY_CHAT, "chat.slots=1", "chat.temperature=50", "chat.seed=3")
                .run(
                        context -> {
                            ChatModel model = context.getBean(ChatModel.class);
                            assertEquals(
                                    2,
                                    model.stream("Why?")
                                            .take(2)
                                            .count()
                                            .block(Duration.ofMinutes(1)));
                            var seen =
                                    (ChatModelObservationContext)
                                            observed.poll(1, TimeUnit.MINUTES);
                            assertEquals(
                                    "cancelled",
                                    seen.getResponse().getResult().getMetadata().getFinishReason());
                        });
    }

    @Test
    void questionsAndDocumentsGetTheirPrompts() throws Exception {
        try (Embedder plain = Embedder.load(reference("models/embedder"))) {
            with(TINY_EMBEDDER)
                    .run(
                            context -> {
                                EmbeddingModel model = context.getBean(EmbeddingModel.class);
                                assertArrayEquals(plain.embedQuery("Iron"), model.embed("Iron"));
                                var seen = (EmbeddingModelObservationContext) observed.remove();
                                assertEquals(
                                        plain.embedAndCount(List.of("Iron"), Embedder.Role.QUERY)
                                                .tokens(),
                                        (long)
                                                seen.getResponse()
                                                        .getMetadata()
                                                        .getUsage()
                                                        .getTotalTokens());
                                Document document =
                                        new Document("Iron", Map.of("author", "nobody"));
                                assertArrayEquals(
                                        plain.embedDocument("Iron"), model.embed(document));
                                assertArrayEquals(
                                        plain.embedDocument("Iron"),
                                        model.embed(
                                                        List.of(document),
                                                        null,
                                                        new TokenCountBatchingStrategy())
                                                .get(0));
                                EmbeddingOptions narrow =
                                        EmbeddingOptions.builder().dimensions(3).build();
                                assertRefused(
                                        IllegalArgumentException.class,
                                        () ->
                                                model.call(
                                                        new EmbeddingRequest(
                                                                List.of("Iron"), narrow)),
                                        "3 dimensions");
                            });
        }
    }

    @Test
    void theRerankerKeepsTheBestDocumentsWhole() throws Exception {
        List<String> texts = List.of("Iron rusts", "Gold", "Cats purr");
        List<Document> documents =
                texts.stream().map(text -> new Document(text, Map.of("of", text))).toList();
        try (Reranker plain = Reranker.load(reference("models/reranker"))) {
            with("reranker.model=" + reference("models/reranker"), "reranker.top-n=2")
                    .run(
                            context -> {
                                List<Document> best =
                                        context.getBean(DocumentPostProcessor.class)
                                                .process(new Query("rust"), documents);
                                assertEquals(
                                        plain.rank("rust", texts).stream()
                                                .limit(2)
                                                .map(
                                                        match ->
                                                                documents
                                                                        .get(match.index())
                                                                        .mutate()
                                                                        .score(
                                                                                (double)
                                                                                        match
                                                                                                .score())
                                                                        .build())
                                                .toList(),
                                        best);
                            });
        }
    }

    @Test
    void memoryShowsInMicrometerAndEndsWithTheContext() {
        List<Long> before = usage();
        with(
                        TINY_CHAT,
                        TINY_EMBEDDER,
                        "reranker.model=" + reference("models/reranker"),
                        "chat.max-tokens=3")
                .run(
                        context -> {
                            context.getBean(ChatModel.class).call("Why?");
                            MeterRegistry meters = new SimpleMeterRegistry();
                            context.getBean(CortenMetrics.class).bindTo(meters);
                            assertNotEquals(before, usage());
                            assertEquals(
                                    Corten.memory(Device.cpu()).liveBytes(),
                                    meters.get("corten.memory.used")
                                            .tag("device", "cpu")
                                            .gauge()
                                            .value());
                        });
        assertEquals(before, usage());
    }

    @Test
    void anUnnamedEmbeddingModelLoadsOnlyWhenItIsNeeded() {
        with(TINY_CHAT)
                .run(
                        context -> {
                            assertFalse(
                                    context.getBeanFactory()
                                            .containsSingleton("cortenDefaultEmbeddingModel"));
                            assertEquals(384, context.getBean(EmbeddingModel.class).dimensions());
                        });
    }

    @Test
    void anotherProviderCanBeChosen() {
        with(TINY_CHAT, TINY_EMBEDDER)
                .withPropertyValues("spring.ai.model.chat=openai", "spring.ai.model.embedding=none")
                .run(
                        context ->
                                assertThat(context)
                                        .doesNotHaveBean(ChatModel.class)
                                        .doesNotHaveBean(EmbeddingModel.class));
    }

    @Test
    void aBadPropertyStopsTheStartAndLeavesNothing() {
        List<Long> before = usage();
        Map.of(
                        "chat.temperature=-1",
                        "temperature must be 0 or more",
                        "chat.temprature=1",
                        "temprature",
                        "chat.slots=0",
                        "slots must be positive",
                        "reranker.top-n=0",
                        "top-n must be positive",
                        "embedding.model=./absent",
                        "there is no model at",
                        "chat.model=" + reference("models/llama"),
                        "no chat template")
                .forEach(
                        (property, cause) ->
                                with(
                                                TINY_CHAT,
                                                "reranker.model=" + reference("models/reranker"),
                                                property)
                                        .run(
                                                context ->
                                                        assertThat(context)
                                                                .getFailure()
                                                                .hasStackTraceContaining(cause)));
        assertEquals(before, usage());
    }
}
