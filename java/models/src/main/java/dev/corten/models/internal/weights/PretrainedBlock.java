package dev.corten.models.internal.weights;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.AbstractBlock;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.nn.ParameterList;

import dev.corten.internal.Casting;
import dev.corten.models.Precision;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Weight.Role;

import java.io.DataInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * A block whose weights come from a checkpoint. Their order is the order in {@code .params} files.
 */
public abstract class PretrainedBlock extends AbstractBlock implements Casting.Castable {

    private final List<Weight> weights = new ArrayList<>();

    /**
     * The weights from this index on may be missing from a {@code .params} file, and are then
     * dropped.
     */
    private int firstOptional = Integer.MAX_VALUE;

    /** Null where none was asked for, so that saved weights keep theirs. */
    private Precision precision;

    protected PretrainedBlock(Precision precision) {
        this.precision = precision;
    }

    /** The top of a checkpoint, for linear layers with a bias. */
    protected final WeightPath top(Checkpoint checkpoint) {
        return new WeightPath(this, checkpoint, "", Role.MATRIX, true);
    }

    final Precision precision() {
        return precision;
    }

    final Weight add(Weight weight) {
        weights.add(weight);
        return weight;
    }

    /** Makes the weights that are added from now on optional. The block must have children. */
    protected final void beginOptional() {
        firstOptional = weights.size();
    }

    protected final boolean holds(Weight weight) {
        return weights.contains(weight);
    }

    /** Its own, and then those of its children. */
    protected final Stream<Weight> allWeights() {
        return blocks().flatMap(block -> block.weights.stream());
    }

    private Stream<PretrainedBlock> blocks() {
        return Stream.concat(
                Stream.of(this),
                children.values().stream().flatMap(child -> ((PretrainedBlock) child).blocks()));
    }

    @Override
    public final ParameterList getDirectParameters() {
        ParameterList list = new ParameterList();
        weights.forEach(
                weight -> weight.parameters().forEach(part -> list.add(part.getName(), part)));
        return list;
    }

    @Override
    public final Runnable planCast(DataType type) {
        Precision wanted =
                switch (type) {
                    case FLOAT32, FLOAT16, BFLOAT16, INT8 -> Precision.of(type.name());
                    default ->
                            throw new IllegalArgumentException(
                                    "cast: a Hugging Face model takes float32, float16, bfloat16 or"
                                            + " int8, not "
                                            + type);
                };
        return () -> {
            blocks().forEach(block -> block.precision = wanted);
            allWeights().forEach(weight -> weight.cast(wanted));
        };
    }

    @Override
    public final void cast(DataType type) {
        planCast(type).run();
    }

    /** The name of the first parameter, if the stream begins as such a block's does. */
    public static String firstNameIn(DataInputStream in) throws IOException {
        if (in.readByte() != 1) {
            return "";
        }
        for (int left = in.readInt(); left > 0; left--) {
            Shape.decode(in);
        }
        return in.readChar() == 'P' && in.readByte() == 1 ? in.readUTF() : "";
    }

    /** Nothing changes unless every weight is there and fits. */
    @Override
    public final void loadParameters(NDManager manager, DataInputStream in)
            throws IOException, MalformedModelException {
        load(manager, in, rest -> {});
    }

    /** Judges what follows a block's parameters. */
    public interface Rest {
        void check(DataInputStream in) throws IOException, MalformedModelException;
    }

    public final void load(NDManager manager, DataInputStream in, Rest rest)
            throws IOException, MalformedModelException {
        try (NDManager staging = manager.newSubManager()) {
            List<Runnable> changes = new ArrayList<>();
            stage(staging, in, changes);
            rest.check(in);
            changes.forEach(Runnable::run);
        }
    }

    private void stage(NDManager staging, DataInputStream in, List<Runnable> changes)
            throws IOException, MalformedModelException {
        loadMetadata(in.readByte(), in);
        for (int at = 0; at < weights.size(); at++) {
            if (at == firstOptional && !isAtParameter(in)) {
                changes.add(this::dropOptional);
                break;
            }
            Weight weight = weights.get(at);
            NDList stored = new NDList(read(staging, in, weight.name));
            while (weight.hasMoreThan(stored)) {
                stored.add(
                        read(
                                staging,
                                in,
                                weight.name + Packing.suffix(stored.head(), stored.size())));
            }
            NDList fitted = weight.fitted(stored, precision);
            changes.add(() -> weight.hold(fitted));
        }
        while (passesOverExtras() && isAtParameter(in)) {
            read(staging, in, null).close();
        }
        for (Block child : children.values()) {
            ((PretrainedBlock) child).stage(staging, in, changes);
        }
    }

    /** Whether a file's further weights are those of a head that this block is loaded without. */
    protected boolean passesOverExtras() {
        return false;
    }

    private void dropOptional() {
        List<Weight> optional = weights.subList(firstOptional, weights.size());
        optional.forEach(weight -> weight.parameters().forEach(Parameter::close));
        optional.clear();
    }

    /** A child would begin with its version instead. */
    private static boolean isAtParameter(DataInputStream in) throws IOException {
        in.mark(Character.BYTES);
        boolean isParameter = in.readChar() == 'P';
        in.reset();
        return isParameter;
    }

    /** Any name will do for null. */
    private static NDArray read(NDManager manager, DataInputStream in, String name)
            throws IOException, MalformedModelException {
        String found = in.readChar() == 'P' && in.readByte() == 1 ? in.readUTF() : "none";
        if (name != null && !name.equals(found)) {
            throw new MalformedModelException(
                    "the model's next parameter is " + name + ", but the file has " + found);
        }
        return manager.decode(in);
    }
}
