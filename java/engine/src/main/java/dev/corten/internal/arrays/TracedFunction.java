package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;

import dev.corten.internal.bridge.Lambda;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.OwningManager;
import dev.corten.internal.lifetimes.TraceScope;

import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Function;

/** Hands a Java function to a native transform, which calls it back on traced arrays. */
public final class TracedFunction {

    private final Function<NDList, NDList> function;

    /**
     * Owns the results of a call without arguments. It is that of the function's own first result.
     */
    private volatile NDManager resultOwner = OwningManager.root();

    public TracedFunction(Function<NDList, NDList> function) {
        this.function = Objects.requireNonNull(function, "function");
    }

    /** The transform gets the function and the arguments' handles, and returns new handles. */
    public NDList call(NDList arguments, BiFunction<Lambda, long[], long[]> transform) {
        long[] results =
                Calls.value(
                        handles -> transform.apply(on(arguments), handles),
                        arguments.toArray(NDArray[]::new));
        return CortenNDArray.adoptAll(ownerFor(arguments), results);
    }

    /** For a native that is running, and calls the function on values like these arguments. */
    public Lambda on(NDList arguments) {
        NDArray[] originals = arguments.toArray(NDArray[]::new);
        return traced -> run(traced, originals);
    }

    public NDManager ownerFor(NDList arguments) {
        return arguments.isEmpty() ? resultOwner : arguments.head().getManager();
    }

    /**
     * For a function that runs after the call that registers it, when that call's managers may be
     * closed.
     */
    public Lambda forLater() {
        TraceScope.noteRule();
        return traced -> run(traced, null);
    }

    private long[] run(long[] traced, NDArray[] originals) {
        return TraceScope.around(
                () -> {
                    NDList arguments = new NDList(traced.length);
                    for (int i = 0; i < traced.length; i++) {
                        CortenNDArray argument =
                                CortenNDArray.adopt(
                                        originals == null
                                                ? OwningManager.root()
                                                : originals[i].getManager(),
                                        traced[i]);
                        argument.inheritName(originals == null ? null : originals[i].getName());
                        arguments.add(argument);
                    }
                    NDList results = function.apply(arguments);
                    if (results == null) {
                        throw new IllegalArgumentException("transform: the function returned null");
                    }
                    if (traced.length == 0 && !results.isEmpty() && results.head() != null) {
                        resultOwner = results.head().getManager();
                    }
                    return Calls.value(Native::shareAll, results.toArray(NDArray[]::new));
                });
    }
}
