package dev.corten.internal.onnx;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.AbstractSymbolBlock;
import ai.djl.nn.Parameter;
import ai.djl.nn.ParameterList;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Native;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** An ONNX model. Many threads may run it, and its text is the rewritten graph. */
public final class OnnxBlock extends AbstractSymbolBlock implements AutoCloseable {

    /** The precision that leaves the weights as the file has them. */
    public static final String AS_STORED = "float32";

    /** Where DJL's blocks save their version. */
    private static final byte MARK = 'O';

    private final OnnxSource source;
    private final NDManager manager;
    private volatile Graph graph;

    private OnnxBlock(OnnxSource source, NDManager manager, Graph graph) {
        super(MARK);
        this.source = source;
        this.manager = manager;
        this.graph = graph;
    }

    /** The block and the source close with the manager. */
    public static OnnxBlock load(OnnxSource source, String precision, NDManager manager)
            throws IOException, MalformedModelException {
        manager.attachInternal(NDManager.nextUid(), source);
        Object[] loaded =
                source.read((path, hasFolder) -> Native.loadOnnx(path, hasFolder, precision));
        OnnxBlock block = new OnnxBlock(source, manager, new Graph(loaded, precision, manager));
        manager.attachInternal(NDManager.nextUid(), block);
        return block;
    }

    public String precision() {
        return graph.precision;
    }

    /** Sees that a folder has the model's file, and returns where that is in it. */
    public String copyGraphInto(Path folder) throws IOException {
        return source.copyInto(folder, List.of(graph.model.use(Native::onnxDataFiles)));
    }

    public boolean isOf(Path file) throws IOException {
        return source.isCopyOf(file);
    }

    @Override
    protected NDList forwardInternal(
            ParameterStore store,
            NDList inputs,
            boolean training,
            PairList<String, Object> params) {
        return graph.run(store, inputs, training);
    }

    @Override
    public PairList<String, Shape> describeInput() {
        return described(graph.inputs);
    }

    @Override
    public PairList<String, Shape> describeOutput() {
        return described(graph.outputs);
    }

    private static PairList<String, Shape> described(List<Port> ports) {
        return new PairList<>(
                ports.stream().map(Port::name).toList(), ports.stream().map(Port::shape).toList());
    }

    /** What an input is declared to hold. */
    public DataType inputType(int index) {
        return graph.inputs.get(index).type();
    }

    /** Runs the model on zeros, unless a size is unknown. */
    @Override
    public Shape[] getOutputShapes(Shape[] shapes) {
        if (shapes.length != graph.inputs.size()
                || Arrays.stream(shapes).anyMatch(shape -> shape.size() < 0)) {
            return describeOutput().valueArray(new Shape[0]);
        }
        try (NDManager scratch = manager.newSubManager()) {
            NDList zeros = new NDList();
            for (Shape shape : shapes) {
                DataType type = inputType(zeros.size());
                zeros.add(
                        type == DataType.STRING
                                ? scratch.create(
                                        Collections.nCopies((int) shape.size(), "")
                                                .toArray(String[]::new),
                                        shape)
                                : scratch.zeros(shape, type));
            }
            return graph.run(new ParameterStore(scratch, false), zeros, false).getShapes();
        }
    }

    @Override
    public Map<String, String> getCustomMetadata() {
        String[] pairs = graph.model.use(Native::onnxMetadata);
        Map<String, String> metadata = new LinkedHashMap<>();
        for (int at = 0; at < pairs.length; at += 2) {
            metadata.put(pairs[at], pairs[at + 1]);
        }
        return metadata;
    }

    @Override
    public ParameterList getDirectParameters() {
        ParameterList list = new ParameterList();
        graph.parameters.forEach(parameter -> list.add(parameter.getName(), parameter));
        return list;
    }

    @Override
    public boolean isInitialized() {
        return true;
    }

    /** Whether saved parameters are those of such a block alone. */
    public static boolean begins(DataInputStream parameters) throws IOException {
        return parameters.readByte() == MARK;
    }

    @Override
    public void saveParameters(DataOutputStream out) throws IOException {
        out.writeByte(MARK);
        out.writeInt(graph.parameters.size());
        for (Parameter parameter : graph.parameters) {
            parameter.save(out);
        }
    }

    /** Nothing changes unless every weight is there and fits. */
    @Override
    public void loadParameters(NDManager owner, DataInputStream in)
            throws IOException, MalformedModelException {
        List<Parameter> parameters = graph.parameters;
        if (!begins(in) || in.readInt() != parameters.size()) {
            throw new MalformedModelException(
                    "the weights are not those of this ONNX model in " + precision());
        }
        try (NDManager staging = manager.newSubManager()) {
            NDList stored = new NDList();
            for (Parameter parameter : parameters) {
                Parameter next =
                        Parameter.builder()
                                .setName(parameter.getName())
                                .setType(parameter.getType())
                                .build();
                next.load(staging, in);
                NDArray own = parameter.getArray();
                if (!next.isInitialized()
                        || !next.getArray().getShape().equals(own.getShape())
                        || next.getArray().getDataType() != own.getDataType()) {
                    throw new MalformedModelException(
                            "the saved "
                                    + parameter.getName()
                                    + " is not "
                                    + own.getDataType()
                                    + ' '
                                    + own.getShape());
                }
                stored.add(next.getArray());
            }
            for (int at = 0; at < stored.size(); at++) {
                parameters.get(at).getArray().intern(stored.get(at));
            }
        }
    }

    /** Rewrites the graph for another precision, with the weights as they are now. */
    public void storeIn(String precision) throws IOException, MalformedModelException {
        Graph old = graph;
        if (!precision.equals(old.precision)) {
            checkCanChange(precision);
            Object[] loaded =
                    source.read(
                            (path, hasFolder) ->
                                    old.model.use(
                                            own ->
                                                    Calls.value(
                                                            h ->
                                                                    Native.reloadOnnx(
                                                                            path, hasFolder,
                                                                            precision, own, h),
                                                            old.weights())));
            graph = new Graph(loaded, precision, manager);
            old.close();
        }
    }

    private void checkCanChange(String precision) {
        if (!precision.equals(precision()) && !AS_STORED.equals(precision())) {
            throw new IllegalArgumentException(
                    "precision: weights that are rounded to "
                            + precision()
                            + " cannot become "
                            + precision);
        }
    }

    /** Returns what casts the block, or throws if it cannot be. */
    public Runnable planCast(DataType type) {
        if (!List.of(DataType.FLOAT32, DataType.FLOAT16, DataType.BFLOAT16, DataType.INT8)
                .contains(type)) {
            throw new IllegalArgumentException(
                    "cast: an ONNX model takes float32, float16, bfloat16 or int8, not " + type);
        }
        String precision = type.name().toLowerCase(Locale.ROOT);
        checkCanChange(precision);
        return () -> {
            try {
                storeIn(precision);
            } catch (IOException | MalformedModelException e) {
                throw new IllegalStateException("cast: " + e.getMessage(), e);
            }
        };
    }

    @Override
    public void cast(DataType type) {
        planCast(type).run();
    }

    @Override
    public String toString() {
        return graph.model.use(Native::onnxText);
    }

    @Override
    public void close() {
        graph.close();
    }
}
