package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.ParameterStore;

import dev.corten.Corten;
import dev.corten.internal.files.ParamsFiles;
import dev.corten.internal.onnx.OnnxBlock;
import dev.corten.models.Precision;
import dev.corten.models.internal.architectures.Architecture;
import dev.corten.models.internal.architectures.LoadOptions;
import dev.corten.models.internal.architectures.OnnxEncoder;
import dev.corten.models.internal.checkpoints.GgufFile;
import dev.corten.models.internal.checkpoints.ModelFolder;
import dev.corten.models.internal.text.Pretrained;
import dev.corten.models.internal.text.RowTask;
import dev.corten.models.internal.text.SentenceModules;
import dev.corten.models.internal.text.TextSettings;
import dev.corten.models.internal.text.Tokens;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** A model that one of the text classes owns. Many threads may use it. */
public final class TextModel implements AutoCloseable {

    /** Enough for full speed, and few enough that a batch's activations stay small. */
    private static final int BATCH_TOKENS = 2048;

    /** Bounds the memory of tokens, which are sorted by length within such a window. */
    private static final int WINDOW_TEXTS = 4096;

    private final Model model;
    private Pretrained<?> pretrained;

    private TextModel(Model model) {
        this.model = model;
    }

    /** Finishes the loading of something that owns a model. */
    public interface Setup<T> {
        T finish(TextModel model) throws IOException, MalformedModelException;
    }

    /**
     * Leaves nothing open if a step fails.
     *
     * @param precision null for float32, or for that of weights which were saved in the folder
     */
    public static <T> T load(
            Path folder, Precision precision, Map<String, String> options, Setup<T> setup)
            throws IOException, MalformedModelException {
        return load(folder, null, precision, options, setup);
    }

    /**
     * Where Corten lacks the architecture or the folder its weights, the folder's ONNX file serves.
     */
    public static <T> T loadEncoder(
            Path folder, Precision precision, Map<String, String> options, Setup<T> setup)
            throws IOException, MalformedModelException {
        Path graph = Files.isDirectory(folder) ? OnnxEncoder.fileIn(folder) : null;
        return load(folder, graph, precision, graph == null ? options : Map.of(), setup);
    }

    private static <T> T load(
            Path folder,
            Path graph,
            Precision precision,
            Map<String, String> options,
            Setup<T> setup)
            throws IOException, MalformedModelException {
        if (Files.isRegularFile(folder)
                && !GgufFile.isOne(folder)
                && !folder.getFileName().toString().matches("model\\.safetensors|.*\\.params")) {
            throw new FileNotFoundException(
                    folder + " is a file: give the model's folder, or its weights");
        }
        Map<String, Object> all = new HashMap<>(options);
        all.put(Precision.OPTION, precision);
        // As with Criteria, the folder's name picks among saved weights.
        String name = String.valueOf(folder.toAbsolutePath().getFileName());
        TextModel loaded = new TextModel(Model.newInstance(name, Corten.ENGINE_NAME));
        try {
            boolean takesGraph = graph != null && ParamsFiles.lastEpochs(folder).isEmpty();
            loaded.model.load(takesGraph ? graph : folder, null, all);
            if (loaded.model.getBlock() instanceof OnnxBlock onnx) {
                ModelFolder files = ModelFolder.read(folder);
                loaded.pretrained =
                        new Pretrained<>(
                                files,
                                OnnxEncoder.of(onnx, files, loaded.manager()),
                                loaded.manager());
            } else {
                loaded.pretrained = LoadedFolder.in(loaded.model);
            }
            return setup.finish(loaded);
        } catch (IOException | MalformedModelException | RuntimeException e) {
            loaded.close();
            throw e;
        }
    }

    /** Refuses a folder whose settings for text Corten cannot honour. It needs no weights. */
    public static void check(Path path) throws IOException, MalformedModelException {
        ModelFolder folder = ModelFolder.read(path);
        SentenceModules.checkTypes(folder);
        new TextSettings(folder, Architecture.maxTokens(folder.config())).readTokenizer().close();
    }

    /** As {@link #check}, for what no ONNX file can stand in for. */
    public static void checkArchitecture(Path path) throws IOException, MalformedModelException {
        Architecture.read(ModelFolder.read(path).config(), LoadOptions.NONE);
        check(path);
    }

    public Pretrained<?> pretrained() {
        return pretrained;
    }

    public NDManager manager() {
        return model.getNDManager();
    }

    /** Runs texts in batches of similar length, and returns a row for each in the order given. */
    public <I> float[][] run(RowTask<I> task, List<I> inputs) {
        float[][] rows = new float[inputs.size()][];
        for (int start = 0; start < rows.length; start += WINDOW_TEXTS) {
            List<Tokens> window =
                    task.encode(inputs.subList(start, Math.min(rows.length, start + WINDOW_TEXTS)));
            List<Integer> order =
                    IntStream.range(0, window.size())
                            .boxed()
                            .sorted(Comparator.comparingInt(at -> -window.get(at).length()))
                            .toList();
            for (int first = 0; first < order.size(); ) {
                int length = Math.max(1, window.get(order.get(first)).length());
                List<Integer> batch =
                        order.subList(
                                first,
                                Math.min(order.size(), first + Math.max(1, BATCH_TOKENS / length)));
                List<float[]> values = runBatch(task, batch.stream().map(window::get).toList());
                for (int row = 0; row < batch.size(); row++) {
                    rows[start + batch.get(row)] = values.get(row);
                }
                first += batch.size();
            }
        }
        return rows;
    }

    private List<float[]> runBatch(RowTask<?> task, List<Tokens> batch) {
        try (NDManager temporaries = manager().newSubManager()) {
            NDList inputs = task.tokenizer().batch(temporaries, batch);
            ParameterStore store = new ParameterStore(temporaries, false);
            return RowTask.rows(
                    task.finish(
                            pretrained.block().forward(store, inputs, false).head(),
                            inputs.get(1)));
        }
    }

    @Override
    public void close() {
        model.close();
    }
}
