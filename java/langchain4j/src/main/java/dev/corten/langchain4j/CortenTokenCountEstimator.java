package dev.corten.langchain4j;

import ai.djl.MalformedModelException;

import dev.corten.models.Message;
import dev.corten.models.Tokenizer;
import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.model.TokenCountEstimator;

import java.io.IOException;
import java.util.Objects;
import java.util.stream.StreamSupport;

/** Counts in a model's own tokens, for LangChain4j's document splitters and chat memories. */
public final class CortenTokenCountEstimator implements TokenCountEstimator, AutoCloseable {

    /** What the usual chat templates write around a message, and around a call. */
    private static final int MESSAGE_MARKUP = 5;

    private static final int CALL_MARKUP = 12;

    private final Tokenizer tokenizer;

    /** Those that the tokenizer puts around any text. */
    private final int special;

    /** Takes over a tokenizer. */
    public CortenTokenCountEstimator(Tokenizer tokenizer) {
        this.tokenizer = Objects.requireNonNull(tokenizer, "tokenizer");
        special = tokenizer.encode("").length;
    }

    /** Loads the tokenizer of a model on the Hugging Face Hub. */
    public static CortenTokenCountEstimator load(String name)
            throws IOException, MalformedModelException {
        return new CortenTokenCountEstimator(Tokenizer.load(name));
    }

    /** Is exact, and leaves out the special tokens around a text. */
    @Override
    public int estimateTokenCountInText(String text) {
        return tokenizer.encode(text).length - special;
    }

    @Override
    public int estimateTokenCountInMessage(ChatMessage message) {
        Message own = Requests.message(message);
        int calls =
                own.calls().stream()
                        .mapToInt(
                                call ->
                                        CALL_MARKUP
                                                + estimateTokenCountInText(
                                                        call.name() + call.arguments()))
                        .sum();
        return MESSAGE_MARKUP + estimateTokenCountInText(own.content()) + calls;
    }

    @Override
    public int estimateTokenCountInMessages(Iterable<ChatMessage> messages) {
        return StreamSupport.stream(messages.spliterator(), false)
                .mapToInt(this::estimateTokenCountInMessage)
                .sum();
    }

    @Override
    public void close() {
        tokenizer.close();
    }
}
