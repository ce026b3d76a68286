package dev.corten.langchain4j;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;

import dev.langchain4j.data.message.ImageContent;
import dev.langchain4j.model.embedding.EmbeddingModel;
import dev.langchain4j.model.embedding.common.AbstractEmbeddingModelIT;
import dev.langchain4j.model.embedding.listener.EmbeddingModelListener;

import org.junit.jupiter.api.AfterAll;

import java.util.List;

/** LangChain4j's own tests of an embedding model. */
class EmbeddingContractTest extends AbstractEmbeddingModelIT {

    private final CortenEmbeddingModel model = load();

    private static CortenEmbeddingModel load() {
        return assertDoesNotThrow(
                () -> CortenEmbeddingModel.load("sentence-transformers/all-MiniLM-L6-v2"));
    }

    @AfterAll
    void close() {
        model.close();
    }

    @Override
    protected List<EmbeddingModel> models() {
        // JUnit closes each argument.
        return List.of(load());
    }

    @Override
    protected EmbeddingModel modelWith(EmbeddingModelListener listener) {
        return model.addListener(listener);
    }

    @Override
    protected EmbeddingModel failingModelWith(EmbeddingModelListener listener) {
        try (CortenEmbeddingModel closed = load()) {
            return closed.addListener(listener);
        }
    }

    @Override
    protected boolean supportsInputTypeParameter() {
        return false;
    }

    @Override
    protected boolean supportsDimensionsParameter() {
        return false;
    }

    @Override
    protected boolean supportsImageInput() {
        return false;
    }

    @Override
    protected ImageContent catImage() {
        return ImageContent.from("AAAA", "image/png");
    }
}
