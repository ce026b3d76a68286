package dev.corten.models.internal;

import ai.djl.MalformedModelException;

import com.google.gson.Gson;

import java.io.IOException;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Early BERT checkpoints have only a vocabulary, and DJL reads only {@code tokenizer.json}. */
public final class WordPiece {

    public static final String VOCABULARY = "vocab.txt";
    public static final String TOKENIZER = "tokenizer.json";
    public static final String ADDED_TOKENS = "added_tokens.json";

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
        Map<String, Integer> ids = vocabulary(folder.resolve(VOCABULARY));
        boolean lowercase = settings.flag("do_lower_case", true);
        Map<String, Object> parts = new LinkedHashMap<>();
        parts.put("added_tokens", wholeTokens(folder, ids));
        parts.put(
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
                        lowercase));
        parts.put("pre_tokenizer", Map.of("type", "BertPreTokenizer"));
        parts.put(
                "post_processor",
                Map.of(
                        "type",
                        "BertProcessing",
                        "sep",
                        List.of("[SEP]", ids.get("[SEP]")),
                        "cls",
                        List.of("[CLS]", ids.get("[CLS]"))));
        parts.put("decoder", Map.of("type", "WordPiece", "prefix", "##", "cleanup", true));
        parts.put(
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
                        ids));
        return new Gson().toJson(parts);
    }

    private static Map<String, Integer> vocabulary(Path file)
            throws IOException, MalformedModelException {
        List<String> pieces;
        try {
            pieces = Files.readAllLines(file);
        } catch (CharacterCodingException e) {
            throw new MalformedModelException(file + " is not in UTF-8", e);
        }
        Map<String, Integer> ids = new LinkedHashMap<>();
        for (int id = 0; id < pieces.size(); id++) {
            ids.put(pieces.get(id), id);
        }
        if (!ids.keySet().containsAll(SPECIAL)) {
            throw new MalformedModelException(file + " lacks one of " + SPECIAL);
        }
        return ids;
    }

    /**
     * The tokens that are never split, in the order of their ids, which the tokenizer gives out
     * again.
     */
    private static Collection<Map<String, Object>> wholeTokens(
            Path folder, Map<String, Integer> ids) throws IOException, MalformedModelException {
        Map<Integer, Map<String, Object>> tokens = new TreeMap<>();
        ModelConfig added = ModelConfig.readIfPresent(folder.resolve(ADDED_TOKENS));
        for (String content : added.keys()) {
            int id = (int) added.number(content, 0);
            tokens.put(id, wholeToken(id, content));
        }
        SPECIAL.forEach(
                content -> tokens.put(ids.get(content), wholeToken(ids.get(content), content)));
        return tokens.values();
    }

    private static Map<String, Object> wholeToken(int id, String content) {
        boolean special = SPECIAL.contains(content);
        return Map.of(
                "id",
                id,
                "content",
                content,
                "special",
                special,
                "normalized",
                !special,
                "single_word",
                false,
                "lstrip",
                false,
                "rstrip",
                false);
    }
}
