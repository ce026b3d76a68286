package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.AbstractBlock;
import ai.djl.training.ParameterStore;
import ai.djl.util.Pair;
import ai.djl.util.PairList;

import dev.corten.internal.onnx.OnnxBlock;
import dev.corten.internal.onnx.OnnxSource;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.checkpoints.ModelConfig;
import dev.corten.models.internal.checkpoints.ModelFolder;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;

/** An exported transformer, behind the inputs and the output of Corten's own encoders. */
public final class OnnxEncoder extends AbstractBlock implements TextBlock {

    /** What sentence-transformers' export makes of its own modules. */
    private static final String POOLED = "sentence_embedding";

    private static final String KNOWN_INPUTS =
            String.join("|", INPUT_NAMES) + "|position_ids|past_key_values\\..*";

    private final OnnxBlock graph;
    private final int output;
    private final Task task;
    private final int maxTokens;
    private final int width;
    private final boolean mixesTexts;

    private OnnxEncoder(
            OnnxBlock graph, int output, Task task, int maxTokens, int width, boolean mixesTexts) {
        this.mixesTexts = mixesTexts;
        this.maxTokens = maxTokens;
        this.width = width;
        this.graph = graph;
        this.output = output;
        this.task = task;
    }

    /** Returns null if a folder has no ONNX file, or has weights that Corten runs itself. */
    public static Path fileIn(Path path) throws IOException, MalformedModelException {
        Path encoder = path.resolve(ModelFolder.encoderPath(ModelFolder.modules(path)));
        Path graph =
                OnnxSource.USUAL_PLACES.stream()
                        .map(encoder::resolve)
                        .filter(Files::isRegularFile)
                        .findFirst()
                        .orElse(null);
        boolean isNeeded =
                graph != null
                        && !(Checkpoint.isIn(encoder)
                                && Architecture.canRead(
                                        ModelConfig.read(encoder.resolve(ModelConfig.FILE))));
        return isNeeded ? graph : null;
    }

    /** Runs the graph once, since files leave the sizes of their outputs open. */
    public static OnnxEncoder of(OnnxBlock graph, ModelFolder folder, NDManager manager)
            throws IOException, MalformedModelException {
        List<String> inputs = graph.describeInput().keys();
        if (!inputs.containsAll(INPUT_NAMES.subList(0, 2))
                || !inputs.stream().allMatch(name -> name.matches(KNOWN_INPUTS))) {
            throw new MalformedModelException(
                    "the ONNX file of "
                            + folder.path()
                            + " takes "
                            + inputs
                            + ", and a text encoder takes "
                            + INPUT_NAMES);
        }
        List<String> outputs = graph.describeOutput().keys();
        int output =
                Stream.of(folder.pools() ? "" : POOLED, "token_embeddings", "last_hidden_state")
                        .filter(outputs::contains)
                        .mapToInt(outputs::indexOf)
                        .findFirst()
                        .orElse(0);
        Shape shape;
        boolean mixesTexts;
        try (NDManager scratch = manager.newSubManager()) {
            NDArray ones = scratch.ones(new Shape(1, 8), DataType.INT64);
            NDArray alone = probe(graph, ones).get(output);
            shape = alone.getShape();
            mixesTexts = changesInCompany(graph, output, ones, alone);
        } catch (IllegalArgumentException e) {
            throw new MalformedModelException(
                    "the ONNX file of " + folder.path() + " cannot encode text: " + e.getMessage(),
                    e);
        }
        boolean isLogits = outputs.get(output).equals("logits");
        Task task =
                shape.dimension() == 3
                        ? isLogits ? Task.TOKENS : Task.NONE
                        : outputs.get(output).equals(POOLED) ? Task.NONE : Task.SEQUENCES;
        return new OnnxEncoder(
                graph,
                output,
                task,
                Architecture.maxTokens(folder.config()),
                (int) shape.tail(),
                mixesTexts);
    }

    private static NDList probe(OnnxBlock graph, NDArray ids) {
        NDList inputs = feed(graph, new NDList(ids, ids.onesLike(), ids.zerosLike()));
        return graph.forward(new ParameterStore(ids.getManager(), false), inputs, false);
    }

    /** A graph that quantizes as it runs takes one scale for a whole batch. */
    private static boolean changesInCompany(
            OnnxBlock graph, int output, NDArray ids, NDArray alone) {
        try {
            NDArray together = probe(graph, ids.concat(ids.cumSum(1))).get(output);
            return !together.get(0).allClose(alone.get(0), 1e-4, 1e-4, false);
        } catch (IllegalArgumentException takesNoBatches) {
            return true;
        }
    }

    @Override
    public boolean mixesTexts() {
        return mixesTexts;
    }

    /** In the graph's order, and without names. */
    private static NDList feed(OnnxBlock graph, NDList given) {
        NDArray mask = given.get(1);
        NDList feed = new NDList();
        for (Pair<String, Shape> input : graph.describeInput()) {
            DataType type = graph.inputType(feed.size());
            int at = INPUT_NAMES.indexOf(input.getKey());
            if (at >= 0) {
                feed.add(given.get(at).toType(type, true));
            } else if (input.getKey().equals("position_ids")) {
                feed.add(mask.cumSum(1).sub(1).maximum(0).toType(type, false));
            } else {
                // A decoder that embeds starts with an empty cache.
                Shape cache = input.getValue();
                feed.add(
                        mask.getManager()
                                .zeros(
                                        new Shape(mask.size(0), cache.get(1), 0, cache.tail()),
                                        type));
            }
            feed.get(feed.size() - 1).setName(null);
        }
        return feed;
    }

    @Override
    protected NDList forwardInternal(
            ParameterStore store,
            NDList inputs,
            boolean training,
            PairList<String, Object> params) {
        NDArray result =
                graph.forward(store, feed(graph, inputs), training)
                        .get(output)
                        .toType(DataType.FLOAT32, false);
        if (task != Task.NONE) {
            return new NDList(result);
        }
        // Pooling needs zeros at padding. A vector that is pooled already stands for each token.
        NDArray states = result.getShape().dimension() == 2 ? result.expandDims(1) : result;
        return new NDList(
                NDArrays.where(
                        inputs.get(1).expandDims(2).neq(0),
                        states,
                        states.getManager().create(0f)));
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputs) {
        return new Shape[] {
            (task == Task.SEQUENCES ? inputs[0].slice(0, 1) : inputs[0]).add(width())
        };
    }

    @Override
    public Task task() {
        return task;
    }

    @Override
    public List<String> labels() {
        return Collections.nCopies(task.hasLabels() ? width() : 0, "");
    }

    @Override
    public boolean hasTokenTypes() {
        return graph.describeInput().contains(INPUT_NAMES.get(2));
    }

    @Override
    public int maxTokens() {
        return maxTokens;
    }

    @Override
    public int width() {
        return width;
    }
}
