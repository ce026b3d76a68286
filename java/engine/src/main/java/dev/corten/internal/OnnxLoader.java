package dev.corten.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Block;
import ai.djl.translate.Translator;

import dev.corten.internal.files.ParamsFiles;
import dev.corten.internal.files.SavedWeights;
import dev.corten.internal.onnx.OnnxBlock;
import dev.corten.internal.onnx.OnnxSource;

import java.io.DataInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Loads one ONNX model: a file, a stream, or else the one that saved weights name.
 *
 * @param file null for the other two
 * @param stream null for the other two
 */
record OnnxLoader(Path file, InputStream stream) implements FolderLoader {

    static final String WANTS =
            "no .onnx file has the prefix, the model's name, the folder's name or the name 'model'";

    /**
     * Saved weights describe their model as this, their precision, a colon and the file's place.
     */
    private static final String KIND = "onnx:";

    /**
     * Options that would change what runs. Those that only tune ONNX Runtime have no meaning here.
     */
    private static final List<String> REFUSED =
            List.of(
                    "sessionOptions",
                    "customOpLibrary",
                    "ortDevice",
                    "profilerOutput",
                    "head",
                    "labels",
                    "dropout");

    static OnnxLoader of(InputStream stream) {
        return new OnnxLoader(null, stream);
    }

    /**
     * Returns null if a call of {@code load} means no ONNX model.
     *
     * @param hasRival whether another loader accepts the folder
     */
    static OnnxLoader find(
            Path path,
            Path folder,
            String prefix,
            String modelName,
            SavedWeights saved,
            boolean hasRival)
            throws IOException, MalformedModelException {
        boolean isFile = Files.isRegularFile(path);
        String picked = isFile ? path.getFileName().toString() : prefix;
        String settings = settingsOf(saved.file());
        if (settings.startsWith(KIND)
                && (saved.isNamed() && !isFile
                        || (picked == null
                                ? !namesAnother(folder, modelName, settings)
                                : picked.endsWith(".params")))) {
            return new OnnxLoader(null, null);
        }
        List<String> usual =
                Stream.concat(
                                Stream.of(modelName, String.valueOf(folder.getFileName())),
                                OnnxSource.USUAL_PLACES.stream()
                                        .map(place -> place.replace(".onnx", "")))
                        .toList();
        boolean rivalHasWeights =
                hasRival
                        && (saved.file() != null && !settings.startsWith(KIND)
                                || Stream.of("", ".index.json")
                                        .anyMatch(
                                                end ->
                                                        Files.exists(
                                                                folder.resolve(
                                                                        "model.safetensors"
                                                                                + end))));
        if (picked != null && picked.matches(".*\\.(params|safetensors|json)")
                || rivalHasWeights && (picked == null || usual.contains(picked))) {
            return null;
        }
        Path found =
                isFile
                        ? path
                        : (picked == null ? usual : List.of(picked))
                                .stream()
                                        .flatMap(name -> Stream.of(name, name + ".onnx"))
                                        .map(folder::resolve)
                                        .filter(Files::isRegularFile)
                                        .findFirst()
                                        .orElse(null);
        if (found == null && picked != null && picked.endsWith(".onnx")) {
            throw new FileNotFoundException(folder.resolve(picked) + " does not exist");
        }
        return found == null || rivalHasWeights && !found.toString().endsWith(".onnx")
                ? null
                : new OnnxLoader(found, null);
    }

    /**
     * Whether the model's name is that of a file other than the one that the saved weights are of.
     */
    private static boolean namesAnother(Path folder, String modelName, String settings)
            throws IOException, MalformedModelException {
        Path named = folder.resolve(modelName.endsWith(".onnx") ? modelName : modelName + ".onnx");
        Path graph = Description.read(folder, settings).graph;
        return Files.isRegularFile(named)
                && (!Files.exists(graph) || Files.mismatch(named, graph) >= 0);
    }

    private static String settingsOf(Path saved) throws IOException {
        try {
            return saved == null
                    ? ""
                    : ParamsFiles.read(
                            saved,
                            (header, in) ->
                                    header.properties().getOrDefault(CortenModel.SETTINGS, ""));
        } catch (MalformedModelException e) {
            // Whoever reads the file next says what is wrong with it.
            return "";
        }
    }

    boolean isSaved() {
        return file == null && stream == null;
    }

    @Override
    public boolean accepts(Path folder) {
        return true;
    }

    @Override
    public String wants() {
        return WANTS;
    }

    @Override
    public boolean recognizes(DataInputStream parameters) throws IOException {
        return OnnxBlock.begins(parameters);
    }

    @Override
    public FolderModel load(Path folder, NDManager manager, Map<String, ?> options, Saved saved)
            throws IOException, MalformedModelException {
        for (String option : REFUSED) {
            if (options.get(option) != null) {
                throw new IllegalArgumentException(
                        "the option " + option + " does not apply to an ONNX model in Corten");
            }
        }
        Object given = options.get("precision");
        String precision = given == null ? null : given.toString().toLowerCase(Locale.ROOT);
        if (saved == null) {
            OnnxSource source = file == null ? OnnxSource.of(stream) : OnnxSource.of(file);
            return new Loaded(
                    OnnxBlock.load(
                            source, precision == null ? OnnxBlock.AS_STORED : precision, manager),
                    manager);
        }
        Description stated = Description.read(folder, saved.settings());
        if (!Files.isRegularFile(stated.graph)) {
            throw new FileNotFoundException(
                    stated.graph + " is missing, which has the graph of the saved weights");
        }
        OnnxBlock block = OnnxBlock.load(OnnxSource.of(stated.graph), stated.precision, manager);
        Loaded loaded = new Loaded(block, manager);
        saved.readInto(loaded);
        block.storeIn(precision == null ? stated.precision : precision);
        return loaded;
    }

    private record Description(String precision, Path graph) {

        static Description read(Path folder, String settings) throws MalformedModelException {
            String[] parts = settings.split(":", 3);
            if (parts.length < 3
                    || !folder.resolve(parts[2]).normalize().startsWith(folder.normalize())) {
                throw new MalformedModelException(
                        "the saved weights name no graph in " + folder + ": " + settings);
            }
            return new Description(parts[1], folder.resolve(parts[2]));
        }
    }

    private record Loaded(OnnxBlock onnx, NDManager manager) implements FolderModel {

        @Override
        public Block block() {
            return onnx;
        }

        @Override
        public void readWhole(DataInputStream parameters)
                throws IOException, MalformedModelException {
            onnx.loadParameters(manager, parameters);
        }

        @Override
        public String describeIn(Path folder) throws IOException {
            return KIND + onnx.precision() + ':' + onnx.copyGraphInto(folder);
        }

        @Override
        public boolean isDescribedIn(Path folder, String settings)
                throws IOException, MalformedModelException {
            return settings.startsWith(KIND + onnx.precision() + ':')
                    && onnx.isOf(Description.read(folder, settings).graph);
        }

        @Override
        public void checkFor(Map<String, String> arguments) {
            // Its translators read no files of the model's.
        }

        @Override
        public <I, O> Translator<I, O> serve(
                Translator<I, O> given, Map<String, String> arguments, boolean isWrapped) {
            return given;
        }
    }
}
