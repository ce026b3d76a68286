package dev.corten.internal;

import ai.djl.BaseModel;
import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.training.Trainer;
import ai.djl.training.TrainingConfig;
import ai.djl.training.initializer.Initializer;
import ai.djl.translate.Translator;
import ai.djl.util.Pair;
import ai.djl.util.PairList;

import dev.corten.internal.files.ParamsFiles;
import dev.corten.internal.files.SavedWeights;
import dev.corten.internal.onnx.OnnxBlock;
import dev.corten.internal.training.CortenTrainer;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.ServiceLoader;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * A model: an ONNX file, a Hugging Face folder, or a block built in Java with its {@code .params}
 * file.
 */
public final class CortenModel extends BaseModel implements CortenTrainer.Replacing {

    /** The property of a {@code .params} file that says where its model's settings are. */
    static final String SETTINGS = "corten.settings";

    private static final String EPOCH = "Epoch";

    /** What was last read from a folder, and the owner of its weights. */
    private FolderModel folder;

    private NDManager folderWeights;

    /**
     * Why that block lacks the weights that were saved in its folder, or null. It may still become
     * part of the block that they fit, so this is an error only if it is used as it is.
     */
    private String passedOver;

    /** The properties that the program set, such as Criteria's arguments, and no file did. */
    private final Map<String, String> arguments = new ConcurrentHashMap<>();

    private volatile int replacements;

    CortenModel(String name, NDManager manager) {
        super(name);
        this.manager = manager;
        manager.setName("model " + name);
        dataType = DataType.FLOAT32;
    }

    @Override
    public void setProperty(String key, String value) {
        super.setProperty(key, value);
        arguments.put(key, value);
    }

    private boolean isOfFolder() {
        return folder != null && block == folder.block();
    }

    /** Returns null unless the model's block is the one that it read from a folder. */
    public FolderModel folderModel() throws MalformedModelException {
        if (isOfFolder() && passedOver != null) {
            throw new MalformedModelException(passedOver);
        }
        return isOfFolder() ? folder : null;
    }

    @Override
    public void load(Path path, String prefix, Map<String, ?> given)
            throws IOException, MalformedModelException {
        if (!Files.exists(path)) {
            throw new FileNotFoundException("the model " + path + " does not exist");
        }
        Path absolute = path.toAbsolutePath();
        setModelDir(Files.isDirectory(absolute) ? absolute : absolute.getParent());
        Map<String, ?> options = given == null ? Map.of() : given;
        List<FolderLoader> loaders =
                ServiceLoader.load(FolderLoader.class, getClass().getClassLoader()).stream()
                        .map(ServiceLoader.Provider::get)
                        .toList();
        Path named =
                prefix == null || Files.isRegularFile(absolute)
                        ? absolute
                        : modelDir.resolve(prefix);
        for (FolderLoader ofFile : loaders) {
            if ((block == null || isOfFolder()) && ofFile.acceptsFile(named)) {
                loadFolder(ofFile, named, SavedWeights.NONE, true, options);
                wasLoaded = true;
                return;
            }
        }
        SavedWeights saved = SavedWeights.find(absolute, modelDir, prefix, modelName, options);
        FolderLoader loader =
                loaders.stream().filter(each -> each.accepts(modelDir)).findFirst().orElse(null);
        OnnxLoader onnx =
                block == null || isOfFolder()
                        ? OnnxLoader.find(
                                absolute, modelDir, prefix, modelName, saved, loader != null)
                        : null;
        if (onnx != null
                && !(block != null && onnx.isSaved() && keepsBlock(saved.file(), options))) {
            loadFolder(onnx, modelDir, onnx.isSaved() ? saved : SavedWeights.NONE, true, options);
        } else if (block != null
                && (!isOfFolder()
                        || onnx != null
                        || saved.isNamed()
                                && (loader == null || keepsBlock(saved.file(), options)))) {
            if (saved.isNamed()) {
                ParamsFiles.read(saved.file(), this::takeOver);
            } else if (SavedWeights.areWanted(options)) {
                throw SavedWeights.missing(
                        modelDir, prefix == null ? modelName : prefix, saved.names());
            }
        } else if (loader == null) {
            refuseFolder(loaders, saved);
        } else {
            saved.checkPicksSomething(absolute, modelDir, prefix, modelName);
            loadFolder(
                    loader,
                    modelDir,
                    saved,
                    saved.isNamed() && (prefix != null || !Files.isDirectory(absolute)),
                    options);
        }
        wasLoaded = true;
    }

    /**
     * Saved weights go into the block that is there, which a trainer may hold, if they are its own.
     */
    private boolean keepsBlock(Path file, Map<String, ?> options)
            throws IOException, MalformedModelException {
        String settings = ParamsFiles.read(file, (header, in) -> header.properties().get(SETTINGS));
        return Set.of("epoch", "hasParameter").containsAll(options.keySet())
                && (settings == null || folder.isDescribedIn(modelDir, settings));
    }

    private static MalformedModelException needsBlock(String reason) {
        return new MalformedModelException(
                reason + ": call setBlock first, with the block that was saved");
    }

    private void loadFolder(
            FolderLoader loader,
            Path source,
            SavedWeights saved,
            boolean isPicked,
            Map<String, ?> options)
            throws IOException, MalformedModelException {
        Path file = saved.file();
        ParamsFiles.Header header =
                file == null
                        ? null
                        : ParamsFiles.read(
                                file, (found, in) -> loader.recognizes(in) ? found : null);
        MalformedModelException unread = header == null ? unread(saved) : null;
        if (unread != null && isPicked) {
            throw unread;
        }
        NDManager weights = manager.newSubManager();
        try {
            FolderModel loaded =
                    loader.load(
                            source,
                            weights,
                            options,
                            header == null ? null : new SavedFile(file, header));
            loaded.checkFor(arguments);
            if (header != null) {
                adopt(header);
            }
            if (folderWeights != null) {
                folderWeights.close();
            }
            folder = loaded;
            block = loaded.block();
            folderWeights = weights;
            passedOver = unread == null ? null : unread.getMessage();
        } catch (FileNotFoundException e) {
            // The folder may have no other weights.
            if (unread != null) {
                throw new MalformedModelException(unread.getMessage(), e);
            }
            throw e;
        } finally {
            if (folderWeights != weights) {
                weights.close();
            }
        }
    }

    /** Why saved weights were not read, or null if there are none. */
    private MalformedModelException unread(SavedWeights saved) {
        if (saved.file() != null) {
            return needsBlock(saved.file() + " is not of the folder's own block");
        }
        return saved.names().isEmpty()
                ? null
                : new MalformedModelException(
                        modelDir
                                + " has weights saved as "
                                + saved.names()
                                + ": name one as the prefix or the model's name, or set the"
                                + " option hasParameter=false for those that it came with");
    }

    private record SavedFile(Path file, ParamsFiles.Header header) implements FolderLoader.Saved {

        @Override
        public String settings() {
            return header.properties().get(SETTINGS);
        }

        @Override
        public long bytes() throws IOException {
            return Files.size(file);
        }

        @Override
        public void readInto(FolderModel model) throws IOException, MalformedModelException {
            ParamsFiles.read(
                    file,
                    (same, in) -> {
                        model.readWhole(in);
                        return null;
                    });
        }
    }

    private void refuseFolder(List<FolderLoader> loaders, SavedWeights saved)
            throws IOException, MalformedModelException {
        if (saved.file() != null || !saved.names().isEmpty()) {
            throw needsBlock(
                    modelDir + " has .params files, and nothing that describes their block");
        }
        List<String> lacks = new ArrayList<>(loaders.stream().map(FolderLoader::wants).toList());
        lacks.add(OnnxLoader.WANTS);
        String message = "cannot load " + modelDir + ": " + String.join(", and ", lacks);
        if (loaders.isEmpty() && Files.exists(modelDir.resolve("config.json"))) {
            throw new MalformedModelException(
                    message + ". Add dev.corten:corten-models for a Hugging Face model");
        }
        throw new FileNotFoundException(message);
    }

    @Override
    public void load(InputStream given, Map<String, ?> options)
            throws IOException, MalformedModelException {
        try (InputStream in = new BufferedInputStream(given)) {
            boolean isParams = ParamsFiles.beginsAsOne(in);
            if (block == null && isParams) {
                throw needsBlock("the stream holds a .params file");
            }
            if (block == null || !isParams && block instanceof OnnxBlock) {
                loadFolder(
                        OnnxLoader.of(in),
                        modelDir,
                        SavedWeights.NONE,
                        true,
                        options == null ? Map.of() : options);
            } else {
                ParamsFiles.read(in, this::takeOver);
            }
        }
        wasLoaded = true;
    }

    private Void takeOver(ParamsFiles.Header header, DataInputStream parameters)
            throws IOException, MalformedModelException {
        if (isOfFolder()) {
            folder.readWhole(parameters);
        } else {
            block.loadParameters(manager, parameters);
        }
        adopt(header);
        passedOver = null;
        return null;
    }

    private void adopt(ParamsFiles.Header header) {
        dataType = header.dataType();
        inputData = header.inputs();
        properties.putAll(header.properties());
        properties.remove(SETTINGS);
        // Otherwise the next save would replace the file that was just read.
        arguments.remove(EPOCH);
        replacements++;
    }

    @Override
    public int replacements() {
        return replacements;
    }

    @Override
    public void save(Path path, String given) throws IOException {
        if (block == null || !block.isInitialized()) {
            throw new IllegalStateException(
                    "a model needs weights to save: load it, or initialize its block first");
        }
        String name = given == null || given.isEmpty() ? modelName : given;
        if (!Files.isDirectory(path)) {
            Files.createDirectories(path);
        }
        String stated = arguments.get(EPOCH);
        int epoch =
                stated == null
                        ? ParamsFiles.lastEpochs(path).getOrDefault(name, -1) + 1
                        : Integer.parseInt(stated);
        Map<String, String> saved = new TreeMap<>(properties);
        if (isOfFolder()) {
            saved.put(SETTINGS, folder.describeIn(path));
        }
        saved.computeIfPresent(EPOCH, (key, older) -> Integer.toString(epoch));
        inputData = block.describeInput();
        ParamsFiles.write(
                ParamsFiles.path(path, name, epoch),
                new ParamsFiles.Header(name, dataType, inputData, saved),
                block);
        modelDir = path.toAbsolutePath();
    }

    @Override
    public void cast(DataType type) {
        checkUsable("cast");
        Casting.cast(block, type);
        replacements++;
        dataType = type.isFloating() ? type : DataType.FLOAT32;
    }

    @Override
    public void quantize() {
        cast(DataType.INT8);
    }

    private void checkUsable(String purpose) {
        if (block == null) {
            throw new IllegalStateException(
                    "a model needs a block to " + purpose + ": call setBlock or load first");
        }
        if (isOfFolder() && passedOver != null) {
            throw new IllegalStateException(passedOver);
        }
    }

    @Override
    public <I, O> Predictor<I, O> newPredictor(Translator<I, O> translator, Device device) {
        if (block != null) {
            Freezing.freeze(block);
        }
        if (block == null || folder == null || !contains(block, folder.block())) {
            return super.newPredictor(translator, device);
        }
        checkUsable("predict");
        return super.newPredictor(folder.serve(translator, arguments, !isOfFolder()), device);
    }

    private static boolean contains(Block whole, Block part) {
        return whole == part
                || whole.getChildren().values().stream().anyMatch(child -> contains(child, part));
    }

    @Override
    public Trainer newTrainer(TrainingConfig config) {
        checkUsable("train");
        for (Pair<Initializer, Predicate<Parameter>> choice : config.getInitializers()) {
            if (choice.getKey() != null && choice.getValue() != null) {
                block.setInitializer(choice.getKey(), choice.getValue());
            }
        }
        // DJL does not mark the arrays that it reads from a file. Frozen parameters stay frozen.
        for (Parameter parameter : block.getParameters().values()) {
            if (parameter.isInitialized() && parameter.requiresGradient()) {
                parameter.getArray().setRequiresGradient(true);
            }
        }
        return new CortenTrainer(this, config);
    }

    @Override
    public String[] getArtifactNames() {
        if (modelDir == null) {
            return new String[0];
        }
        try (Stream<Path> files = Files.walk(modelDir)) {
            return files.filter(Files::isRegularFile)
                    .map(file -> modelDir.relativize(file).toString())
                    .filter(name -> !name.endsWith(".params") && !name.endsWith(".safetensors"))
                    .sorted()
                    .toArray(String[]::new);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Asks the block, where DJL would run it on inputs whose sizes may be unknown. */
    @Override
    public PairList<String, Shape> describeOutput() {
        if (block instanceof OnnxBlock onnx) {
            return onnx.describeOutput();
        }
        PairList<String, Shape> outputs = new PairList<>();
        for (Shape shape : block.getOutputShapes(describeInput().valueArray(new Shape[0]))) {
            outputs.add("output" + outputs.size(), shape);
        }
        return outputs;
    }
}
