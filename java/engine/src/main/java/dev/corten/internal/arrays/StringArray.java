package dev.corten.internal.arrays;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;

import dev.corten.internal.bridge.Devices;
import dev.corten.internal.lifetimes.OwnedArray;
import dev.corten.internal.lifetimes.OwningManager;

import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/**
 * An array of strings, which live in Java. An operation that only moves elements runs on their
 * positions; any other refuses the data type.
 */
public final class StringArray extends OwnedArray implements ArrayMethods {

    private record Contents(String[] values, Shape shape) {}

    /** Null once closed. */
    private volatile Contents contents;

    private Shape lastShape;

    private StringArray(Contents contents) {
        this.contents = contents;
    }

    public static StringArray create(NDManager manager, String[] values, Shape shape) {
        if (shape.size() != values.length) {
            throw new IllegalArgumentException(
                    "create: shape " + shape + " does not hold " + values.length + " strings");
        }
        StringArray array = new StringArray(new Contents(values.clone(), shape));
        array.register(manager);
        return array;
    }

    /**
     * Runs a native that moves elements. Operands that are not strings, such as indices, pass
     * unchanged.
     */
    static NDList rearrange(NDManager owner, Function<long[], long[]> call, NDArray... operands) {
        List<String> values = new ArrayList<>();
        Device ofIndices =
                Arrays.stream(operands)
                        .filter(CortenNDArray.class::isInstance)
                        .map(NDArray::getDevice)
                        .findFirst()
                        .orElse(Device.cpu());
        try (NDManager scratch = OwningManager.root().newSubManager(ofIndices)) {
            NDArray[] positions = operands.clone();
            for (int i = 0; i < operands.length; i++) {
                if (operands[i] instanceof StringArray strings) {
                    Contents own = strings.contents();
                    positions[i] =
                            scratch.arange(values.size(), values.size() + own.values.length)
                                    .reshape(own.shape);
                    values.addAll(Arrays.asList(own.values));
                }
            }
            NDList results = new NDList();
            for (NDArray moved : CortenNDArray.adoptAll(scratch, Calls.value(call, positions))) {
                results.add(
                        create(
                                owner,
                                Arrays.stream(moved.toIntArray())
                                        .mapToObj(values::get)
                                        .toArray(String[]::new),
                                moved.getShape()));
            }
            return results;
        }
    }

    /** Reads NumPy's form: code points along a last axis, padded with zeros. */
    public static NDArray fromCodePoints(NDArray codePoints) {
        Shape shape = codePoints.getShape().slice(0, codePoints.getShape().dimension() - 1);
        int width = Math.toIntExact(codePoints.getShape().tail());
        int[] points = codePoints.toIntArray();
        String[] values = new String[Math.toIntExact(shape.size())];
        for (int i = 0; i < values.length; i++) {
            int length = width;
            while (length > 0 && points[i * width + length - 1] == 0) {
                length--;
            }
            values[i] = new String(points, i * width, length);
        }
        return create(codePoints.getManager(), values, shape);
    }

    public static NDArray toCodePoints(NDArray strings, NDManager owner) {
        List<int[]> rows =
                Arrays.stream(strings.toStringArray())
                        .map(value -> value.codePoints().toArray())
                        .toList();
        int width = rows.stream().mapToInt(row -> row.length).reduce(1, Math::max);
        return owner.create(
                rows.stream()
                        .flatMapToInt(row -> Arrays.stream(Arrays.copyOf(row, width)))
                        .toArray(),
                strings.getShape().add(width));
    }

    private Contents contents() {
        Contents present = contents;
        if (present == null) {
            checkOpen();
        }
        return present;
    }

    @Override
    protected void release() {
        Contents last = contents;
        if (last != null) {
            lastShape = last.shape;
        }
        contents = null;
    }

    @Override
    protected String describe() {
        Contents present = contents;
        return super.describe()
                + " of shape "
                + (present == null ? lastShape : present.shape)
                + " (string)";
    }

    @Override
    public boolean isReleased() {
        return contents == null;
    }

    @Override
    public Shape getShape() {
        return contents().shape;
    }

    @Override
    public DataType getDataType() {
        return DataType.STRING;
    }

    @Override
    public SparseFormat getSparseFormat() {
        return SparseFormat.DENSE;
    }

    @Override
    public String[] toStringArray(Charset charset) {
        return contents().values.clone();
    }

    @Override
    public NDArray duplicate() {
        Contents own = contents();
        NDArray copy = create(getManager(), own.values, own.shape);
        copy.setName(getName());
        return copy;
    }

    @Override
    public NDArray toType(DataType type, boolean copy) {
        if (type != DataType.STRING) {
            throw new IllegalArgumentException("toType: strings cannot be converted to " + type);
        }
        return copy ? duplicate() : this;
    }

    @Override
    public NDArray toDevice(Device device, boolean copy) {
        Devices.checked(device);
        return copy ? duplicate() : this;
    }

    @Override
    public synchronized void intern(NDArray other) {
        checkOpen();
        if (other != this) {
            contents = new Contents(other.toStringArray(), other.getShape());
            other.close();
        }
    }

    @Override
    public boolean contentEquals(NDArray other) {
        return other != null
                && other.getDataType() == DataType.STRING
                && shapeEquals(other)
                && Arrays.equals(contents().values, other.toStringArray());
    }

    @Override
    public String[] cells(long[] positions) {
        String[] values = contents().values;
        return Arrays.stream(positions)
                .mapToObj(position -> '"' + String.valueOf(values[(int) position]) + '"')
                .toArray(String[]::new);
    }

    @Override
    public void setRequiresGradient(boolean requiresGradient) {
        if (requiresGradient) {
            throw new IllegalArgumentException("strings have no gradient");
        }
    }

    @Override
    public boolean hasGradient() {
        return false;
    }

    @Override
    public NDArray getGradient() {
        throw new IllegalStateException("strings have no gradient");
    }

    @Override
    public NDArray stopGradient() {
        return duplicate();
    }
}
