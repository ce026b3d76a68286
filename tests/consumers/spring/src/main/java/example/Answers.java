package example;

import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.document.Document;
import org.springframework.ai.embedding.EmbeddingModel;
import org.springframework.ai.rag.advisor.RetrievalAugmentationAdvisor;
import org.springframework.ai.rag.postretrieval.document.DocumentPostProcessor;
import org.springframework.ai.rag.retrieval.search.VectorStoreDocumentRetriever;
import org.springframework.ai.vectorstore.SimpleVectorStore;
import org.springframework.ai.vectorstore.VectorStore;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

import java.util.List;
import java.util.stream.Stream;

/** A server that answers questions over a few documents, and embeds texts. */
@SpringBootApplication
@RestController
public class Answers {

    private final EmbeddingModel embedding;
    private final ChatClient client;

    Answers(ChatClient.Builder builder, EmbeddingModel embedding, DocumentPostProcessor reranker) {
        List<Document> documents =
                Stream.of(
                                "The canteen serves soup on Mondays.",
                                "The office cat is called Biscuit.",
                                "Visitors park behind the warehouse.")
                        .map(Document::new)
                        .toList();
        VectorStore store = SimpleVectorStore.builder(embedding).build();
        store.add(documents);
        var retrieval =
                RetrievalAugmentationAdvisor.builder()
                        .documentRetriever(
                                VectorStoreDocumentRetriever.builder().vectorStore(store).build())
                        .documentPostProcessors(reranker)
                        .build();
        client = builder.defaultAdvisors(retrieval).build();
        this.embedding = embedding;
    }

    @GetMapping("/answer")
    String answer(@RequestParam String text) {
        return client.prompt().user(text).call().content();
    }

    @GetMapping("/embed")
    float[] embed(@RequestParam String text) {
        return embedding.embed(text);
    }
}
