package dev.corten.examples;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import ai.djl.Model;
import ai.djl.training.Trainer;
import ai.djl.training.util.ProgressBar;

import dev.corten.models.Hub;
import dev.corten.models.Tokenizer;

import org.junit.jupiter.api.Test;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

class FinetuneTest {

    @Test
    void theFirstLossesArePyTorchs() throws Exception {
        Path reference =
                Path.of(System.getProperty("corten.references"), "training/finetune-losses.txt");
        double[] expected =
                Files.readAllLines(reference).stream().mapToDouble(Double::parseDouble).toArray();
        Path pretrained = Hub.fetch(Finetune.MODEL);
        try (Model model = Model.newInstance("topics");
                Tokenizer tokenizer = Tokenizer.load(pretrained)) {
            model.load(pretrained, null, Map.of("dropout", 0));
            List<Message> messages = Message.readAll().subList(0, 8 * expected.length);
            List<Float> losses;
            try (Trainer trainer = Finetune.newTrainer(model)) {
                losses =
                        Finetune.trainEpoch(
                                trainer,
                                Message.dataset(messages, tokenizer, trainer.getManager()),
                                new ProgressBar("Training", messages.size()));
            }
            assertArrayEquals(
                    expected, losses.stream().mapToDouble(Float::doubleValue).toArray(), 1e-4);
        }
    }
}
