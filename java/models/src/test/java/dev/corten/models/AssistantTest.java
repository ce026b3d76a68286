package dev.corten.models;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.usage;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;

import dev.corten.models.internal.chat.Json;
import dev.corten.testing.ScriptedModel;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

class AssistantTest extends WithModel {

    private static final Sampling FEW =
            Sampling.GREEDY.withMaxTokens(12).withRepetitionPenalty(1.3);

    private static Assistant.Request asking(List<Message> messages) {
        return new Assistant.Request(messages, List.of(), FEW);
    }

    @Test
    void interleavedConversationsEachReadOnlyTheirNewTokens() throws Exception {
        try (Assistant assistant = new Assistant(Generator.load(tiny("chat")), 3, Map.of())) {
            List<List<Message>> talks =
                    List.of(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
            int[] read = new int[talks.size()];
            for (int turn = 0; turn < 9; turn++) {
                int own = turn * 2 % 3;
                talks.get(own).add(Message.user("Question " + turn));
                Generator.Result result = assistant.reply(asking(talks.get(own)));
                assertTrue(result.reusedTokens() >= read[own], turn + ": " + result);
                read[own] = result.promptTokens();
                talks.get(own).add(Message.assistant(result.text()));
            }
        }
    }

    @Test
    void moreThreadsThanSlotsGetWhatEachWouldAloneAndLeaveNothing() throws Exception {
        List<Long> before = usage();
        ExecutorService threads = Executors.newFixedThreadPool(7);
        Assistant assistant = new Assistant(Generator.load(tiny("chat")), 2, Map.of());
        try (assistant;
                Generator alone = Generator.load(tiny("chat"))) {
            List<Callable<String>> jobs = new ArrayList<>();
            List<String> expected = new ArrayList<>();
            for (int at = 1; at <= 20; at++) {
                String question = "Why? ".repeat(at);
                jobs.add(() -> assistant.reply(asking(List.of(Message.user(question)))).text());
                try (Conversation chat = alone.chat()) {
                    expected.add(chat.send(question, FEW).text());
                }
            }
            for (Future<String> reply : threads.invokeAll(jobs)) {
                assertEquals(expected.remove(0), reply.get());
            }
        } finally {
            threads.shutdown();
        }
        assertRefused(
                IllegalStateException.class,
                () -> assistant.reply(asking(List.of(Message.user("a")))),
                "closed");
        assertEquals(before, usage());
    }

    @Test
    void aFailureOrACancellationFreesTheSlot() throws Exception {
        Assistant.Request request = asking(List.of(Message.user("Why?")));
        try (Assistant assistant = new Assistant(Generator.load(tiny("chat")), 1, Map.of())) {
            assertRefused(
                    IllegalStateException.class,
                    () -> assistant.reply(asking(List.of(Message.user("a".repeat(2000))))),
                    "context holds");
            assertEquals(
                    Generator.Finish.CANCELLED,
                    assistant.reply(request, piece -> {}, () -> true).finish());
            Thread.currentThread().interrupt();
            assertRefused(
                    CancellationException.class, () -> assistant.reply(request), "interrupted");
            assertTrue(Thread.interrupted());
            assertEquals(12, assistant.reply(request).tokens().size());
        }
    }

    @Test
    void aRequiredCallHasTheArgumentsOfItsTool() throws Exception {
        String count =
                """
                {"type": "object", "required": ["of"], "properties": {"of": {"$ref": "#/$defs/own"}}, "$defs": {"own": {"enum": [%s]}}}
                """;
        List<Tool> tools =
                List.of(
                        new Tool("a\"", "", count.formatted("1, 2")),
                        new Tool("b", "", count.formatted("3")),
                        new Tool("c", "", "{}"));
        Set<String> seen = new HashSet<>();
        try (Assistant assistant = new Assistant(Generator.load(tiny("chat")))) {
            for (int seed = 0; seed < 40; seed++) {
                Sampling sampling =
                        Sampling.RANDOM.withTemperature(100).withSeed(seed).withCallRequired();
                Generator.Result result =
                        assistant.reply(
                                new Assistant.Request(
                                        List.of(Message.user("Go")), tools, sampling));
                assertEquals(
                        List.of("", Generator.Finish.TOOL_CALLS),
                        List.of(result.text(), result.finish()));
                seen.add(result.calls().get(0).name() + result.calls().get(0).arguments());
            }
            assertRefused(
                    IllegalArgumentException.class,
                    () ->
                            assistant.reply(
                                    new Assistant.Request(
                                            List.of(Message.user("Go")),
                                            List.of(),
                                            FEW.withCallRequired())),
                    "no tools");
        }
        assertEquals(Set.of("a\"{\"of\":1}", "a\"{\"of\":2}", "b{\"of\":3}", "c{}"), seen);
    }

    @Test
    void withToolsAndASchemaAReplyIsACallOrAValue(@TempDir Path folder) throws Exception {
        ScriptedModel.write(
                folder,
                "'answer' if results else 'call' if 'schema' in question else 'answer'",
                Map.of(
                        "call",
                        List.of(
                                "Wait.",
                                "<tool_call>{\"name\": \"time\", \"arguments\": {}}</tool_call>"),
                        "answer",
                        List.of("It is noon.")));
        List<Tool> tools = List.of(new Tool("time", "", "{}"));
        Sampling sampling =
                Sampling.GREEDY.withJsonSchema(
                        "{\"required\": [\"hour\"], \"type\": \"object\", \"additionalProperties\":"
                                + " false, \"properties\": {\"hour\": {\"const\": 12}}}");
        try (Assistant assistant = new Assistant(Generator.load(folder))) {
            List<Message> messages = new ArrayList<>(List.of(Message.user("When?")));
            StringBuilder streamed = new StringBuilder();
            Generator.Result first =
                    assistant.reply(
                            new Assistant.Request(messages, tools, sampling),
                            streamed::append,
                            () -> false);
            assertFalse(first.calls().isEmpty());
            messages.add(new Message("assistant", first.text(), first.calls(), null));
            messages.add(Message.result(first.calls().get(0), "12:00"));
            Generator.Result second =
                    assistant.reply(
                            new Assistant.Request(messages, tools, sampling),
                            streamed::append,
                            () -> false);
            JsonObject value = Json.object(second.text(), "the reply");
            assertEquals(12, value.get("hour").getAsInt());
            assertEquals("Wait." + second.text(), streamed.toString());
        }
    }
}
