package dev.corten.langchain4j;

import dev.corten.models.Assistant;
import dev.langchain4j.agent.tool.ToolExecutionRequest;
import dev.langchain4j.model.chat.Capability;
import dev.langchain4j.model.chat.StreamingChatModel;
import dev.langchain4j.model.chat.listener.ChatModelListener;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.chat.response.CompleteToolCall;
import dev.langchain4j.model.chat.response.PartialResponse;
import dev.langchain4j.model.chat.response.PartialResponseContext;
import dev.langchain4j.model.chat.response.StreamingChatResponseHandler;
import dev.langchain4j.model.chat.response.StreamingHandle;

import org.slf4j.LoggerFactory;

import java.util.List;
import java.util.Set;
import java.util.concurrent.Executor;

/** A chat model that hands its text on as it is written. */
record Streaming(CortenChatModel model, Executor executor) implements StreamingChatModel {

    @Override
    public void doChat(ChatRequest request, StreamingChatResponseHandler handler) {
        executor.execute(new Reply(model.accept(request), handler, model));
    }

    @Override
    public ChatRequestParameters defaultRequestParameters() {
        return model.defaultRequestParameters();
    }

    @Override
    public List<ChatModelListener> listeners() {
        return model.listeners();
    }

    @Override
    public Set<Capability> supportedCapabilities() {
        return model.supportedCapabilities();
    }

    /**
     * By LangChain4j's contract, a handler gets its own exceptions back, and nothing once it
     * cancels.
     */
    private static final class Reply implements Runnable, StreamingHandle {

        private final Assistant.Request request;
        private final StreamingChatResponseHandler handler;
        private final CortenChatModel model;
        private volatile boolean isCancelled;

        Reply(
                Assistant.Request request,
                StreamingChatResponseHandler handler,
                CortenChatModel model) {
            this.request = request;
            this.handler = handler;
            this.model = model;
        }

        @Override
        public void run() {
            PartialResponseContext context = new PartialResponseContext(this);
            ChatResponse response;
            try {
                response =
                        model.reply(
                                request,
                                piece ->
                                        tell(
                                                () ->
                                                        handler.onPartialResponse(
                                                                new PartialResponse(piece),
                                                                context)),
                                this::isCancelled);
            } catch (RuntimeException | Error e) {
                report(e);
                return;
            }
            List<ToolExecutionRequest> calls = response.aiMessage().toolExecutionRequests();
            for (int at = 0; at < calls.size(); at++) {
                CompleteToolCall call = new CompleteToolCall(at, calls.get(at));
                tell(() -> handler.onCompleteToolCall(call));
            }
            tell(() -> handler.onCompleteResponse(response));
        }

        private void tell(Runnable news) {
            try {
                if (!isCancelled) {
                    news.run();
                }
            } catch (RuntimeException e) {
                report(e);
            }
        }

        private void report(Throwable failure) {
            try {
                handler.onError(failure);
            } catch (RuntimeException e) {
                LoggerFactory.getLogger(Streaming.class).warn("A handler's onError failed", e);
            }
        }

        @Override
        public void cancel() {
            isCancelled = true;
        }

        @Override
        public boolean isCancelled() {
            return isCancelled;
        }
    }
}
