package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.TracedFunction;
import dev.corten.internal.bridge.Codes;
import dev.corten.internal.bridge.Lambda;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.Loan;

import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.UnaryOperator;

/**
 * Turns functions into their derivatives, their batched forms and their compiled forms. Transforms
 * nest in any order. These take functions of one array, and those of {@link OfList} take functions
 * of several.
 *
 * <p>Arrays made inside a function are closed when it returns, except untraced ones that it names,
 * attaches or detaches. Results belong to the manager of the first argument.
 */
public final class Transforms {

    /**
     * In place of an axis: an argument that every example gets whole, or a result that is the same
     * for all.
     */
    public static final int UNMAPPED = Codes.UNMAPPED;

    private Transforms() {}

    /** Returns the gradient of a function that gives one float. */
    public static UnaryOperator<NDArray> grad(Function<NDArray, NDArray> function) {
        return ofOne(OfList.grad(function.compose(NDList::head)));
    }

    /** Like {@link #grad}, with the function's value from the same pass. */
    public static Function<NDArray, ValueAndDerivative<NDArray, NDArray>> valueAndGrad(
            Function<NDArray, NDArray> function) {
        return OfList.valueAndGrad(function.compose(NDList::head))
                .<NDArray>compose(NDList::new)
                .andThen(both -> new ValueAndDerivative<>(both.value(), both.derivative().head()));
    }

    /** Calls the function, and keeps what it takes to multiply vectors by its Jacobian. */
    public static Pullback<NDArray> vjp(Function<NDArray, NDArray> function, NDArray x) {
        return new Pullback<>(Form.ARRAY, Form.ARRAY.onLists(function), new NDList(x));
    }

    /** Returns the function's value, and its derivative along the tangent. */
    public static ValueAndDerivative<NDArray, NDArray> jvp(
            Function<NDArray, NDArray> function, NDArray x, NDArray tangent) {
        ValueAndDerivative<NDList, NDList> both =
                OfList.jvp(
                        Form.ARRAY.onLists(function),
                        new NDList(x),
                        new NDList(Calls.required(tangent)));
        return new ValueAndDerivative<>(both.value().head(), both.derivative().head());
    }

    /**
     * Returns the Jacobian, shaped like the result and then the argument. It is best for small
     * results.
     */
    public static UnaryOperator<NDArray> jacobianReverse(Function<NDArray, NDArray> function) {
        return ofOne(OfList.jacobianReverse(Form.ARRAY.onLists(function)));
    }

    /** The same as {@link #jacobianReverse}, but best for small arguments. */
    public static UnaryOperator<NDArray> jacobianForward(Function<NDArray, NDArray> function) {
        return ofOne(OfList.jacobianForward(Form.ARRAY.onLists(function)));
    }

    /** Returns the second derivatives, shaped like the result and then twice the argument. */
    public static UnaryOperator<NDArray> hessian(Function<NDArray, NDArray> function) {
        return ofOne(OfList.hessian(function.compose(NDList::head)));
    }

    /** Maps the function over the first axis, in one call. */
    public static UnaryOperator<NDArray> vmap(Function<NDArray, NDArray> function) {
        return vmap(function, 0, 0);
    }

    /** Maps the function over one axis, and stacks its results along another. */
    public static UnaryOperator<NDArray> vmap(
            Function<NDArray, NDArray> function, int inAxis, int outAxis) {
        return ofOne(
                OfList.vmap(Form.ARRAY.onLists(function), new int[] {inAxis}, new int[] {outAxis}));
    }

    /**
     * Saves memory: the function's intermediates are computed again for its derivative, instead of
     * kept.
     */
    public static UnaryOperator<NDArray> checkpoint(Function<NDArray, NDArray> function) {
        return ofOne(OfList.checkpoint(Form.ARRAY.onLists(function)));
    }

    /** Gives the function another derivative than that of its operations. */
    public static UnaryOperator<NDArray> customVjp(
            Function<NDArray, NDArray> function, VjpRule<NDArray> rule) {
        Objects.requireNonNull(rule, "rule");
        return ofOne(
                OfList.customVjp(
                        Form.ARRAY.onLists(function),
                        (x, y, cotangent) ->
                                new NDList(rule.apply(x.head(), y.head(), cotangent.head()))));
    }

    /**
     * Traces the function once for each shape and dtype, and replays it with its elementwise chains
     * fused.
     */
    public static Compiled<NDArray> compile(Function<NDArray, NDArray> function) {
        return new Compiled<>(Form.ARRAY, Form.ARRAY.onLists(function));
    }

    /**
     * Loops along the first axis of {@code scanned}. The body gets the carry and one slice, and
     * returns the next carry, of the same shape and dtype, with an output. It is traced once.
     */
    public static Scanned<NDArray> scan(
            BiFunction<NDArray, NDArray, Scanned<NDArray>> body, NDArray initial, NDArray scanned) {
        Scanned<NDList> all =
                OfList.scan(
                        (carry, slice) -> {
                            Scanned<NDArray> turn =
                                    ControlFlow.returned(body.apply(carry.head(), slice.head()));
                            return new Scanned<>(
                                    new NDList(ControlFlow.returned(turn.carry())),
                                    new NDList(ControlFlow.returned(turn.output())));
                        },
                        new NDList(initial),
                        new NDList(scanned));
        return new Scanned<>(all.carry().head(), all.output().head());
    }

    /**
     * Applies one of two functions, by a condition of one element. Under {@link #compile} and
     * {@link #vmap} both are traced, and must give the same shape and dtype.
     */
    public static NDArray cond(
            NDArray condition,
            Function<NDArray, NDArray> ifTrue,
            Function<NDArray, NDArray> ifFalse,
            NDArray x) {
        return OfList.cond(
                        condition,
                        Form.ARRAY.onLists(ifTrue),
                        Form.ARRAY.onLists(ifFalse),
                        new NDList(x))
                .head();
    }

    /**
     * Applies the body as long as the condition, of one element, holds. Both are traced once, and
     * the body keeps the shape and dtype. An interrupt ends the loop with an {@link
     * IllegalStateException}.
     */
    public static NDArray whileLoop(
            Function<NDArray, NDArray> condition,
            Function<NDArray, NDArray> body,
            NDArray initial) {
        return OfList.whileLoop(
                        condition.compose(NDList::head),
                        Form.ARRAY.onLists(body),
                        new NDList(initial))
                .head();
    }

    private static UnaryOperator<NDArray> ofOne(UnaryOperator<NDList> function) {
        return x -> function.apply(new NDList(x)).head();
    }

    /**
     * The transforms for functions of several arrays. Where a method takes {@code positions}, it
     * differentiates with respect to those arguments, or to all if none is given.
     */
    public static final class OfList {

        private OfList() {}

        /** Returns the gradients of a function that gives one float. */
        public static UnaryOperator<NDList> grad(
                Function<NDList, NDArray> function, int... positions) {
            Function<NDList, ValueAndDerivative<NDArray, NDList>> withValue =
                    valueAndGrad(function, positions);
            return arguments -> {
                ValueAndDerivative<NDArray, NDList> both = withValue.apply(arguments);
                both.value().close();
                return both.derivative();
            };
        }

        /** Like {@link #grad}, with the function's value from the same pass. */
        public static Function<NDList, ValueAndDerivative<NDArray, NDList>> valueAndGrad(
                Function<NDList, NDArray> function, int... positions) {
            return atPositions(function.andThen(NDList::new), Native::valueAndGrad, positions)
                    .andThen(all -> new ValueAndDerivative<>(all.head(), all.subNDList(1)));
        }

        /** Calls the function, and keeps what it takes to multiply vectors by its Jacobian. */
        public static Pullback<NDList> vjp(
                Function<NDList, NDList> function, NDList arguments, int... positions) {
            return new Pullback<>(Form.LIST, function, arguments, positions);
        }

        /**
         * Returns the results, and their derivatives along the tangents. A null tangent is zero.
         */
        public static ValueAndDerivative<NDList, NDList> jvp(
                Function<NDList, NDList> function, NDList arguments, NDList tangents) {
            NDList all =
                    new TracedFunction(function)
                            .call(
                                    arguments,
                                    (lambda, handles) ->
                                            Calls.value(
                                                    along -> Native.jvp(lambda, handles, along),
                                                    tangents.toArray(NDArray[]::new)));
            return new ValueAndDerivative<>(
                    all.subNDList(0, all.size() / 2), all.subNDList(all.size() / 2));
        }

        /** Returns one Jacobian for each result and argument, ordered by result first. */
        public static UnaryOperator<NDList> jacobianReverse(
                Function<NDList, NDList> function, int... positions) {
            return atPositions(function, Native::jacobianReverse, positions);
        }

        /** The same as {@link #jacobianReverse}, but best for small arguments. */
        public static UnaryOperator<NDList> jacobianForward(
                Function<NDList, NDList> function, int... positions) {
            return atPositions(function, Native::jacobianForward, positions);
        }

        /** Returns the second derivatives for each pair of arguments, row by row. */
        public static UnaryOperator<NDList> hessian(
                Function<NDList, NDArray> function, int... positions) {
            return atPositions(function.andThen(NDList::new), Native::hessian, positions);
        }

        /**
         * Maps the function over one axis of each argument, by default the first. See {@link
         * #UNMAPPED}.
         */
        public static UnaryOperator<NDList> vmap(Function<NDList, NDList> function, int... inAxes) {
            return vmap(function, inAxes.length == 0 ? new int[] {0} : inAxes, new int[] {0});
        }

        /** Also says along which axis each result is stacked. A single axis serves a whole list. */
        public static UnaryOperator<NDList> vmap(
                Function<NDList, NDList> function, int[] inAxes, int[] outAxes) {
            int[] in = inAxes.clone();
            int[] out = outAxes.clone();
            return transformed(
                    function, (lambda, handles) -> Native.vmap(lambda, handles, in, out));
        }

        /**
         * Saves memory: the function's intermediates are computed again for its derivative, instead
         * of kept.
         */
        public static UnaryOperator<NDList> checkpoint(Function<NDList, NDList> function) {
            return transformed(function, Native::checkpoint);
        }

        /** Gives the function another derivative than that of its operations. */
        public static UnaryOperator<NDList> customVjp(
                Function<NDList, NDList> function, VjpRule<NDList> rule) {
            Objects.requireNonNull(rule, "rule");
            return transformed(
                    function,
                    (lambda, handles) ->
                            Native.customVjp(
                                    lambda, handles, Loan.of(asLambda(rule, handles.length))));
        }

        /**
         * Traces the function once for each list of shapes and dtypes, which may be empty, and
         * replays it.
         */
        public static Compiled<NDList> compile(Function<NDList, NDList> function) {
            return new Compiled<>(Form.LIST, function);
        }

        /**
         * Loops along the first axis of all the scanned arrays. Any list but theirs may be empty.
         */
        public static Scanned<NDList> scan(
                BiFunction<NDList, NDList, Scanned<NDList>> body, NDList initial, NDList scanned) {
            return ControlFlow.scan(body, initial, scanned, ControlFlow.AS_SCANNED);
        }

        /** Loops a number of times, with nothing to scan. */
        public static Scanned<NDList> scan(
                Function<NDList, Scanned<NDList>> body, NDList initial, long turns) {
            if (turns < 0) {
                throw new IllegalArgumentException("scan: there cannot be " + turns + " turns");
            }
            return ControlFlow.scan(
                    (carry, none) -> body.apply(carry), initial, new NDList(), turns);
        }

        /** Applies one of two functions, by a condition of one element. */
        public static NDList cond(
                NDArray condition,
                Function<NDList, NDList> ifTrue,
                Function<NDList, NDList> ifFalse,
                NDList arguments) {
            return ControlFlow.cond(condition, ifTrue, ifFalse, arguments);
        }

        /** Applies the body as long as the condition, of one element, holds. */
        public static NDList whileLoop(
                Function<NDList, NDArray> condition,
                Function<NDList, NDList> body,
                NDList initial) {
            return ControlFlow.whileLoop(condition, body, initial);
        }

        /** It gets the arguments, the results and the cotangents in one list. */
        private static Lambda asLambda(VjpRule<NDList> rule, int arguments) {
            return new TracedFunction(
                            all -> {
                                int end = (arguments + all.size()) / 2;
                                return rule.apply(
                                        all.subNDList(0, arguments),
                                        all.subNDList(arguments, end),
                                        all.subNDList(end));
                            })
                    .forLater();
        }

        private static UnaryOperator<NDList> atPositions(
                Function<NDList, NDList> function, Differentiation transform, int[] positions) {
            int[] chosen = positions.clone();
            return transformed(
                    function, (lambda, handles) -> transform.call(lambda, handles, chosen));
        }

        private static UnaryOperator<NDList> transformed(
                Function<NDList, NDList> function, BiFunction<Lambda, long[], long[]> transform) {
            TracedFunction traced = new TracedFunction(function);
            return arguments -> traced.call(arguments, transform);
        }

        private interface Differentiation {
            long[] call(Lambda function, long[] arguments, int[] positions);
        }
    }
}
