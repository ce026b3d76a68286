package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.TracedFunction;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.NativeObject;
import dev.corten.internal.lifetimes.TraceScope;

import java.util.Arrays;
import java.util.function.Function;
import java.util.function.UnaryOperator;

/**
 * Maps cotangents of a function's result to those of its argument, any number of times. It holds
 * the function's intermediates until it is closed or unreachable.
 *
 * @param <T> an array or a list
 */
public final class Pullback<T> implements UnaryOperator<T>, AutoCloseable {

    private final Form<T> form;
    private final NativeObject record;
    private final NDManager manager;
    private final T value;

    Pullback(Form<T> form, Function<NDList, NDList> function, NDList arguments, int... positions) {
        TracedFunction traced = new TracedFunction(function);
        long[] recordHandle = {0};
        NDList results;
        try {
            results =
                    traced.call(
                            arguments,
                            (lambda, handles) -> {
                                long[] all = Native.vjp(lambda, handles, positions);
                                recordHandle[0] = all[all.length - 1];
                                return Arrays.copyOf(all, all.length - 1);
                            });
        } catch (RuntimeException e) {
            Native.close(recordHandle[0]);
            throw e;
        }
        this.form = form;
        record = new NativeObject("the pullback", recordHandle[0]);
        manager = traced.ownerFor(arguments);
        value = form.fromList().apply(results);
        TraceScope.register(record);
    }

    /**
     * Returns the function's result. It belongs to its manager, and stays open when this is closed.
     */
    public T value() {
        return value;
    }

    /** Multiplies the cotangent by the Jacobian. In a list, a null cotangent is zero. */
    @Override
    public T apply(T cotangent) {
        NDArray[] cotangents = form.toList().apply(cotangent).toArray(NDArray[]::new);
        return form.fromList()
                .apply(
                        record.use(
                                own -> Calls.list(manager, h -> Native.pull(own, h), cotangents)));
    }

    @Override
    public void close() {
        record.close();
    }
}
