package dev.corten.langchain4j;

import ai.djl.MalformedModelException;

import dev.corten.models.Embedder;
import dev.langchain4j.data.embedding.Embedding;
import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.model.embedding.EmbeddingModel;
import dev.langchain4j.model.output.Response;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * An {@link Embedder} as LangChain4j's {@code EmbeddingModel}. Many threads may use one. Text past
 * the model's length limit is cut.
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
    public Response<List<Embedding>> embedAll(List<TextSegment> segments) {
        float[][] vectors = embedder.embed(segments.stream().map(TextSegment::text).toList());
        return Response.from(Arrays.stream(vectors).map(Embedding::from).toList());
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
