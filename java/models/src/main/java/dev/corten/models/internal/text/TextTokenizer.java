package dev.corten.models.internal.text;

import ai.djl.MalformedModelException;
import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;

import dev.corten.Corten;
import dev.corten.internal.bridge.NativeText;
import dev.corten.internal.lifetimes.NativeObject;
import dev.corten.models.internal.checkpoints.GgufFile;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.checkpoints.UnsupportedSettingException;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** A model's tokenizer, in the native library. Many threads may use it. */
public final class TextTokenizer implements AutoCloseable {

    /** Bounds the native copies of one call's texts. */
    private static final int TEXTS_AT_ONCE = 512;

    private final NativeObject tokenizer;
    private final long padding;

    private TextTokenizer(long handle) {
        tokenizer = new NativeObject("the model", handle);
        padding = Math.max(0, specialId("pad_token"));
    }

    static boolean isIn(ModelFolder folder) {
        return Stream.of(ModelFolder.TOKENIZER, "vocab.txt", "merges.txt")
                .anyMatch(name -> folder.encoderFile(name) != null);
    }

    /**
     * Reads the folder's tokenizer.
     *
     * @param overrides a JSON object of settings that replace the folder's
     */
    static TextTokenizer read(ModelFolder folder, String overrides, boolean lowercases)
            throws IOException, MalformedModelException {
        if (!isIn(folder) && GgufFile.isOne(folder.path())) {
            throw new MalformedModelException(folder.path() + " holds no tokenizer");
        }
        if (!isIn(folder)) {
            throw new FileNotFoundException(
                    folder.encoderFolder().resolve(ModelFolder.TOKENIZER) + " is missing");
        }
        String[] names =
                Stream.concat(Stream.of(ModelConfig.FILE), ModelFolder.TOKENIZER_FILES.stream())
                        .filter(name -> folder.encoderFile(name) != null)
                        .toArray(String[]::new);
        byte[][] contents = Stream.of(names).map(folder::encoderFile).toArray(byte[][]::new);
        Engine.getEngine(Corten.ENGINE_NAME);
        try {
            return new TextTokenizer(
                    NativeText.newTokenizer(names, contents, overrides, lowercases));
        } catch (EngineException e) {
            throw new MalformedModelException(folder.encoderFolder() + ": " + e.getMessage(), e);
        } catch (IllegalArgumentException e) {
            throw new UnsupportedSettingException(folder.encoderFolder() + ": " + e.getMessage());
        }
    }

    /** Each row has at most this many tokens. Without second texts there are no pairs. */
    public List<Tokens> encode(List<String> firsts, List<String> seconds, int limit) {
        checkPresent(firsts);
        if (seconds != null) {
            checkPresent(seconds);
        }
        List<Tokens> rows = new ArrayList<>();
        while (rows.size() < firsts.size()) {
            int end = Math.min(firsts.size(), rows.size() + TEXTS_AT_ONCE);
            String[] some = firsts.subList(rows.size(), end).toArray(String[]::new);
            String[] others =
                    seconds == null
                            ? null
                            : seconds.subList(rows.size(), end).toArray(String[]::new);
            rows.addAll(
                    Tokens.unpack(
                            tokenizer.use(
                                    handle -> NativeText.encode(handle, some, others, limit))));
        }
        return rows;
    }

    public Tokens encode(String text, int limit) {
        return encode(List.of(text), null, limit).get(0);
    }

    /** Pairs a question with overlapping windows that cover its whole context. */
    public List<Tokens> encodeWindows(String question, String context, int limit, int overlap) {
        String[] pair = {question, context};
        return Tokens.unpack(
                tokenizer.use(handle -> NativeText.encodeWindows(handle, pair, limit, overlap)));
    }

    /**
     * Runs a chat template on a JSON object of variables, in which special tokens stay text.
     * Returns null if there are far more tokens than the limit.
     */
    public long[] encodeChat(String template, String variables, int limit) {
        LocalDateTime now = LocalDateTime.now();
        long[] time = {
            now.getYear(),
            now.getMonthValue(),
            now.getDayOfMonth(),
            now.getHour(),
            now.getMinute(),
            now.getSecond()
        };
        // This replaces half a surrogate pair, which the native side could not read.
        String whole = variables.replaceAll("\\p{Cs}", "\uFFFD");
        long[] ids =
                tokenizer.use(
                        handle -> NativeText.encodeChat(handle, template, whole, time, limit));
        return ids.length == 1 && ids[0] < 0 ? null : ids;
    }

    /**
     * Makes the tokens ready for JSON schemas, for a model with so many logits and this end token.
     */
    public NativeObject newVocabulary(int size, long end) {
        return new NativeObject(
                "the model", tokenizer.use(handle -> NativeText.newVocabulary(handle, size, end)));
    }

    public static void checkPresent(List<String> texts) {
        int missing = new ArrayList<>(texts).indexOf(null);
        if (missing >= 0) {
            throw new NullPointerException("the text at index " + missing + " is null");
        }
    }

    /** Returns a model's three named inputs, padded at the end. */
    public NDList batch(NDManager manager, List<Tokens> rows) {
        return Tokens.batch(manager, rows, padding, false);
    }

    /** As {@link #batch}, but padded at the side that the settings name. */
    public NDList batchAsSet(NDManager manager, List<Tokens> rows) {
        return Tokens.batch(manager, rows, padding, tokenizer.use(NativeText::padsStarts));
    }

    public String decode(long[] ids, boolean skipsSpecial) {
        return tokenizer.use(handle -> NativeText.decode(handle, ids, skipsSpecial));
    }

    /** A token as the vocabulary spells it. */
    public String piece(long id) {
        return tokenizer.use(handle -> NativeText.piece(handle, id));
    }

    public String join(List<String> pieces) {
        return tokenizer.use(handle -> NativeText.join(handle, pieces.toArray(String[]::new)));
    }

    /** Whether a piece inside a word is spelled with a prefix. */
    public boolean marksInnerPieces() {
        return tokenizer.use(NativeText::marksInnerPieces);
    }

    /** The id of the token with a role such as {@code mask_token}, or -1. */
    public long specialId(String role) {
        return tokenizer.use(handle -> NativeText.specialId(handle, role));
    }

    /** The {@code tokenizer.json} that a folder lacks, if Corten can read its earlier files. */
    public static Optional<String> missingDescription(ModelFolder folder)
            throws IOException, MalformedModelException {
        if (!isIn(folder) || folder.encoderFile(ModelFolder.TOKENIZER) != null) {
            return Optional.empty();
        }
        try (TextTokenizer read = read(folder, "{}", false)) {
            return Optional.of(read.tokenizer.use(NativeText::describe));
        } catch (UnsupportedSettingException e) {
            // It is refused if it is ever needed.
            return Optional.empty();
        }
    }

    @Override
    public void close() {
        tokenizer.close();
    }
}
