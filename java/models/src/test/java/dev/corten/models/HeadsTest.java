package dev.corten.models;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDList;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** No stored head or weight is passed over. */
class HeadsTest extends WithModel {

    @TempDir Path folder;

    @ParameterizedTest
    @ValueSource(
            strings = {
                "bert-words",
                "roberta-words",
                "distilbert-words",
                "mpnet-words",
                "bert-untied",
                "llama-untied"
            })
    void theLogitsOfWordsMatchTransformers(String name) throws Exception {
        NDList reference = manager.load(Checks.reference("text/" + name + ".safetensors"));
        model.load(Checks.reference("text/" + name));
        HuggingFace.export(model, folder.resolve("exported"));
        model.save(folder.resolve("saved"), "words");
        for (Path source :
                List.of(
                        Checks.reference("text/" + name),
                        folder.resolve("exported"),
                        folder.resolve("saved"))) {
            model.load(source);
            List<Long> before = Checks.usage();
            try (NDList outputs = forward(reference)) {
                assertClose(reference.get("logits"), outputs.get("logits"), 1e-4);
                assertEquals(
                        name.startsWith("llama") ? "logits" : "last_hidden_state",
                        outputs.singletonOrThrow().getName());
            }
            assertEquals(before.get(0), Checks.usage().get(0));
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"[BertForMultipleChoice]", "[BertModel]", "null"})
    void anUnknownHeadIsRefusedUnlessItIsLeftOut(String architectures) throws Exception {
        Case.folder(
                folder,
                "{config.json: {architectures: " + architectures + "}}",
                "models/bert-sequences");
        assertRefused(
                MalformedModelException.class,
                () -> model.load(folder),
                "classifier.weight",
                "head=none");
        model.load(folder, null, Map.of("head", "none"));
        assertEquals("last_hidden_state", forward(reference("bert-sequences")).head().getName());
    }

    @Test
    void weightsSavedWithoutTheHeadOfWordsFitAndTheOtherWayRound() throws Exception {
        Path words = Checks.reference("text/bert-words");
        NDList reference = manager.load(Checks.reference("text/bert-words.safetensors"));
        Map<String, String> headless = Map.of("head", "none");
        for (boolean isSavedWithHead : List.of(true, false)) {
            model.load(words, null, isSavedWithHead ? Map.of() : headless);
            model.getBlock().getParameters().valueAt(0).getArray().muli(2);
            NDList expected = forward(reference);
            model.save(folder, "words");
            model.load(words, null, isSavedWithHead ? headless : Map.of());
            model.load(
                    Files.newInputStream(
                            folder.resolve(
                                    isSavedWithHead ? "words-0000.params" : "words-0001.params")));
            NDList outputs = forward(reference);
            assertEquals(expected, outputs);
            assertEquals(null, outputs.get("logits"));
        }
    }
}
