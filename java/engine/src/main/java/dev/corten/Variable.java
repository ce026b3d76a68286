package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.TraceScope;

import java.util.Objects;
import java.util.function.UnaryOperator;

/**
 * Named state of a fixed shape and dtype, which transformed functions can read and update. A
 * compiled function sees its present value on every call. Updates inside a transform take effect
 * outside only if the function returns.
 *
 * <p>It belongs to the manager of its first value.
 */
public final class Variable implements AutoCloseable {

    private final NDArray cell;

    /** Starts from the array's present values. Later changes to either do not reach the other. */
    public Variable(String name, NDArray initial) {
        Objects.requireNonNull(name, "name");
        cell = Calls.array(initial, x -> Native.newVariable(name, x));
        cell.setName(name);
        TraceScope.keep(cell);
    }

    /** Returns the name that errors use. */
    public String getName() {
        return cell.getName();
    }

    /** Returns the shape that every value must have. */
    public Shape getShape() {
        return cell.getShape();
    }

    /** Returns the dtype that every value must have. */
    public DataType getDataType() {
        return cell.getDataType();
    }

    /**
     * Returns the present value as a new array, without copying it. Later updates do not change
     * that array.
     */
    public NDArray get() {
        return get(cell.getManager());
    }

    /** Like {@link #get()}, for another manager than the variable's. */
    public NDArray get(NDManager owner) {
        return Calls.array(owner, h -> Native.share(h[0]), cell);
    }

    /** Takes the array's present values. The array stays open. */
    public void set(NDArray value) {
        Calls.update(h -> Native.intern(h[0], h[1]), cell, value);
    }

    /**
     * Sets the value to a function of itself, and closes the arrays that the function made. It is
     * not atomic.
     */
    public void update(UnaryOperator<NDArray> change) {
        try (NDManager temporaries = cell.getManager().newSubManager()) {
            TraceScope.around(
                    () -> {
                        set(change.apply(get(temporaries)));
                        return null;
                    });
        }
    }

    @Override
    public void close() {
        cell.close();
    }

    @Override
    public String toString() {
        return cell.toString();
    }
}
