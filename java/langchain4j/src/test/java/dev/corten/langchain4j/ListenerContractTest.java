package dev.corten.langchain4j;

import static dev.corten.testing.Checks.reference;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;

import dev.corten.models.Generator;
import dev.langchain4j.model.chat.ChatModel;
import dev.langchain4j.model.chat.StreamingChatModel;
import dev.langchain4j.model.chat.common.AbstractChatModelListenerIT;
import dev.langchain4j.model.chat.common.AbstractStreamingChatModelListenerIT;
import dev.langchain4j.model.chat.listener.ChatModelListener;
import dev.langchain4j.model.chat.request.ChatRequestParameters;

import org.junit.jupiter.api.Nested;

/** LangChain4j's own tests of what listeners hear. */
class ListenerContractTest {

    private static CortenChatModel scripted(
            ChatModelListener listener, double temperature, double topP, int maxTokens) {
        return Models.SCRIPTED
                .withListeners(listener)
                .withDefaults(
                        ChatRequestParameters.builder()
                                .temperature(temperature)
                                .topP(topP)
                                .maxOutputTokens(maxTokens)
                                .build());
    }

    private static CortenChatModel closed(ChatModelListener listener) {
        try (CortenChatModel model =
                new CortenChatModel(
                        "tiny",
                        assertDoesNotThrow(() -> Generator.load(reference("models/chat"))))) {
            return model.withListeners(listener);
        }
    }

    @Nested
    class Whole extends AbstractChatModelListenerIT {
        @Override
        protected ChatModel createModel(ChatModelListener listener) {
            return scripted(listener, temperature(), topP(), maxTokens());
        }

        @Override
        protected String modelName() {
            return "scripted";
        }

        @Override
        protected ChatModel createFailingModel(ChatModelListener listener) {
            return closed(listener);
        }

        @Override
        protected Class<? extends Exception> expectedExceptionClass() {
            return IllegalStateException.class;
        }
    }

    @Nested
    class Streamed extends AbstractStreamingChatModelListenerIT {
        @Override
        protected StreamingChatModel createModel(ChatModelListener listener) {
            return scripted(listener, temperature(), topP(), maxTokens()).streaming();
        }

        @Override
        protected String modelName() {
            return "scripted";
        }

        @Override
        protected StreamingChatModel createFailingModel(ChatModelListener listener) {
            return closed(listener).streaming();
        }

        @Override
        protected Class<? extends Exception> expectedExceptionClass() {
            return IllegalStateException.class;
        }
    }
}
