package example;

import dev.corten.langchain4j.CortenEmbeddingModel;
import dev.corten.langchain4j.CortenScoringModel;
import dev.langchain4j.store.embedding.CosineSimilarity;

/** Scores an answer and a stray sentence with both of LangChain4j's kinds of model. */
public final class Retrieval {

    private static final String QUESTION = "Why does iron rust?";
    private static final String ANSWER = "Water and oxygen turn iron into rust.";
    private static final String STRAY = "Cats purr when they are content.";

    private Retrieval() {}

    public static void main(String[] args) throws Exception {
        try (var embedding = CortenEmbeddingModel.load("sentence-transformers/all-MiniLM-L6-v2");
                var scoring = CortenScoringModel.load("cross-encoder/ms-marco-MiniLM-L6-v2")) {
            var question = embedding.embed(QUESTION).content();
            double near = CosineSimilarity.between(question, embedding.embed(ANSWER).content());
            double far = CosineSimilarity.between(question, embedding.embed(STRAY).content());
            double lead =
                    scoring.score(ANSWER, QUESTION).content()
                            - scoring.score(STRAY, QUESTION).content();
            System.out.printf("Cosines %.2f and %.2f, and a lead of %.1f%n", near, far, lead);
            if (!(near > 0.6 && far < 0.2 && lead > 10)) {
                throw new AssertionError("the answer does not stand out");
            }
        }
    }
}
