package dev.corten.examples;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;

import dev.corten.models.Embedder;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.SortedSet;
import java.util.TreeSet;

/**
 * Prints the sentences that cover a text file best, with an embedder that is published only in
 * ONNX.
 */
public final class Summarize {

    private static final String MODEL = "Xenova/all-MiniLM-L6-v2";
    private static final int SENTENCES = 5;

    private Summarize() {}

    /** Takes the file. */
    public static void main(String[] args) throws MalformedModelException {
        Path file = Path.of(args.length > 0 ? args[0] : "README.md");
        try (NDManager manager = NDManager.newBaseManager()) {
            List<String> sentences =
                    sentences(new String(Files.readAllBytes(file), StandardCharsets.UTF_8));
            try (Embedder embedder = Embedder.load(MODEL)) {
                NDArray vectors = manager.create(embedder.embed(sentences)).normalize(2, 1);
                choose(vectors).forEach(at -> System.out.println("- " + sentences.get(at)));
            }
        } catch (IOException e) {
            System.err.println("error: cannot summarize " + file + ": " + e);
            System.exit(1);
        }
    }

    private static List<String> sentences(String text) throws IOException {
        List<String> sentences = new ArrayList<>();
        for (String piece : text.split("(?<=[.!?])\\s+|(?<=[。！？])|\\R\\h*\\R")) {
            if (!piece.isBlank() && !piece.startsWith("#")) {
                sentences.add(piece.strip().replaceAll("\\s+", " "));
            }
        }
        if (sentences.isEmpty()) {
            throw new IOException("it has no text");
        }
        return sentences;
    }

    /** Each is the nearest to what those before it leave out of the whole text's meaning. */
    private static SortedSet<Integer> choose(NDArray vectors) {
        SortedSet<Integer> chosen = new TreeSet<>();
        NDArray wanted = vectors.mean(new int[] {0});
        NDArray left = wanted;
        while (chosen.size() < Math.min(SENTENCES, vectors.size(0))) {
            NDArray scores = vectors.matMul(left);
            chosen.forEach(at -> scores.set(new NDIndex(at), Float.NEGATIVE_INFINITY));
            int best = (int) scores.argMax().getLong();
            chosen.add(best);
            left = left.add(wanted).sub(vectors.get(best));
        }
        return chosen;
    }
}
