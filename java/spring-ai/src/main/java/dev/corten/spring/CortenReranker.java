package dev.corten.spring;

import dev.corten.models.Reranker;

import org.springframework.ai.document.Document;
import org.springframework.ai.rag.Query;
import org.springframework.ai.rag.postretrieval.document.DocumentPostProcessor;

import java.util.List;
import java.util.Objects;

/**
 * Puts retrieved documents in a {@link Reranker}'s order, with its scores. Many threads may use
 * one.
 */
public final class CortenReranker implements DocumentPostProcessor, AutoCloseable {

    private final Reranker reranker;
    private final int topN;

    /** Takes over a reranker, and keeps at most so many of the best documents. */
    public CortenReranker(Reranker reranker, int topN) {
        this.reranker = Objects.requireNonNull(reranker, "reranker");
        if (topN < 1) {
            reranker.close();
            throw new IllegalArgumentException("top-n must be positive, not " + topN);
        }
        this.topN = topN;
    }

    @Override
    public List<Document> process(Query query, List<Document> documents) {
        return reranker
                .rank(query.text(), documents.stream().map(Documents::text).toList())
                .stream()
                .limit(topN)
                .map(
                        match ->
                                documents
                                        .get(match.index())
                                        .mutate()
                                        .score((double) match.score())
                                        .build())
                .toList();
    }

    /** Closes the reranker. */
    @Override
    public void close() {
        reranker.close();
    }
}
