package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.CortenNDArray;
import dev.corten.internal.arrays.TracedFunction;
import dev.corten.internal.bridge.Native;

import java.util.function.BiFunction;
import java.util.function.Function;

/** Hands the loops and conditionals of {@link Transforms} to their natives, as flat lists. */
final class ControlFlow {

    /** In place of a number of turns. */
    static final long AS_SCANNED = -1;

    private ControlFlow() {}

    static Scanned<NDList> scan(
            BiFunction<NDList, NDList, Scanned<NDList>> body,
            NDList initial,
            NDList scanned,
            long length) {
        int carried = initial.size();
        Function<NDList, NDList> flat =
                all -> {
                    Scanned<NDList> turn =
                            returned(body.apply(all.subNDList(0, carried), all.subNDList(carried)));
                    if (returned(turn.carry()).size() != carried) {
                        throw new IllegalArgumentException(
                                "scan: the loop carries %d arrays, but its body returns %d"
                                        .formatted(carried, turn.carry().size()));
                    }
                    return new NDList(turn.carry()).addAll(returned(turn.output()));
                };
        NDList all =
                new TracedFunction(flat)
                        .call(
                                new NDList(initial).addAll(scanned),
                                (lambda, h) -> Native.scanLoop(lambda, h, carried, length));
        return new Scanned<>(all.subNDList(0, carried), all.subNDList(carried));
    }

    static NDList cond(
            NDArray condition,
            Function<NDList, NDList> ifTrue,
            Function<NDList, NDList> ifFalse,
            NDList arguments) {
        TracedFunction first = new TracedFunction(ifTrue);
        TracedFunction second = new TracedFunction(ifFalse);
        long[] results =
                Calls.value(
                        h -> Native.cond(first.on(arguments), second.on(arguments), h),
                        Calls.join(condition, arguments));
        return CortenNDArray.adoptAll(
                (arguments.isEmpty() ? condition : arguments.head()).getManager(), results);
    }

    static NDList whileLoop(
            Function<NDList, NDArray> condition, Function<NDList, NDList> body, NDList initial) {
        TracedFunction test = new TracedFunction(condition.andThen(NDList::new));
        return new TracedFunction(body)
                .call(initial, (lambda, h) -> Native.whileLoop(test.on(initial), lambda, h));
    }

    static <T> T returned(T value) {
        if (value == null) {
            throw new IllegalArgumentException(
                    "scan: the body returned null for its carry or its output. For no output, use"
                            + " OfList.scan with an empty list.");
        }
        return value;
    }
}
