package dev.corten.internal;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.util.PairList;

import dev.corten.Ops;
import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.StringArray;
import dev.corten.internal.bridge.Buffers;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.files.Archives;
import dev.corten.internal.lifetimes.OwnedArray;
import dev.corten.internal.lifetimes.RootManager;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.Charset;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.function.IntConsumer;

/** Creates arrays. Their ownership is in {@link OwningManager}. */
class CortenNDManager extends SamplingManager {

    static final CortenNDManager ROOT = installRoot(new Root());

    CortenNDManager(NDManager parent, Device device) {
        super(parent, device);
    }

    @Override
    public Engine getEngine() {
        return CortenEngine.INSTANCE;
    }

    @Override
    public NDManager newSubManager(Device device) {
        CortenNDManager child = new CortenNDManager(this, checkedForChild(device));
        attachUncappedInternal(child.uid, child);
        return child;
    }

    /** A manager's own device needs no second check. */
    private Device checkedForChild(Device other) {
        return device.equals(other) ? device : Devices.checked(other);
    }

    @Override
    public ByteBuffer allocateDirect(int capacity) {
        return ByteBuffer.allocateDirect(capacity).order(ByteOrder.nativeOrder());
    }

    @Override
    public NDArray from(NDArray array) {
        if (array == null || array instanceof OwnedArray) {
            return array;
        }
        NDArray copy =
                array.getDataType() == DataType.STRING
                        ? create(array.toStringArray(), array.getShape())
                        : adopt(() -> Calls.copyOf(array));
        copy.setName(array.getName());
        return copy;
    }

    @Override
    public NDArray create(Buffer data, Shape shape, DataType type) {
        return adopt(() -> Buffers.toNative(data, shape, type));
    }

    @Override
    public NDArray create(float[][] rows) {
        return create(Buffers.joinRows(rows, float[]::new), Buffers.shapeOfRows(rows));
    }

    @Override
    public NDArray create(double[][] rows) {
        return create(Buffers.joinRows(rows, double[]::new), Buffers.shapeOfRows(rows));
    }

    @Override
    public NDArray create(int[][] rows) {
        return create(Buffers.joinRows(rows, int[]::new), Buffers.shapeOfRows(rows));
    }

    @Override
    public NDArray create(long[][] rows) {
        return create(Buffers.joinRows(rows, long[]::new), Buffers.shapeOfRows(rows));
    }

    @Override
    public NDArray create(byte[][] rows) {
        return create(Buffers.joinRows(rows, byte[]::new), Buffers.shapeOfRows(rows));
    }

    @Override
    public NDArray create(boolean[][] rows) {
        return create(Buffers.joinRows(rows, boolean[]::new), Buffers.shapeOfRows(rows));
    }

    @Override
    public NDArray zeros(Shape shape, DataType type) {
        return Ops.full(this, shape, 0, type);
    }

    @Override
    public NDArray ones(Shape shape, DataType type) {
        return Ops.full(this, shape, 1, type);
    }

    @Override
    public NDArray full(Shape shape, int value) {
        return Ops.full(this, shape, value, DataType.INT32);
    }

    @Override
    public NDArray full(Shape shape, float value, DataType type) {
        return Ops.full(this, shape, value, type);
    }

    @Override
    public NDArray arange(int start, int stop, int step, DataType type) {
        return Ops.arange(this, start, stop, step, type);
    }

    @Override
    public NDArray arange(float start, float stop, float step, DataType type) {
        return Ops.arange(this, asWritten(start), asWritten(stop), asWritten(step), type);
    }

    /** Widens 0.1f to 0.1, as it was written, so that counts of steps come out as in NumPy. */
    private static double asWritten(float value) {
        return value == Math.rint(value) ? value : Double.parseDouble(Float.toString(value));
    }

    @Override
    public NDArray eye(int rows, int columns, int offset, DataType type) {
        return adopt(() -> Native.eye(rows, columns, offset, DataTypes.toNative(type)));
    }

    @Override
    public NDArray linspace(float start, float stop, int count, boolean endpoint) {
        return Ops.linspace(this, start, stop, count, endpoint, DataType.FLOAT32);
    }

    @Override
    public NDArray create(String[] values, Charset charset, Shape shape) {
        return StringArray.create(this, values, shape);
    }

    @Override
    public NDArray createCoo(Buffer data, long[][] indices, Shape shape) {
        try (NDManager scratch = newSubManager()) {
            NDArray values =
                    scratch.create(data, new Shape(indices.length == 0 ? 0 : indices[0].length));
            return Calls.array(
                    this,
                    h ->
                            Native.createCoo(
                                    h[0], Arrays.copyOfRange(h, 1, h.length), shape.getShape()),
                    Calls.join(values, Arrays.stream(indices).map(scratch::create).toList()));
        }
    }

    @Override
    public NDArray createCSR(Buffer data, long[] rowStarts, long[] columns, Shape shape) {
        try (NDManager scratch = newSubManager()) {
            return Calls.array(
                    this,
                    h -> Native.createCsr(h[0], rowStarts, h[1], shape.getShape()),
                    scratch.create(data, new Shape(columns.length)),
                    scratch.create(columns));
        }
    }

    @Override
    public NDArray createRowSparse(Buffer data, Shape dataShape, long[] rows, Shape shape) {
        try (NDManager scratch = newSubManager()) {
            return Calls.array(
                    this,
                    h -> Native.createRowSparse(h[0], h[1], shape.getShape()),
                    scratch.create(data, dataShape),
                    scratch.create(rows));
        }
    }

    @Override
    public NDList load(Path path) {
        return Archives.load(this, path).arrays();
    }

    @Override
    public NDList invoke(String operation, NDList arrays, PairList<String, ?> params) {
        NDList results = Invocation.call(operation, arrays, params);
        results.attach(this);
        return results;
    }

    @Override
    public void invoke(
            String operation, NDArray[] arrays, NDArray[] targets, PairList<String, ?> params) {
        try (NDList results = Invocation.call(operation, Arrays.asList(arrays), params)) {
            if (results.size() != targets.length) {
                throw new IllegalArgumentException(
                        "invoke: "
                                + operation
                                + " gives "
                                + results.size()
                                + " arrays, not "
                                + targets.length);
            }
            for (int i = 0; i < targets.length; i++) {
                results.get(i).copyTo(targets[i]);
            }
        }
    }

    /** Never closes, so it need not remember its members, and base managers share no lock. */
    private static final class Root extends CortenNDManager implements RootManager {

        Root() {
            super(null, Device.cpu());
            setName("root");
        }

        @Override
        protected boolean link(OwnedArray array) {
            array.watch();
            return true;
        }

        @Override
        public NDManager newChecking(NDManager parent, IntConsumer check) {
            return new CortenNDManager(parent, parent.getDevice()) {
                @Override
                public ByteBuffer allocateDirect(int capacity) {
                    check.accept(capacity);
                    return super.allocateDirect(capacity);
                }
            };
        }

        @Override
        public void attachUncappedInternal(String id, AutoCloseable resource) {}

        @Override
        public void detachInternal(String id) {}
    }
}
