package dev.corten.langchain4j;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.doubles;
import static dev.corten.testing.Checks.reference;
import static dev.corten.testing.Checks.usage;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;

import com.google.gson.Gson;

import dev.corten.models.Embedder;
import dev.corten.models.Reranker;
import dev.langchain4j.data.embedding.Embedding;
import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.rag.AugmentationRequest;
import dev.langchain4j.rag.DefaultRetrievalAugmentor;
import dev.langchain4j.rag.content.aggregator.ReRankingContentAggregator;
import dev.langchain4j.rag.content.retriever.EmbeddingStoreContentRetriever;
import dev.langchain4j.rag.query.Metadata;
import dev.langchain4j.store.embedding.inmemory.InMemoryEmbeddingStore;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

import java.io.IOException;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

class ModelsTest {

    /** The reference's texts but for the empty one, which LangChain4j refuses. */
    private static final int[] ROWS = {0, 2, 3, 4};

    private final NDManager manager = NDManager.newBaseManager();
    private final NDList expected = manager.load(reference("models/sentences.safetensors"));

    @AfterEach
    void close() {
        manager.close();
    }

    private static List<TextSegment> segments() throws IOException {
        String json = Files.readString(reference("models/sentences.json"));
        return Stream.of(new Gson().fromJson(json, String[].class))
                .filter(text -> !text.isEmpty())
                .map(TextSegment::from)
                .toList();
    }

    @Test
    void embeddingsMatchSentenceTransformers() throws Exception {
        List<Long> before = usage();
        CortenEmbeddingModel model =
                new CortenEmbeddingModel("tiny", Embedder.load(reference("models/embedder")));
        assertEquals(List.of("tiny", 5), List.of(model.modelName(), model.dimension()));
        // The reference's vectors have the prompt for queries.
        List<Embedding> all =
                segments().stream().map(each -> model.embed(each.text()).content()).toList();
        assertEquals(List.of(), model.embedAll(List.of()).content());
        model.close();
        assertRefused(IllegalStateException.class, () -> model.embed("Iron"), "closed");
        assertEquals(before, usage());
        for (int at = 0; at < ROWS.length; at++) {
            float[] row = expected.get("embeddings").get(ROWS[at]).toFloatArray();
            assertArrayEquals(row, all.get(at).vector(), 1e-5f);
        }
    }

    @Test
    void segmentsGetThePromptForDocuments() throws Exception {
        Embedder embedder = Embedder.load(reference("models/embedder"));
        try (CortenEmbeddingModel model = new CortenEmbeddingModel("tiny", embedder)) {
            float[] document = embedder.embedDocument("Iron rusts");
            assertFalse(Arrays.equals(document, embedder.embedQuery("Iron rusts")));
            assertArrayEquals(
                    document, model.embedAll(segments()).content().get(0).vector(), 1e-6f);
            assertArrayEquals(document, model.embed(segments().get(0)).content().vector(), 1e-6f);
        }
    }

    @Test
    void scoresMatchSentenceTransformers() throws Exception {
        try (CortenScoringModel model =
                new CortenScoringModel(Reranker.load(reference("models/reranker")))) {
            List<Double> scores = model.scoreAll(segments(), "rust").content();
            assertArrayEquals(
                    doubles(expected.get("scores").get(manager.create(ROWS))),
                    scores.stream().mapToDouble(Double::doubleValue).toArray(),
                    1e-5);
            assertEquals(scores.get(0), model.score("Iron rusts", "rust").content(), 1e-6);
        }
    }

    @Test
    void bothServeLangChain4jsRetrieval() throws Exception {
        List<TextSegment> segments =
                Stream.of(
                                "Gold does not tarnish.",
                                "Water and oxygen turn iron into rust.",
                                "Cats purr.")
                        .map(TextSegment::from)
                        .toList();
        try (var embedding = CortenEmbeddingModel.load("sentence-transformers/all-MiniLM-L6-v2");
                var scoring = CortenScoringModel.load("cross-encoder/ms-marco-MiniLM-L6-v2")) {
            var store = new InMemoryEmbeddingStore<TextSegment>();
            store.addAll(embedding.embedAll(segments).content(), segments);
            var augmentor =
                    DefaultRetrievalAugmentor.builder()
                            .contentRetriever(
                                    new EmbeddingStoreContentRetriever(store, embedding, 20))
                            .contentAggregator(new ReRankingContentAggregator(scoring))
                            .build();
            UserMessage question = UserMessage.from("Why does iron rust?");
            AugmentationRequest request =
                    new AugmentationRequest(question, Metadata.from(question, "chat", List.of()));
            assertEquals(
                    segments.get(1), augmentor.augment(request).contents().get(0).textSegment());
        }
    }
}
