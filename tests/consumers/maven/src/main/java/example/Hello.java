package example;

import ai.djl.ndarray.NDManager;

import dev.corten.models.Embedder;

import java.util.List;

public class Hello {
    public static void main(String[] args) throws Exception {
        var notes = List.of("Cats purr.", "Wet iron rusts.", "Rome is old.");
        try (var model = Embedder.load("sentence-transformers/all-MiniLM-L6-v2");
                var manager = NDManager.newBaseManager()) {
            var query = manager.create(model.embed("What corrodes steel?"));
            var scores = manager.create(model.embed(notes)).matMul(query);
            System.out.println(notes.get((int) scores.argMax().getLong())); // Wet iron rusts.
        }
    }
}
