package dev.corten.langchain4j;

import ai.djl.MalformedModelException;

import dev.corten.models.Reranker;
import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.model.output.Response;
import dev.langchain4j.model.scoring.ScoringModel;

import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;

/** A {@link Reranker} as LangChain4j's {@code ScoringModel}. Many threads may use one. */
public final class CortenScoringModel implements ScoringModel, AutoCloseable {

    private final Reranker reranker;

    /** Takes over a reranker, such as one from a folder or in another precision. */
    public CortenScoringModel(Reranker reranker) {
        this.reranker = Objects.requireNonNull(reranker, "reranker");
    }

    /** Loads a model such as "cross-encoder/ms-marco-MiniLM-L6-v2" from the Hugging Face Hub. */
    public static CortenScoringModel load(String name) throws IOException, MalformedModelException {
        return new CortenScoringModel(Reranker.load(name));
    }

    @Override
    public Response<List<Double>> scoreAll(List<TextSegment> segments, String query) {
        Reranker.Result result =
                reranker.scoreAndCount(query, segments.stream().map(TextSegment::text).toList());
        float[] scores = result.scores();
        return Response.from(
                IntStream.range(0, scores.length).mapToObj(at -> (double) scores[at]).toList(),
                CortenEmbeddingModel.usage(result.tokens()));
    }

    /** Closes the reranker. */
    @Override
    public void close() {
        reranker.close();
    }
}
