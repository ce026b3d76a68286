package dev.corten.examples;

import ai.djl.huggingface.tokenizers.Encoding;
import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.util.Utils;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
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

    /** Batches of token ids and attention masks, labelled by topic. */
    static ArrayDataset dataset(List<Message> messages, Path model, NDManager manager)
            throws IOException {
        try (HuggingFaceTokenizer tokenizer =
                HuggingFaceTokenizer.builder().optTokenizerPath(model).optPadding(true).build()) {
            List<Encoding> tokens =
                    List.of(tokenizer.batchEncode(messages.stream().map(Message::text).toList()));
            return new ArrayDataset.Builder()
                    .setData(
                            manager.create(
                                    tokens.stream().map(Encoding::getIds).toArray(long[][]::new)),
                            manager.create(
                                    tokens.stream()
                                            .map(Encoding::getAttentionMask)
                                            .toArray(long[][]::new)))
                    .optLabels(
                            manager.create(messages.stream().mapToLong(Message::topic).toArray()))
                    .setSampling(BATCH, false)
                    .build();
        }
    }
}
