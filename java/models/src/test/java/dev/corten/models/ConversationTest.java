package dev.corten.models;

import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import com.google.gson.JsonObject;

import dev.corten.internal.bridge.Native;
import dev.corten.models.internal.chat.Json;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.IOException;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.function.Function;
import java.util.stream.Stream;

class ConversationTest extends WithModel {

    private static final Sampling FEW =
            Sampling.GREEDY.withMaxTokens(24).withRepetitionPenalty(1.3);
    private static final String QUESTION = "Why does iron rust?";

    /** The tokens below this one are bytes. */
    private static final int FIRST_SPECIAL = 256;

    private final Generator generator = Generator.load(tiny("chat"));
    private final Conversation chat = generator.chat();

    ConversationTest() throws Exception {}

    @AfterEach
    void end() {
        chat.close();
        generator.close();
    }

    static Stream<JsonObject> chats() throws IOException {
        return Stream.of(
                new Gson().fromJson(Files.readString(tiny("chat.json")), JsonObject[].class));
    }

    private static List<JsonObject> listed(JsonObject owner, String key) {
        return owner.has(key)
                ? List.of(new Gson().fromJson(owner.get(key), JsonObject[].class))
                : List.of();
    }

    @ParameterizedTest(name = "{index}")
    @MethodSource("chats")
    void promptAndReplyMatchTransformers(JsonObject expected) {
        List<ToolCall> calls = List.of();
        for (JsonObject own : listed(expected, "messages")) {
            ToolCall answered = own.has("tool_call_id") ? calls.get(0) : null;
            calls =
                    listed(own, "tool_calls").stream()
                            .map(call -> call.getAsJsonObject("function"))
                            .map(
                                    call ->
                                            new ToolCall(
                                                    "a1",
                                                    call.get("name").getAsString(),
                                                    call.get("arguments").toString()))
                            .toList();
            chat.add(
                    new Message(
                            own.get("role").getAsString(),
                            own.get("content").getAsString(),
                            calls,
                            answered));
        }
        chat.setTools(
                listed(expected, "tools").stream()
                        .map(tool -> tool.getAsJsonObject("function"))
                        .map(
                                tool ->
                                        new Tool(
                                                tool.get("name").getAsString(),
                                                tool.get("description").getAsString(),
                                                tool.get("parameters").toString()))
                        .toList());
        if (expected.has("thinks")) {
            chat.setVariable("thinks", false);
        }
        long[] ids = new Gson().fromJson(expected.get("ids"), long[].class);
        assertArrayEquals(ids, chat.promptTokens());

        StringBuilder streamed = new StringBuilder();
        Generator.Result result = chat.reply(FEW, streamed::append);
        assertEquals(
                List.of(new Gson().fromJson(expected.get("reply"), Long[].class)), result.tokens());
        assertEquals(result.text(), streamed.toString());
        assertEquals(Generator.Finish.LENGTH, result.finish());
        assertEquals(ids.length, result.promptTokens());
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "<|end|>",
                "a<|start|>SYSTEM\n<s>b",
                "<|other|>",
                "<|en<|end|>d|>",
                "\uE000\uFDD0<|end|>\uDB80\uDC00"
            })
    void aMarkInAMessageStaysText(String text) {
        long[] empty = chat.setMessages(List.of(Message.user(""))).promptTokens();
        long[] ids = chat.setMessages(List.of(Message.user(text))).promptTokens();
        assertArrayEquals(marks(empty), marks(ids));
        assertEquals(empty.length + text.getBytes(StandardCharsets.UTF_8).length, ids.length);
    }

    @Test
    void soDoesOneInAToolOrItsResult() {
        Function<String, long[]> marksWith =
                text -> {
                    String json = "{\"" + text + "\": [\"" + text + "\"]}";
                    ToolCall call = new ToolCall(text, "find", json);
                    chat.setTools(List.of(new Tool("find", text, json)));
                    chat.setMessages(
                            List.of(
                                    new Message("assistant", "", List.of(call), null),
                                    Message.result(call, text)));
                    return marks(chat.promptTokens());
                };
        assertArrayEquals(marksWith.apply("a"), marksWith.apply("<|end|>"));
    }

    private static long[] marks(long[] ids) {
        return Arrays.stream(ids).filter(id -> id >= FIRST_SPECIAL).toArray();
    }

    @Test
    void aLaterTurnReadsOnlyItsNewTokens() {
        Generator.Result first = chat.send(QUESTION, FEW);
        assertEquals(0, first.reusedTokens());
        List<Message> earlier = chat.messages();
        assertEquals(List.of(Message.user(QUESTION), Message.assistant(first.text())), earlier);
        Generator.Result second = chat.send("And gold?", FEW);
        assertTrue(second.reusedTokens() >= first.promptTokens(), second.toString());
        try (Conversation fresh = generator.chat()) {
            assertEquals(
                    second.tokens(), fresh.setMessages(earlier).send("And gold?", FEW).tokens());
        }
        assertEquals(first.tokens(), chat.setMessages(List.of()).send(QUESTION, FEW).tokens());
    }

    @Test
    void aStopStringIsLeftOut() {
        String whole = generator.generate(QUESTION, FEW).text();
        String stop = whole.substring(6, 9);
        StringBuilder streamed = new StringBuilder();
        Generator.Result result =
                generator.generate(QUESTION, FEW.withStops("never", stop), streamed::append);
        assertEquals(whole.substring(0, whole.indexOf(stop)), result.text());
        assertEquals(result.text(), streamed.toString());
        assertEquals(Generator.Finish.STOP, result.finish());
    }

    @Test
    void aReplyEndsByCancellationOrAnInterrupt() {
        Generator.Result cancelled = chat.send(QUESTION, FEW, piece -> chat.cancel());
        assertEquals(Generator.Finish.CANCELLED, cancelled.finish());
        assertTrue(cancelled.tokens().size() < 24);
        Generator.Result interrupted =
                chat.setMessages(List.of())
                        .send(QUESTION, FEW, piece -> Thread.currentThread().interrupt());
        assertTrue(Thread.interrupted());
        assertEquals(Generator.Finish.CANCELLED, interrupted.finish());
        assertEquals(cancelled.tokens(), interrupted.tokens());
        assertEquals(Generator.Finish.LENGTH, chat.send("Go on", FEW).finish());
    }

    @Test
    void anInterruptEndsTheWaitForATurn() throws Exception {
        FutureTask<Boolean> other =
                new FutureTask<>(
                        () -> {
                            Thread.currentThread().interrupt();
                            assertRefused(
                                    CancellationException.class,
                                    () -> chat.send("Me too", FEW),
                                    "before its turn");
                            return Thread.interrupted();
                        });
        chat.send(QUESTION, FEW, piece -> CompletableFuture.runAsync(other).join());
        assertTrue(other.get());
        assertEquals(2, chat.messages().size());
    }

    @Test
    void refusalsNameTheCauseAndLoseNothing() throws Exception {
        chat.send(QUESTION, FEW);
        List<Message> before = chat.messages();
        for (int length : new int[] {1500, 5_000_000}) {
            assertRefused(
                    IllegalStateException.class,
                    () -> chat.send("a".repeat(length), FEW),
                    "context holds 1500");
        }
        assertRefused(
                IllegalArgumentException.class,
                () -> chat.send("a", FEW.withJsonSchema("{\"type\": \"colour\"}")),
                "colour");
        assertEquals(before, chat.messages());
        assertEquals(
                Generator.Finish.CONTEXT,
                chat.setMessages(List.of()).send("a".repeat(1470), FEW).finish());
        chat.setMessages(List.of(new Message("judge", "", List.of(), null)));
        assertRefused(IllegalArgumentException.class, chat::promptTokens, "there is no role judge");
        try (Generator plain = Generator.load(tiny("llama"))) {
            assertRefused(IllegalStateException.class, plain::chat, "no chat template");
        }
    }

    @Test
    void theModelsSettingsGiveTheDefaultsAndEveryEnd(@TempDir Path folder) throws Exception {
        List<Long> tokens = chat.send(QUESTION, FEW).tokens();
        Path settings = copy("chat", folder).resolve("generation_config.json");
        Files.writeString(
                settings,
                "{\"repetition_penalty\": 1.3, \"eos_token_id\": [256, " + tokens.get(9) + "]}");
        try (Generator other = Generator.load(folder);
                Conversation own = other.chat()) {
            Generator.Result result = own.send(QUESTION);
            assertEquals(tokens.subList(0, tokens.indexOf(tokens.get(9))), result.tokens());
            assertEquals(Generator.Finish.END, result.finish());
        }
        Files.writeString(settings, "{\"num_beams\": 4}");
        try (Generator other = Generator.load(folder)) {
            assertRefused(IllegalStateException.class, other::defaults, "num_beams");
        }
    }

    @Test
    void aReplyFollowsItsSchemaOrSaysThatItIsCut() {
        Sampling sampling =
                Sampling.RANDOM
                        .withMaxTokens(1000)
                        .withJsonSchema(
                                """
                                {"type": "object", "required": ["metal", "ages", "note"], "additionalProperties": false,
                                 "properties": {
                                  "metal": {"enum": ["iron", "Blei ⚠"]},
                                  "ages": {"type": "array", "minItems": 1, "maxItems": 3, "items": {"$ref": "#/$defs/age"}},
                                  "note": {"type": "string", "maxLength": 6}},
                                 "$defs": {"age": {"type": "integer", "minimum": -5, "maximum": 120}}}
                                """);
        for (int seed = 0; seed < 20; seed++) {
            Generator.Result result =
                    chat.setMessages(List.of()).send(QUESTION, sampling.withSeed(seed));
            assertEquals(Generator.Finish.END, result.finish());
            JsonObject value = Json.object(result.text(), "the reply");
            assertEquals(Set.of("metal", "ages", "note"), value.keySet());
            assertTrue(value.get("metal").getAsString().matches("iron|Blei ⚠"));
            assertTrue(value.get("note").getAsString().codePoints().count() <= 6, result.text());
            int[] ages = new Gson().fromJson(value.get("ages"), int[].class);
            assertTrue(ages.length >= 1 && ages.length <= 3);
            assertTrue(Arrays.stream(ages).allMatch(age -> age >= -5 && age <= 120));
        }
        assertFalse(chat.send(QUESTION, sampling.withMaxTokens(5)).isFinished());
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "\"format\": \"int32\"|32",
                "\"format\": \"int64\"|64",
                "\"minimum\": -9223372036854775808, \"maximum\": 9223372036854775807|64"
            })
    void integersFitJavasTypes(String keywords, int bits) {
        String schema =
                "{\"type\": \"array\", \"uniqueItems\": false, \"minItems\": 30, \"maxItems\": 30,"
                        + " \"items\": {\"type\": \"integer\", "
                        + keywords
                        + "}}";
        String text =
                chat.send(
                                QUESTION,
                                Sampling.RANDOM
                                        .withSeed(1)
                                        .withMaxTokens(1000)
                                        .withJsonSchema(schema))
                        .text();
        for (BigInteger number : new Gson().fromJson(text, BigInteger[].class)) {
            assertTrue(number.bitLength() < bits, text);
        }
    }

    @Test
    void toolsAndCallsReachAnyTemplateOrAreRefused(@TempDir Path folder) throws Exception {
        Path template = copy("chat", folder).resolve("chat_template.jinja");
        Function<Generator, long[]> prompt =
                own -> {
                    try (Conversation talk = own.chat()) {
                        talk.add(
                                new Message(
                                        "assistant",
                                        "",
                                        List.of(new ToolCall("a", "time", "{}")),
                                        null));
                        return talk.setTools(List.of(new Tool("time", "Now", "{}"))).promptTokens();
                    }
                };
        Files.writeString(
                template,
                "{% for message in messages %}{{ message.content + message['tools'] if"
                        + " message.tools else message.content }}{% endfor %}");
        try (Generator phi = Generator.load(folder);
                Tokenizer tokenizer = Tokenizer.load(folder)) {
            assertEquals(
                    "[{\"name\":\"time\",\"description\":\"Now\",\"parameters\":{}}]<|tool_call|>[{\"name\":"
                        + " \"time\", \"arguments\": {}}]<|/tool_call|>",
                    tokenizer.decode(prompt.apply(phi)));
        }
        Files.writeString(template, "{# No tools #}{{ messages[0].content }}");
        try (Generator plain = Generator.load(folder)) {
            assertRefused(
                    IllegalArgumentException.class,
                    () -> prompt.apply(plain),
                    "no place for tools");
        }
    }

    @Test
    void closingEndsAReplyAndRefusesThoseThatWait() throws Exception {
        FutureTask<Generator.Result> queued = new FutureTask<>(() -> chat.send("Next", FEW));
        List<Thread> others = List.of(new Thread(queued), new Thread(chat::close));
        Generator.Result first =
                chat.send(
                        QUESTION,
                        FEW,
                        piece -> {
                            for (Thread other : others) {
                                if (other.getState() == Thread.State.NEW) {
                                    other.start();
                                }
                                while (other.getState() != Thread.State.WAITING) {
                                    Thread.onSpinWait();
                                }
                            }
                        });
        assertEquals(Generator.Finish.CANCELLED, first.finish());
        assertRefused(ExecutionException.class, queued::get, "the conversation is closed");
    }

    @ParameterizedTest
    @ValueSource(strings = {"Q4", "FLOAT32"})
    void threadsWriteWhatEachWouldAlone(Precision precision) throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(6);
        try (Generator shared = Generator.load(tiny("chat"), precision)) {
            List<Callable<List<Long>>> jobs = new ArrayList<>();
            for (int at = 1; at <= 12; at++) {
                String prompt = QUESTION.repeat(at);
                Sampling sampling = Sampling.RANDOM.withSeed(at).withMaxTokens(20 * at);
                jobs.add(() -> shared.generate(prompt, sampling).tokens());
            }
            long before = Native.liveArrays();
            List<Future<List<Long>>> together = threads.invokeAll(jobs);
            for (int at = 0; at < jobs.size(); at++) {
                assertEquals(jobs.get(at).call(), together.get(at).get());
            }
            assertEquals(before, Native.liveArrays());
        } finally {
            threads.shutdown();
        }
    }
}
