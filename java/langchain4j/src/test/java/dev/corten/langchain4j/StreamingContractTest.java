package dev.corten.langchain4j;

import dev.langchain4j.data.message.ImageContent;
import dev.langchain4j.model.chat.StreamingChatModel;
import dev.langchain4j.model.chat.common.AbstractStreamingChatModelIT;
import dev.langchain4j.model.chat.listener.ChatModelListener;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.response.StreamingChatResponseHandler;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.mockito.InOrder;

import java.util.List;

/** LangChain4j's own tests of a streaming chat model. */
@Tag("native")
class StreamingContractTest extends AbstractStreamingChatModelIT {

    @Override
    protected List<StreamingChatModel> models() {
        return List.of(Models.REAL.streaming());
    }

    @Override
    protected List<StreamingChatModel> modelsSupportingTools() {
        return List.of(Models.SCRIPTED.streaming());
    }

    @Override
    protected StreamingChatModel createModelWith(ChatRequestParameters parameters) {
        return Models.REAL.withDefaults(parameters).streaming();
    }

    @Override
    protected ChatRequestParameters createIntegrationSpecificParameters(int maxOutputTokens) {
        return createParameters(maxOutputTokens);
    }

    /** The real model knows too little German. */
    @Override
    @ParameterizedTest
    @MethodSource("modelsSupportingTools")
    protected void should_respect_system_message(StreamingChatModel model) {
        super.should_respect_system_message(model);
    }

    @Override
    protected boolean supportsModelNameParameter() {
        return false;
    }

    @Override
    protected boolean supportsSingleImageInputAsBase64EncodedString() {
        return false;
    }

    @Override
    protected boolean supportsSingleImageInputAsPublicURL() {
        return false;
    }

    @Override
    protected ImageContent catImageContentBase64() {
        return Models.IMAGE;
    }

    @Override
    protected ImageContent catImageContentUrl() {
        return Models.IMAGE;
    }

    @Override
    protected List<StreamingChatModel> modelsSupportingStructuredOutputs() {
        return models();
    }

    @Override
    protected List<StreamingChatModel> modelsSupportingImageInputs() {
        return models();
    }

    @Override
    public StreamingChatModel createModelWith(ChatModelListener listener) {
        return Models.REAL.withListeners(listener).streaming();
    }

    @Override
    protected boolean supportsPartialToolStreaming(StreamingChatModel model) {
        return false;
    }

    @Override
    protected void verifyToolCallbacks(
            StreamingChatResponseHandler handler, InOrder order, String id) {
        order.verify(handler)
                .onCompleteToolCall(complete(0, id, "getWeather", "{\"city\":\"Munich\"}"));
    }

    @Override
    protected void verifyToolCallbacks(
            StreamingChatResponseHandler handler, InOrder order, String first, String second) {
        verifyToolCallbacks(handler, order, first);
        order.verify(handler)
                .onCompleteToolCall(complete(1, second, "getTime", "{\"country\":\"France\"}"));
    }
}
