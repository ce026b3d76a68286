package dev.corten.models;

import static org.junit.jupiter.api.Assertions.assertEquals;

import dev.corten.models.internal.chat.ReplyText;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.List;
import java.util.Set;

/** Replies in the markup that each family's template teaches, arriving in pieces of any size. */
class ToolCallsTest {

    private static final String PLACE = "{\"place\":\"Köln }\\\" </tool_call>\"}";
    private static final String CALL = "{\"name\": \"weather\", \"arguments\": " + PLACE + "}";

    private static void assertReads(String reply, String text, String... calls) {
        for (int size : new int[] {1, 2, 7, reply.length()}) {
            StringBuilder streamed = new StringBuilder();
            ReplyText own = new ReplyText(List.of(), Set.of("weather", "time"), streamed::append);
            for (int at = 0; at < reply.length(); at += size) {
                own.add(reply.substring(at, Math.min(reply.length(), at + size)));
            }
            assertEquals(text, own.finish());
            assertEquals(text, streamed.toString());
            assertEquals(
                    List.of(calls),
                    own.calls().stream().map(call -> call.name() + call.arguments()).toList());
        }
    }

    @Test
    void callsLeaveTheText() {
        String weather = "weather" + PLACE;
        assertReads(
                "Let me see.\n<tool_call>\n"
                        + CALL
                        + "\n</tool_call>\n<tool_call>{\"name\": \"time\"}</tool_call>",
                "Let me see.",
                weather,
                "time{}");
        assertReads("[TOOL_CALLS] [" + CALL + ", " + CALL + "]", "", weather, weather);
        assertReads(
                "[TOOL_CALLS]weather[ARGS]" + PLACE + "[TOOL_CALLS]time[ARGS]{}",
                "",
                weather,
                "time{}");
        assertReads("<|python_tag|>" + CALL.replace("arguments", "parameters"), "", weather);
        assertReads(CALL, "", weather);
        assertReads("<|tool_call|>[" + CALL + "]<|/tool_call|>", "", weather);
        assertReads("<tool_call>" + CALL + "</tool_call>Done.", "Done.", weather);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "1 < 2, and <tool is [TOOL ",
                "{\"name\": \"Ada\"}",
                "<tool_call>{\"name\": \"weather\", \"arguments\": {\"pla",
                "<tool_call>{\"name\": \"rm\", \"arguments\": {}}</tool_call>",
                "<tool_call>{\"name\": \"time\", \"arguments\": [1]}</tool_call>",
                "<tool_call>{name: time}</tool_call>"
            })
    void whatIsNoWholeCallOfAKnownToolStaysText(String reply) {
        assertReads(reply, reply);
    }
}
