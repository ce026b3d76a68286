package dev.corten.langchain4j;

import dev.langchain4j.data.message.ImageContent;
import dev.langchain4j.model.chat.ChatModel;
import dev.langchain4j.model.chat.common.AbstractChatModelIT;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.response.ChatResponse;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.util.List;

/** LangChain4j's own tests of a chat model. */
@Tag("native")
class ChatContractTest extends AbstractChatModelIT {

    /** JUnit would close an argument that can be closed. */
    private record Lent(ChatModel model) implements ChatModel {
        @Override
        public ChatResponse doChat(ChatRequest request) {
            return model.chat(request);
        }
    }

    @Override
    protected List<ChatModel> models() {
        return List.of(new Lent(Models.REAL));
    }

    @Override
    protected List<ChatModel> modelsSupportingTools() {
        return List.of(new Lent(Models.SCRIPTED));
    }

    @Override
    protected ChatModel createModelWith(ChatRequestParameters parameters) {
        return Models.REAL.withDefaults(parameters);
    }

    @Override
    protected ChatRequestParameters createIntegrationSpecificParameters(int maxOutputTokens) {
        return createParameters(maxOutputTokens);
    }

    /** The real model knows too little German. */
    @Override
    @ParameterizedTest
    @MethodSource("modelsSupportingTools")
    protected void should_respect_system_message(ChatModel model) {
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
}
