package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDManager;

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
import dev.corten.models.internal.text.SentenceModules;
import dev.corten.models.internal.text.TextSettings;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/** A model that one of the text classes owns. Many threads may use it. */
public final class TextModel implements AutoCloseable {

    private final Model model;
    private Pretrained<?> pretrained;
    private RowBatches batches;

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
            loaded.model.load(weightsOf(folder, graph), null, all);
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
            loaded.batches = new RowBatches(loaded.pretrained.block(), loaded.manager());
            return setup.finish(loaded);
        } catch (IOException | MalformedModelException | RuntimeException e) {
            loaded.close();
            throw e;
        }
    }

    /** Saved weights come before the ones that they were tuned from. */
    private static Path weightsOf(Path folder, Path graph) throws IOException {
        if (Files.isDirectory(folder) && !ParamsFiles.lastEpochs(folder).isEmpty()) {
            return folder;
        }
        return graph != null ? graph : GgufFile.inPlaceOf(folder);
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

    public RowBatches batches() {
        return batches;
    }

    @Override
    public void close() {
        model.close();
    }
}
