package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.huggingface.tokenizers.Encoding;
import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.ParameterStore;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;

import dev.corten.Corten;
import dev.corten.models.Precision;

import java.io.ByteArrayInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.BinaryOperator;
import java.util.function.Function;
import java.util.stream.IntStream;

/** A model with its tokenizer. Many threads may use it. */
public final class TextModel implements AutoCloseable {

    /** Enough for full speed, and few enough that a batch's activations stay small. */
    private static final int BATCH_TOKENS = 2048;

    /** Bounds the memory of tokens, which are sorted by length within such a window. */
    private static final int WINDOW_TEXTS = 4096;

    private final Model model = Model.newInstance("model", Corten.ENGINE_NAME);

    /** DJL's tokenizer would crash the process if it were closed during a call. */
    private final ReadWriteLock tokenizerLock = new ReentrantReadWriteLock();

    private HuggingFaceTokenizer tokenizer;

    private TextModel() {}

    /** Finishes the loading of something that owns a model. */
    public interface Setup<T> {
        T finish(TextModel model) throws IOException, MalformedModelException;
    }

    /** Leaves nothing open if a step fails. */
    public static <T> T load(
            Path folder, Precision precision, Map<String, String> options, Setup<T> setup)
            throws IOException, MalformedModelException {
        if (Files.isRegularFile(folder)) {
            throw new FileNotFoundException(folder + " is a file: give the model's folder");
        }
        Map<String, Object> all = new HashMap<>(options);
        all.put(Precision.OPTION, precision.name());
        TextModel loaded = new TextModel();
        try {
            loaded.model.load(folder, null, all);
            return setup.finish(loaded);
        } catch (IOException | MalformedModelException | RuntimeException e) {
            loaded.close();
            throw e;
        }
    }

    public TokenModel block() {
        return (TokenModel) model.getBlock();
    }

    public NDManager manager() {
        return model.getNDManager();
    }

    /** Opens a tokenizer that cuts text at the model's own limit, and returns that. */
    public int openCuttingTokenizer(ModelConfig sentenceSettings)
            throws IOException, MalformedModelException {
        double stated =
                WordPiece.settings(model.getModelPath())
                        .positive("model_max_length", block().maxTokens());
        int limit =
                (int)
                        Math.min(
                                block().maxTokens(),
                                sentenceSettings.positive("max_seq_length", stated));
        // The tokenizer's native code fails on a limit below its special tokens.
        if (limit < 5) {
            throw sentenceSettings.refusal(
                    "a limit of " + limit + " tokens leaves no room for text");
        }
        String length = Integer.toString(limit);
        openTokenizer(
                Map.of(
                        "padding",
                        "false",
                        "truncation",
                        "true",
                        "stride",
                        "0",
                        "maxLength",
                        length,
                        "modelMaxLength",
                        length));
        return limit;
    }

    public void openWholeTokenizer() throws IOException, MalformedModelException {
        openTokenizer(Map.of("padding", "false", "truncation", "false"));
    }

    private void openTokenizer(Map<String, String> options)
            throws IOException, MalformedModelException {
        Path folder = model.getModelPath();
        Path file = folder.resolve(WordPiece.TOKENIZER);
        boolean isDescribed = WordPiece.isNeeded(folder);
        if (!isDescribed && !Files.exists(file)) {
            throw new FileNotFoundException(file + " is missing");
        }
        byte[] json =
                isDescribed
                        ? WordPiece.describe(folder).getBytes(StandardCharsets.UTF_8)
                        : Files.readAllBytes(file);
        boolean keepsEnds =
                WordPiece.settings(folder).text("truncation_side", "right").equals("left");
        try {
            tokenizer =
                    HuggingFaceTokenizer.newInstance(
                            new ByteArrayInputStream(keepsEnds ? cuttingStarts(json) : json),
                            options);
        } catch (RuntimeException e) {
            throw new MalformedModelException(file + " is not a tokenizer: " + e.getMessage(), e);
        }
    }

    /** DJL has options for the rest of truncation, but not for its side. */
    private static byte[] cuttingStarts(byte[] json) {
        JsonObject description =
                JsonParser.parseString(new String(json, StandardCharsets.UTF_8)).getAsJsonObject();
        description.add(
                "truncation",
                JsonParser.parseString(
                        "{direction: Left, max_length: 512, strategy: LongestFirst, stride: 0}"));
        return description.toString().getBytes(StandardCharsets.UTF_8);
    }

    /** One unpaired surrogate would make DJL's tokenizer lose every emoji in the text. */
    public static String wellFormed(String text) {
        return new String(text.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8);
    }

    public <T> T withTokenizer(Function<HuggingFaceTokenizer, T> work) {
        Lock lock = tokenizerLock.readLock();
        lock.lock();
        try {
            if (tokenizer == null) {
                throw new IllegalStateException("the model is closed");
            }
            return work.apply(tokenizer);
        } finally {
            lock.unlock();
        }
    }

    /**
     * Runs texts in batches of similar length, and returns a row for each in the order given.
     *
     * @param finish makes (batch, values) from the model's first output and the attention mask
     */
    public float[][] run(
            List<String> texts,
            Function<List<String>, Encoding[]> encode,
            BinaryOperator<NDArray> finish) {
        int missing = new ArrayList<>(texts).indexOf(null);
        if (missing >= 0) {
            throw new NullPointerException("the text at index " + missing + " is null");
        }
        float[][] rows = new float[texts.size()][];
        for (int start = 0; start < rows.length; start += WINDOW_TEXTS) {
            Encoding[] window =
                    encode(
                            texts.subList(start, Math.min(rows.length, start + WINDOW_TEXTS)),
                            encode);
            List<Integer> order =
                    IntStream.range(0, window.length)
                            .boxed()
                            .sorted(Comparator.comparingInt(at -> -window[at].getIds().length))
                            .toList();
            for (int first = 0; first < window.length; ) {
                int length = Math.max(1, window[order.get(first)].getIds().length);
                List<Integer> batch =
                        order.subList(
                                first,
                                Math.min(
                                        window.length, first + Math.max(1, BATCH_TOKENS / length)));
                float[] values =
                        runBatch(batch.stream().map(at -> window[at]).toList(), length, finish);
                int width = values.length / batch.size();
                for (int row = 0; row < batch.size(); row++) {
                    rows[start + batch.get(row)] =
                            Arrays.copyOfRange(values, row * width, (row + 1) * width);
                }
                first += batch.size();
            }
        }
        return rows;
    }

    /**
     * The tokenizer spreads a list over every core, so under a limit it gets one text at a time.
     */
    private static Encoding[] encode(
            List<String> texts, Function<List<String>, Encoding[]> encode) {
        if (Corten.threads() >= Runtime.getRuntime().availableProcessors()) {
            return encode.apply(texts);
        }
        return texts.stream().map(text -> encode.apply(List.of(text))[0]).toArray(Encoding[]::new);
    }

    private float[] runBatch(List<Encoding> batch, int length, BinaryOperator<NDArray> finish) {
        try (NDManager temporaries = manager().newSubManager()) {
            NDList inputs = new NDList();
            for (Function<Encoding, long[]> part :
                    List.<Function<Encoding, long[]>>of(
                            Encoding::getIds, Encoding::getAttentionMask, Encoding::getTypeIds)) {
                inputs.add(
                        temporaries.create(
                                batch.stream()
                                        .map(part)
                                        .map(row -> Arrays.copyOf(row, length))
                                        .toArray(long[][]::new)));
            }
            NDArray output =
                    block().forward(new ParameterStore(temporaries, false), inputs, false).head();
            return finish.apply(output, inputs.get(1)).toFloatArray();
        }
    }

    @Override
    public void close() {
        tokenizerLock.writeLock().lock();
        try {
            if (tokenizer != null) {
                tokenizer.close();
                tokenizer = null;
            }
        } finally {
            tokenizerLock.writeLock().unlock();
        }
        model.close();
    }
}
