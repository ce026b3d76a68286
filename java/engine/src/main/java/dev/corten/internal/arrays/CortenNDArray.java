package dev.corten.internal.arrays;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;

import dev.corten.internal.bridge.Codes.FormatKind;
import dev.corten.internal.bridge.DataTypes;
import dev.corten.internal.bridge.Devices;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.bridge.Sites;
import dev.corten.internal.lifetimes.HandleRecord;
import dev.corten.internal.lifetimes.OwnedArray;

import java.util.Arrays;

/** A numeric array: a handle, and what is known of it. The operations are in its interfaces. */
public final class CortenNDArray extends OwnedArray implements ArrayMethods {

    private final HandleRecord record;

    /** Fetched on first use. Only {@link #intern} and an optimizer change them. */
    private volatile Shape shape;

    private volatile DataType type;

    private volatile boolean requiresGradient;

    private CortenNDArray(long handle) {
        record = new HandleRecord(handle);
    }

    /** Takes charge of a new handle, and closes it if the manager refuses. */
    static CortenNDArray adopt(NDManager manager, long handle) {
        CortenNDArray array;
        try {
            array = new CortenNDArray(handle);
        } catch (Error e) {
            Native.close(handle);
            throw e;
        }
        array.register(manager);
        return array;
    }

    public static NDList adoptAll(NDManager manager, long[] handles) {
        NDList arrays = new NDList(handles.length);
        try {
            for (long handle : handles) {
                arrays.add(adopt(manager, handle));
            }
            return arrays;
        } catch (RuntimeException | Error e) {
            arrays.close();
            Arrays.stream(handles).forEach(Native::close);
            throw e;
        }
    }

    long handle() {
        checkOpen();
        return record.handle;
    }

    @Override
    protected void release() {
        record.free();
    }

    @Override
    public boolean isReleased() {
        return record.isFreed();
    }

    @Override
    public Runnable releaser() {
        return record::free;
    }

    @Override
    protected Sites sites() {
        return record.sites();
    }

    @Override
    protected String describe() {
        Shape lastShape = shape != null ? shape : record.remains().shape();
        DataType lastType = type != null ? type : record.remains().type();
        return super.describe()
                + (lastShape == null ? "" : " of shape " + lastShape)
                + (lastType == null ? "" : " (" + lastType + ")");
    }

    @Override
    public Shape getShape() {
        checkOpen();
        Shape known = shape;
        return known != null ? known : fetchShape();
    }

    private synchronized Shape fetchShape() {
        try {
            shape = new Shape(Native.shape(handle()));
            return shape;
        } catch (IllegalStateException e) {
            throw Calls.explained(e, this);
        }
    }

    @Override
    public DataType getDataType() {
        checkOpen();
        DataType known = type;
        return known != null ? known : fetchType();
    }

    private synchronized DataType fetchType() {
        try {
            type = DataTypes.of(Native.dtype(handle()));
            return type;
        } catch (IllegalStateException e) {
            throw Calls.explained(e, this);
        }
    }

    synchronized void forgetType() {
        type = null;
    }

    /** The handle of this 16-bit weight's float32 copy, which the first step fills. */
    synchronized long float32Handle() {
        if (record.float32Copy() == null) {
            record.setFloat32Copy(new HandleRecord(Native.snapshot(handle())));
        }
        return record.float32Copy().handle;
    }

    /** The present values of the float32 copy, or null if no step has filled one. */
    public synchronized NDArray float32Copy(NDManager owner) {
        HandleRecord copy = record.float32Copy();
        return copy == null || DataTypes.of(Native.dtype(copy.handle)) != DataType.FLOAT32
                ? null
                : adopt(owner, Native.snapshot(copy.handle));
    }

    /** Null frees the copy. */
    public synchronized void setFloat32Copy(NDArray values) {
        record.setFloat32Copy(
                values == null
                        ? null
                        : new HandleRecord(Calls.value(h -> Native.snapshot(h[0]), values)));
    }

    /** For a sharded array, the first of its devices. */
    @Override
    public Device getDevice() {
        return Devices.isOnlyCpu() || isReleased()
                ? Device.cpu()
                : Devices.of(Calls.value(h -> Native.deviceOf(h[0]), this));
    }

    @Override
    public SparseFormat getSparseFormat() {
        return SparseFormat.valueOf(
                FormatKind.of(Calls.value(h -> Native.sparseFormat(h[0]), this)).name());
    }

    @Override
    public void intern(NDArray other) {
        if (other == this) {
            checkOpen();
            return;
        }
        if (other instanceof CortenNDArray source) {
            // For its error messages, since the native closes it.
            source.getShape();
            source.getDataType();
        }
        synchronized (this) {
            // First, so that no thread sees the new contents and then the old shape.
            shape = null;
            type = null;
            Calls.update(h -> Native.intern(h[0], h[1]), this, other);
        }
        if (other instanceof OwnedArray own) {
            own.close(Ending.INTERN);
        } else {
            other.close();
        }
    }

    @Override
    public void setRequiresGradient(boolean requiresGradient) {
        Calls.update(h -> Native.setRequiresGradient(h[0], requiresGradient), this);
        this.requiresGradient = requiresGradient;
    }

    @Override
    public boolean hasGradient() {
        return requiresGradient;
    }

    /** Every call gives a new array on the same gradient, so a write to one shows in all. */
    @Override
    public NDArray getGradient() {
        if (!requiresGradient) {
            throw new IllegalStateException(
                    describe() + " has no gradient: call setRequiresGradient(true) first");
        }
        return Calls.array(this, Native::gradient);
    }

    @Override
    public NDArray stopGradient() {
        return Calls.array(this, Native::stopGradient);
    }

    @Override
    protected boolean isTraced() {
        return Native.isTraced(record.handle);
    }

    @Override
    public String[] cells(long[] positions) {
        return Calls.value(h -> Native.cells(h[0], positions), this);
    }
}
