package dev.corten.internal;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;

/** Creates arrays. Their ownership is in {@link OwningManager}. */
class CortenNDManager extends OwningManager {

    /** The parent of base managers, and the manager that detached arrays report. */
    static final CortenNDManager ROOT = new Root();

    private CortenNDManager(NDManager parent, Device device) {
        super(parent, device);
    }

    @Override
    public Engine getEngine() {
        return CortenEngine.INSTANCE;
    }

    @Override
    public NDManager newSubManager(Device device) {
        CortenNDManager child = new CortenNDManager(this, Devices.checked(device));
        attachUncappedInternal(child.uid, child);
        return child;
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
        NDArray copy = adopt(Calls.copyOf(array));
        copy.setName(array.getName());
        return copy;
    }

    @Override
    public NDArray create(Buffer data, Shape shape, DataType type) {
        return adopt(Buffers.toNative(data, shape, type));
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
        return filled(shape, 0, type);
    }

    @Override
    public NDArray ones(Shape shape, DataType type) {
        return filled(shape, 1, type);
    }

    @Override
    public NDArray full(Shape shape, int value) {
        return filled(shape, value, DataType.INT32);
    }

    @Override
    public NDArray full(Shape shape, float value, DataType type) {
        return filled(shape, value, type);
    }

    private NDArray filled(Shape shape, Number value, DataType type) {
        return adopt(
                Native.full(
                        shape.getShape(),
                        Numbers.isDouble(value),
                        Numbers.bits(value),
                        DataTypes.code(type)));
    }

    @Override
    public NDArray arange(int start, int stop, int step, DataType type) {
        return adopt(Native.arange(false, start, stop, step, DataTypes.code(type)));
    }

    @Override
    public NDArray arange(float start, float stop, float step, DataType type) {
        return adopt(
                Native.arange(
                        true,
                        decimalBits(start),
                        decimalBits(stop),
                        decimalBits(step),
                        DataTypes.code(type)));
    }

    /** Widens 0.1f to 0.1, as it was written, so that counts of steps come out as in NumPy. */
    private static long decimalBits(float value) {
        return Numbers.bits(
                value == Math.rint(value) ? value : Double.parseDouble(Float.toString(value)));
    }

    @Override
    public NDList load(Path path) {
        Object[] parts = Native.load(path.toString());
        NDList arrays = CortenNDArray.adoptAll(this, (long[]) parts[2]);
        String[] names = (String[]) parts[0];
        for (int i = 0; i < names.length; i++) {
            arrays.get(i).setName(names[i]);
        }
        return arrays;
    }

    private NDArray adopt(long handle) {
        return CortenNDArray.adopt(this, handle);
    }

    /** Never closes, so it need not remember its members, and base managers share no lock. */
    private static final class Root extends CortenNDManager implements SystemNDManager {

        Root() {
            super(null, Device.cpu());
            setName("root");
        }

        @Override
        void link(OwnedArray array) {}

        @Override
        public void attachUncappedInternal(String id, AutoCloseable resource) {}

        @Override
        public void detachInternal(String id) {}
    }
}
