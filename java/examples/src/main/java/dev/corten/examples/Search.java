package dev.corten.examples;

import ai.djl.ModelException;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.repository.zoo.Criteria;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.training.util.ProgressBar;
import ai.djl.translate.TranslateException;

import dev.corten.models.Hub;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Finds the paragraphs under a folder that best answer a question. Apart from {@link Hub} this is
 * plain DJL.
 */
public final class Search {

    private static final String MODEL = "sentence-transformers/all-MiniLM-L6-v2";
    private static final int BATCH = 32;
    private static final int MATCHES = 3;

    private Search() {}

    /** Takes a folder or a file, then a question. */
    public static void main(String[] args) throws ModelException, TranslateException {
        Path source = Path.of(args.length > 0 ? args[0] : "docs");
        String question = args.length > 1 ? args[1] : "How do I add a new operation?";
        try {
            search(Passage.readAll(source), question);
        } catch (IOException e) {
            System.err.println("error: " + e.getMessage());
            System.exit(1);
        }
    }

    private static void search(List<Passage> passages, String question)
            throws IOException, ModelException, TranslateException {
        Criteria<String, float[]> criteria =
                Criteria.builder()
                        .setTypes(String.class, float[].class)
                        .optModelPath(Hub.fetch(MODEL))
                        .optEngine("Corten")
                        .build();
        long start = System.nanoTime();
        try (ZooModel<String, float[]> model = criteria.loadModel();
                Predictor<String, float[]> embedder = model.newPredictor();
                NDManager manager = model.getNDManager().newSubManager()) {
            start = report("Loaded " + MODEL, start);

            NDArray index = manager.create(embedAll(embedder, passages));
            start = report("Embedded " + passages.size() + " paragraphs", start);

            NDArray query = manager.create(embedder.predict(question));
            start = report("Embedded the question", start);

            // The embeddings have length 1, so their products are cosine similarities.
            NDList best = index.matMul(query).topK(Math.min(MATCHES, passages.size()), 0);
            float[] scores = best.get(0).toFloatArray();
            long[] rows = best.get(1).toLongArray();
            report("Searched", start);

            System.out.printf("%n%s%n", question);
            for (int rank = 0; rank < rows.length; rank++) {
                Passage match = passages.get((int) rows[rank]);
                System.out.printf(
                        "%n%.3f  %s:%d%n%s",
                        scores[rank], match.file(), match.line(), match.text().indent(7));
            }
        }
    }

    private static float[][] embedAll(Predictor<String, float[]> embedder, List<Passage> passages)
            throws TranslateException {
        List<String> texts = passages.stream().map(Passage::text).toList();
        List<float[]> embeddings = new ArrayList<>();
        ProgressBar progress = new ProgressBar("Embedding", texts.size());
        for (int first = 0; first < texts.size(); first += BATCH) {
            embeddings.addAll(
                    embedder.batchPredict(
                            texts.subList(first, Math.min(first + BATCH, texts.size()))));
            progress.update(embeddings.size() - 1);
        }
        return embeddings.toArray(float[][]::new);
    }

    /** Prints the time since {@code start}, and returns the present time. */
    private static long report(String step, long start) {
        System.out.printf("%s in %.1f ms%n", step, (System.nanoTime() - start) / 1e6);
        return System.nanoTime();
    }
}
