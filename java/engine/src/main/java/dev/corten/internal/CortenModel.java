package dev.corten.internal;

import ai.djl.BaseModel;
import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.training.Trainer;
import ai.djl.training.TrainingConfig;
import ai.djl.training.initializer.Initializer;
import ai.djl.util.Pair;
import ai.djl.util.PairList;
import ai.djl.util.Utils;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.ServiceLoader;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** A model: a Hugging Face folder, or a block built in Java with its {@code .params} file. */
final class CortenModel extends BaseModel {

    /** The block that was last read from a folder, and the owner of its weights. */
    private Block folderBlock;

    private NDManager folderWeights;

    CortenModel(String name, NDManager manager) {
        super(name);
        this.manager = manager;
        manager.setName("model " + name);
        dataType = DataType.FLOAT32;
    }

    @Override
    public void load(Path path, String prefix, Map<String, ?> options)
            throws IOException, MalformedModelException {
        if (!Files.exists(path)) {
            throw new FileNotFoundException("the model folder " + path + " does not exist");
        }
        Path absolute = path.toAbsolutePath();
        setModelDir(Files.isDirectory(absolute) ? absolute : absolute.getParent());
        boolean hasParams =
                Utils.getCurrentEpoch(modelDir, prefix == null ? modelName : prefix) >= 0;
        if (block == null || block == folderBlock && !hasParams) {
            checkNamesTheFolder(absolute, prefix);
            loadFolder(options == null ? Map.of() : options);
        } else {
            loadBlock(prefix == null ? modelName : prefix, options);
        }
        wasLoaded = true;
    }

    /**
     * A folder has one set of weights, so a path or a prefix that picks others cannot be honoured.
     */
    private void checkNamesTheFolder(Path path, String prefix) throws MalformedModelException {
        String picked = Files.isDirectory(path) ? prefix : path.getFileName().toString();
        List<String> meanTheFolder =
                List.of(
                        modelName,
                        "model",
                        "model.safetensors",
                        "config.json",
                        String.valueOf(modelDir.getFileName()));
        if (picked != null && !meanTheFolder.contains(picked)) {
            throw new MalformedModelException(
                    "cannot pick '"
                            + picked
                            + "' in "
                            + modelDir
                            + ": a Hugging Face folder is read from model.safetensors, and a"
                            + " .params file needs setBlock first");
        }
    }

    private void loadFolder(Map<String, ?> options) throws IOException, MalformedModelException {
        FolderLoader loader =
                ServiceLoader.load(FolderLoader.class, getClass().getClassLoader())
                        .findFirst()
                        .orElseThrow(
                                () ->
                                        new MalformedModelException(
                                                "cannot load "
                                                        + modelDir
                                                        + ": add dev.corten:corten-models for a"
                                                        + " Hugging Face model, or call setBlock"
                                                        + " first for a .params file"));
        NDManager weights = manager.newSubManager();
        try {
            block = loader.load(modelDir, weights, options);
        } catch (IOException | MalformedModelException | RuntimeException e) {
            weights.close();
            throw e;
        }
        if (folderWeights != null) {
            folderWeights.close();
        }
        folderBlock = block;
        folderWeights = weights;
    }

    @Override
    public void load(InputStream parameters, Map<String, ?> options)
            throws IOException, MalformedModelException {
        if (block == null) {
            throw new MalformedModelException(
                    "a stream can only hold a .params file: call setBlock first");
        }
        readParameters(parameters, options);
        wasLoaded = true;
    }

    /** DJL passes over a file that is not its own, which would leave the block without weights. */
    @Override
    protected boolean readParameters(InputStream parameters, Map<String, ?> options)
            throws IOException, MalformedModelException {
        boolean isParams;
        try {
            isParams = super.readParameters(parameters, options);
        } catch (IllegalArgumentException | NegativeArraySizeException | OutOfMemoryError e) {
            // DJL allocates whatever sizes the file claims.
            throw new MalformedModelException("the .params file is damaged or too large: " + e, e);
        }
        if (!isParams) {
            throw new MalformedModelException(
                    "not a DJL .params file: it does not start with DJL@");
        }
        return true;
    }

    @Override
    public Trainer newTrainer(TrainingConfig config) {
        if (block == null) {
            throw new IllegalStateException(
                    "a model needs a block to train: call setBlock or load first");
        }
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
        return new Trainer(this, config);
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
        PairList<String, Shape> outputs = new PairList<>();
        for (Shape shape : block.getOutputShapes(describeInput().valueArray(new Shape[0]))) {
            outputs.add("output" + outputs.size(), shape);
        }
        return outputs;
    }
}
