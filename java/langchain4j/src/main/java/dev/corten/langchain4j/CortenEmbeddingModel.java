package dev.corten.langchain4j;

import ai.djl.MalformedModelException;

import dev.corten.models.Embedder;
import dev.langchain4j.data.embedding.Embedding;
import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.model.embedding.EmbeddingModel;
import dev.langchain4j.model.output.Response;
import dev.langchain4j.model.output.TokenUsage;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * An {@link Embedder} as LangChain4j's {@code EmbeddingModel}. Many threads may use one. Text past
 * the model's length limit is cut.
 *
 * <p>LangChain4j's retrievers embed a {@code String}, and its ingestors embed segments. So a string
 * gets the model's prompt for queries, and a segment its prompt for documents.
 */
public final class CortenEmbeddingModel implements EmbeddingModel, AutoCloseable {

    private final String name;
    private final Embedder embedder;

    /** Takes over an embedder, such as one from a folder or in another precision. */
    public CortenEmbeddingModel(String name, Embedder embedder) {
        this.name = Objects.requireNonNull(name, "name");
        this.embedder = Objects.requireNonNull(embedder, "embedder");
    }

    /** Loads a model such as "sentence-transformers/all-MiniLM-L6-v2" from the Hugging Face Hub. */
    public static CortenEmbeddingModel load(String name)
            throws IOException, MalformedModelException {
        return new CortenEmbeddingModel(name, Embedder.load(name));
    }

    @Override
    public Response<Embedding> embed(String query) {
        Embedder.Result result = embedder.embedAndCount(List.of(query), Embedder.Role.QUERY);
        return Response.from(Embedding.from(result.vectors()[0]), usage(result.tokens()));
    }

    @Override
    public Response<List<Embedding>> embedAll(List<TextSegment> segments) {
        List<String> texts = segments.stream().map(TextSegment::text).toList();
        Embedder.Result result = embedder.embedAndCount(texts, Embedder.Role.DOCUMENT);
        return Response.from(
                Arrays.stream(result.vectors()).map(Embedding::from).toList(),
                usage(result.tokens()));
    }

    static TokenUsage usage(long tokens) {
        return new TokenUsage((int) Math.min(tokens, Integer.MAX_VALUE));
    }

    @Override
    public int dimension() {
        return embedder.dimension();
    }

    @Override
    public String modelName() {
        return name;
    }

    /** Closes the embedder. */
    @Override
    public void close() {
        embedder.close();
    }
}
