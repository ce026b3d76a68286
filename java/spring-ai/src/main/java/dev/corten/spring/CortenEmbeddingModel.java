package dev.corten.spring;

import dev.corten.models.Embedder;

import io.micrometer.observation.ObservationRegistry;

import org.springframework.ai.chat.metadata.DefaultUsage;
import org.springframework.ai.document.Document;
import org.springframework.ai.embedding.BatchingStrategy;
import org.springframework.ai.embedding.Embedding;
import org.springframework.ai.embedding.EmbeddingModel;
import org.springframework.ai.embedding.EmbeddingOptions;
import org.springframework.ai.embedding.EmbeddingRequest;
import org.springframework.ai.embedding.EmbeddingResponse;
import org.springframework.ai.embedding.EmbeddingResponseMetadata;
import org.springframework.ai.embedding.observation.DefaultEmbeddingModelObservationConvention;
import org.springframework.ai.embedding.observation.EmbeddingModelObservationContext;
import org.springframework.ai.embedding.observation.EmbeddingModelObservationConvention;
import org.springframework.ai.embedding.observation.EmbeddingModelObservationDocumentation;

import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;

/**
 * An {@link Embedder} as Spring AI's {@code EmbeddingModel}. Many threads may use one. Text past
 * the model's length limit is cut.
 *
 * <p>Vector stores embed a question as one {@code String}, and all else as documents. So those get
 * the model's prompts for queries and for documents, and a list of strings gets its default one.
 */
public final class CortenEmbeddingModel implements EmbeddingModel, AutoCloseable {

    private final String name;
    private final Embedder embedder;
    private final ObservationRegistry registry;
    private volatile EmbeddingModelObservationConvention convention;

    /** Takes over an embedder. */
    public CortenEmbeddingModel(String name, Embedder embedder, ObservationRegistry registry) {
        this.name = Objects.requireNonNull(name, "name");
        this.embedder = Objects.requireNonNull(embedder, "embedder");
        this.registry = Objects.requireNonNull(registry, "registry");
    }

    public void setObservationConvention(EmbeddingModelObservationConvention convention) {
        this.convention = convention;
    }

    @Override
    public EmbeddingResponse call(EmbeddingRequest request) {
        return embed(request.getInstructions(), request.getOptions(), Embedder.Role.ANY);
    }

    @Override
    public float[] embed(String query) {
        return embed(List.of(query), null, Embedder.Role.QUERY).getResult().getOutput();
    }

    @Override
    public float[] embed(Document document) {
        return embed(List.of(document), null, List::of).get(0);
    }

    @Override
    public List<float[]> embed(
            List<Document> documents, EmbeddingOptions options, BatchingStrategy batching) {
        return batching.batch(documents).stream()
                .map(batch -> batch.stream().map(Documents::text).toList())
                .flatMap(
                        texts ->
                                embed(texts, options, Embedder.Role.DOCUMENT).getResults().stream())
                .map(Embedding::getOutput)
                .toList();
    }

    private EmbeddingResponse embed(
            List<String> texts, EmbeddingOptions options, Embedder.Role role) {
        if (options != null) {
            Provider.checkName(options.getModel(), name);
            if (options.getDimensions() != null && options.getDimensions() != dimensions()) {
                throw new IllegalArgumentException(
                        "the options ask for "
                                + options.getDimensions()
                                + " dimensions, but "
                                + name
                                + " has "
                                + dimensions());
            }
        }
        EmbeddingOptions actual =
                EmbeddingOptions.builder().model(name).dimensions(dimensions()).build();
        EmbeddingModelObservationContext context =
                EmbeddingModelObservationContext.builder()
                        .embeddingRequest(new EmbeddingRequest(texts, actual))
                        .provider(Provider.NAME)
                        .build();
        return EmbeddingModelObservationDocumentation.EMBEDDING_MODEL_OPERATION
                .observation(
                        convention,
                        new DefaultEmbeddingModelObservationConvention(),
                        () -> context,
                        registry)
                .observe(
                        () -> {
                            EmbeddingResponse response =
                                    response(embedder.embedAndCount(texts, role));
                            context.setResponse(response);
                            return response;
                        });
    }

    private EmbeddingResponse response(Embedder.Result result) {
        float[][] vectors = result.vectors();
        return new EmbeddingResponse(
                IntStream.range(0, vectors.length)
                        .mapToObj(at -> new Embedding(vectors[at], at))
                        .toList(),
                new EmbeddingResponseMetadata(
                        name,
                        new DefaultUsage((int) Math.min(result.tokens(), Integer.MAX_VALUE), 0)));
    }

    @Override
    public int dimensions() {
        return embedder.dimension();
    }

    /** Closes the embedder. */
    @Override
    public void close() {
        embedder.close();
    }
}
