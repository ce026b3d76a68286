package dev.corten.models.internal;

import ai.djl.MalformedModelException;

import com.google.gson.Gson;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Early BERT checkpoints have only a vocabulary, and DJL reads only {@code tokenizer.json}. */
public final class WordPiece {

    public static final String VOCABULARY = "vocab.txt";
    public static final String TOKENIZER = "tokenizer.json";

    private static final List<String> SPECIAL =
            List.of("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]");

    private WordPiece() {}

    /**
     * Whether a folder needs {@link #describe}, and has the kind of tokenizer that it describes.
     */
    public static boolean isNeeded(Path folder) throws IOException, MalformedModelException {
        return !Files.exists(folder.resolve(TOKENIZER))
                && Files.exists(folder.resolve(VOCABULARY))
                && settings(folder)
                        .text("tokenizer_class", "BertTokenizer")
                        .matches("(Distil)?BertTokenizer(Fast)?");
    }

    static ModelConfig settings(Path folder) throws IOException, MalformedModelException {
        return ModelConfig.readIfPresent(folder.resolve("tokenizer_config.json"));
    }

    /** Returns the text of the {@code tokenizer.json} that a folder lacks. */
    public static String describe(Path folder) throws IOException, MalformedModelException {
        ModelConfig settings = settings(folder);
        List<String> pieces = Files.readAllLines(folder.resolve(VOCABULARY));
        Map<String, Integer> ids = new LinkedHashMap<>();
        for (int id = 0; id < pieces.size(); id++) {
            ids.put(pieces.get(id), id);
        }
        if (!ids.keySet().containsAll(SPECIAL)) {
            throw new MalformedModelException(
                    folder.resolve(VOCABULARY) + " lacks one of " + SPECIAL);
        }
        boolean lowercase = settings.flag("do_lower_case", true);
        return new Gson()
                .toJson(
                        Map.of(
                                "added_tokens",
                                        SPECIAL.stream()
                                                .map(
                                                        token ->
                                                                Map.of(
                                                                        "id",
                                                                        ids.get(token),
                                                                        "content",
                                                                        token,
                                                                        "special",
                                                                        true,
                                                                        "single_word",
                                                                        false,
                                                                        "lstrip",
                                                                        false,
                                                                        "rstrip",
                                                                        false,
                                                                        "normalized",
                                                                        false))
                                                .toList(),
                                "normalizer",
                                        Map.of(
                                                "type",
                                                "BertNormalizer",
                                                "clean_text",
                                                true,
                                                "handle_chinese_chars",
                                                settings.flag("tokenize_chinese_chars", true),
                                                "strip_accents",
                                                settings.flag("strip_accents", lowercase),
                                                "lowercase",
                                                lowercase),
                                "pre_tokenizer", Map.of("type", "BertPreTokenizer"),
                                "post_processor",
                                        Map.of(
                                                "type",
                                                "BertProcessing",
                                                "sep",
                                                List.of("[SEP]", ids.get("[SEP]")),
                                                "cls",
                                                List.of("[CLS]", ids.get("[CLS]"))),
                                "decoder",
                                        Map.of(
                                                "type",
                                                "WordPiece",
                                                "prefix",
                                                "##",
                                                "cleanup",
                                                true),
                                "model",
                                        Map.of(
                                                "type",
                                                "WordPiece",
                                                "unk_token",
                                                "[UNK]",
                                                "continuing_subword_prefix",
                                                "##",
                                                "max_input_chars_per_word",
                                                100,
                                                "vocab",
                                                ids)));
    }
}
