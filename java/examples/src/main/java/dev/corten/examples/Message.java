package dev.corten.examples;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.util.Utils;

import dev.corten.models.Tokenizer;

import java.io.IOException;
import java.io.InputStream;
import java.util.List;

/** A message to a shop's help desk, with the position of its topic in {@link #TOPICS}. */
record Message(int topic, String text) {

    static final List<String> TOPICS = List.of("billing", "delivery", "account", "fault");

    private static final int BATCH = 8;

    /** The topics take turns in the file, so every batch is balanced without shuffling. */
    static List<Message> readAll() throws IOException {
        try (InputStream table = Message.class.getResourceAsStream("messages.tsv")) {
            return Utils.readLines(table).stream()
                    .filter(line -> !line.startsWith("#"))
                    .map(line -> line.split("\t"))
                    .map(cells -> new Message(TOPICS.indexOf(cells[0]), cells[1]))
                    .toList();
        }
    }

    static List<String> texts(List<Message> messages) {
        return messages.stream().map(Message::text).toList();
    }

    /** Batches of a model's inputs, labelled by topic. */
    static ArrayDataset dataset(List<Message> messages, Tokenizer tokenizer, NDManager manager) {
        return new ArrayDataset.Builder()
                .setData(tokenizer.batch(manager, texts(messages)).toArray(NDArray[]::new))
                .optLabels(manager.create(messages.stream().mapToLong(Message::topic).toArray()))
                .setSampling(BATCH, false)
                .build();
    }
}
