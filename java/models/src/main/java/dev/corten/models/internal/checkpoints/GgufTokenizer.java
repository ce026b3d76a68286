package dev.corten.models.internal.checkpoints;

import ai.djl.MalformedModelException;

import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonObject;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.IntStream;

/** Writes a GGUF file's tokenizer, chat template and end tokens as transformers' files. */
final class GgufTokenizer {

    private static final String KEY = "tokenizer.ggml.";
    private static final Gson GSON = new Gson();

    private static final long UNKNOWN = 2;
    private static final long CONTROL = 3;
    private static final long USER_DEFINED = 4;

    /** A longer piece is no product of merges, and trying its splits would take long. */
    private static final int LONGEST_MERGED = 256;

    /** The format names one end token, and llama.cpp knows these beside it. */
    private static final Set<String> ENDS =
            Set.of(
                    "<|eot_id|>",
                    "<|eom_id|>",
                    "<|end_of_text|>",
                    "<|im_end|>",
                    "<|end|>",
                    "<|endoftext|>",
                    "<end_of_turn>",
                    "<eos>");

    private static final String ENDINGS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
    private static final String LEAD = "[^\\r\\n\\p{L}\\p{N}]?";
    private static final String UPPER = "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]";
    private static final String LOWER = "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]";
    private static final String BLANKS = "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";
    private static final String GPT2 =
            "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

    private final ModelConfig header;
    private final List<String> pieces;
    private final List<Long> types;
    private final Map<String, Integer> ids = new LinkedHashMap<>();
    private final boolean isByteLevel;

    GgufTokenizer(ModelConfig header) throws MalformedModelException {
        this.header = header;
        header.require(KEY + "model", "gpt2", "llama");
        isByteLevel = header.text(KEY + "model", "").equals("gpt2");
        pieces = header.texts(KEY + "tokens");
        types = header.ids(KEY + "token_type");
        if (pieces.isEmpty() || types.size() != pieces.size()) {
            throw header.refusal(
                    "its tokenizer has "
                            + pieces.size()
                            + " tokens, and "
                            + types.size()
                            + " types for them");
        }
        for (int id = 0; id < pieces.size(); id++) {
            ids.putIfAbsent(pieces.get(id), id);
        }
    }

    ModelFolder addTo(ModelFolder folder) throws MalformedModelException {
        JsonObject settings = new JsonObject();
        settings.addProperty("tokenizer_class", "PreTrainedTokenizerFast");
        settings.addProperty("bos_token", named("bos"));
        settings.addProperty("eos_token", named("eos"));
        JsonArray templates = new JsonArray();
        for (String name : List.of("default", "tool_use")) {
            String key = "tokenizer.chat_template" + (name.equals("default") ? "" : '.' + name);
            if (header.has(key)) {
                templates.add(
                        GSON.toJsonTree(Map.of("name", name, "template", header.text(key, ""))));
            }
        }
        settings.add("chat_template", templates.isEmpty() ? null : templates);
        return folder.withText(ModelFolder.TOKENIZER, GSON.toJson(description()))
                .with(ModelFolder.TOKENIZER_SETTINGS, settings)
                .with(ModelFolder.GENERATION_SETTINGS, generation());
    }

    /** Null if no token has the role. */
    private String named(String role) throws MalformedModelException {
        double id = header.number(KEY + role + "_token_id", -1);
        return id >= 0 && id < pieces.size() ? pieces.get((int) id) : null;
    }

    private JsonObject generation() throws MalformedModelException {
        Set<Integer> ends = new TreeSet<>();
        ENDS.stream().filter(ids::containsKey).map(ids::get).forEach(ends::add);
        for (String role : List.of("eos", "eot", "eom")) {
            if (named(role) != null) {
                ends.add(ids.get(named(role)));
            }
        }
        JsonObject settings = new JsonObject();
        settings.add("eos_token_id", GSON.toJsonTree(ends));
        for (String pair :
                List.of(
                        "temp temperature",
                        "top_k top_k",
                        "top_p top_p",
                        "min_p min_p",
                        "penalty_repeat repetition_penalty")) {
            String key = "general.sampling." + pair.split(" ")[0];
            if (header.has(key)) {
                settings.addProperty(pair.split(" ")[1], header.number(key, 0));
                settings.addProperty("do_sample", true);
            }
        }
        return settings;
    }

    private Map<String, Object> description() throws MalformedModelException {
        String splitting = header.text(KEY + "pre", "default");
        // These vocabularies have tokens that no merges lead to.
        boolean takesWholeWords =
                isByteLevel && splitting.matches("llama-bpe|llama3|llama-v3|tekken");
        Map<String, Object> model =
                new LinkedHashMap<>(
                        Map.of("type", "BPE", "vocab", ids, "ignore_merges", takesWholeWords));
        Map<String, Object> all =
                new LinkedHashMap<>(Map.of("model", model, "added_tokens", added()));
        if (isByteLevel) {
            Map<String, Object> bytes =
                    Map.of(
                            "type",
                            "ByteLevel",
                            "add_prefix_space",
                            false,
                            "trim_offsets",
                            true,
                            "use_regex",
                            false);
            List<Object> steps = new ArrayList<>();
            for (String pattern : patterns(splitting)) {
                steps.add(
                        Map.of(
                                "type",
                                "Split",
                                "pattern",
                                Map.of("Regex", pattern),
                                "behavior",
                                "Isolated",
                                "invert",
                                false));
            }
            steps.add(bytes);
            model.put("merges", header.texts(KEY + "merges"));
            all.putAll(
                    Map.of(
                            "pre_tokenizer",
                            Map.of("type", "Sequence", "pretokenizers", steps),
                            "decoder",
                            bytes));
        } else {
            boolean hasPrefix = header.flag(KEY + "add_space_prefix", true);
            model.putAll(
                    Map.of("merges", mergesByScore(), "byte_fallback", true, "fuse_unk", true));
            model.put(
                    "unk_token",
                    types.contains(UNKNOWN) ? pieces.get(types.indexOf(UNKNOWN)) : null);
            List<Object> steps =
                    List.of(
                            Map.of("type", "Prepend", "prepend", hasPrefix ? "▁" : ""),
                            replacing(" ", "▁"));
            all.put(
                    "normalizer",
                    Map.of("type", "Sequence", "normalizers", steps.subList(hasPrefix ? 0 : 1, 2)));
            Object strip =
                    Map.of("type", "Strip", "content", " ", "start", hasPrefix ? 1 : 0, "stop", 0);
            all.put(
                    "decoder",
                    Map.of(
                            "type",
                            "Sequence",
                            "decoders",
                            List.of(
                                    replacing("▁", " "),
                                    Map.of("type", "ByteFallback"),
                                    Map.of("type", "Fuse"),
                                    strip)));
        }
        boolean starts = header.flag(KEY + "add_bos_token", !isByteLevel || takesWholeWords);
        all.put(
                "post_processor",
                surrounding(
                        starts ? named("bos") : null,
                        header.flag(KEY + "add_eos_token", false) ? named("eos") : null));
        return all;
    }

    private static Object replacing(String old, String with) {
        return Map.of("type", "Replace", "pattern", Map.of("String", old), "content", with);
    }

    private List<String> patterns(String name) throws MalformedModelException {
        String signs = "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" + BLANKS;
        String cased =
                LEAD
                        + UPPER
                        + '*'
                        + LOWER
                        + "+%1$s|"
                        + LEAD
                        + UPPER
                        + '+'
                        + LOWER
                        + "*%1$s|%2$s| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|"
                        + BLANKS;
        return switch (name) {
            case "gpt-2" -> List.of(GPT2);
            case "smollm", "starcoder" -> List.of("\\p{N}", GPT2);
            case "llama-bpe", "llama3", "llama-v3", "smaug-bpe", "dbrx" ->
                    List.of(ENDINGS + '|' + LEAD + "\\p{L}+|\\p{N}{1,3}" + signs);
            case "qwen2", "deepseek-r1-qwen" ->
                    List.of(ENDINGS + '|' + LEAD + "\\p{L}+|\\p{N}" + signs);
            case "tekken" -> List.of(cased.formatted("", "\\p{N}"));
            case "gpt-4o" -> List.of(cased.formatted(ENDINGS + '?', "\\p{N}{1,3}"));
            default ->
                    throw header.refusal(
                            "Corten does not know how the tokenizer '" + name + "' splits text");
        };
    }

    private List<Object> added() throws MalformedModelException {
        // Phi-3's marks take the blanks that follow them.
        boolean strips = !isByteLevel && header.text("general.architecture", "").equals("phi3");
        return IntStream.range(0, pieces.size())
                .filter(id -> List.of(UNKNOWN, CONTROL, USER_DEFINED).contains(types.get(id)))
                .<Object>mapToObj(
                        id -> {
                            String piece = pieces.get(id);
                            return Map.of(
                                    "id",
                                    id,
                                    "content",
                                    piece,
                                    "special",
                                    types.get(id) != USER_DEFINED || ENDS.contains(piece),
                                    "normalized",
                                    false,
                                    "rstrip",
                                    strips && !piece.matches("<unk>|<s>|<\\|endoftext\\|>"));
                        })
                .toList();
    }

    /** SentencePiece joins the neighbours whose union has the best score. */
    private List<List<String>> mergesByScore() throws MalformedModelException {
        double[] scores = header.numbers(KEY + "scores");
        if (scores.length != pieces.size()) {
            throw header.refusal(
                    "its tokenizer has "
                            + pieces.size()
                            + " tokens, and "
                            + scores.length
                            + " scores for them");
        }
        List<List<String>> merges = new ArrayList<>();
        IntStream.range(0, pieces.size())
                .filter(id -> types.get(id) == 1 && pieces.get(id).length() <= LONGEST_MERGED)
                .boxed()
                .sorted(Comparator.comparingDouble(id -> -scores[id]))
                .map(pieces::get)
                .forEach(
                        piece -> {
                            for (int at = 1; at < piece.length(); at++) {
                                List<String> halves =
                                        List.of(piece.substring(0, at), piece.substring(at));
                                if (ids.keySet().containsAll(halves)) {
                                    merges.add(halves);
                                }
                            }
                        });
        return merges;
    }

    private Object surrounding(String start, String end) {
        List<Object> single =
                new ArrayList<>(List.of(Map.of("Sequence", Map.of("id", "A", "type_id", 0))));
        Map<String, Object> specials = new LinkedHashMap<>();
        for (boolean isStart : new boolean[] {true, false}) {
            String token = isStart ? start : end;
            if (token != null) {
                single.add(
                        isStart ? 0 : single.size(),
                        Map.of("SpecialToken", Map.of("id", token, "type_id", 0)));
                specials.put(
                        token,
                        Map.of(
                                "id",
                                token,
                                "ids",
                                List.of(ids.get(token)),
                                "tokens",
                                List.of(token)));
            }
        }
        List<Object> pair = new ArrayList<>(single);
        pair.add(Map.of("Sequence", Map.of("id", "B", "type_id", 1)));
        return Map.of(
                "type",
                "TemplateProcessing",
                "single",
                single,
                "pair",
                pair,
                "special_tokens",
                specials);
    }
}
