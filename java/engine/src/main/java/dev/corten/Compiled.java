package dev.corten;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.arrays.TracedFunction;
import dev.corten.internal.bridge.Native;
import dev.corten.internal.lifetimes.NativeObject;

import java.util.function.Function;
import java.util.function.UnaryOperator;

/**
 * A function that runs in Java only the first time that it gets some shapes and dtypes. Later calls
 * replay its operations natively, from any thread.
 *
 * <p>Each call sees the present values of the {@link Variable}s and the arrays that require
 * gradients. Everything else that the function captures stays as it was when traced. The 128 most
 * recently used programs are held until this is closed or unreachable, or fewer if their constants
 * are large. Shapes whose program was dropped are traced again.
 *
 * @param <T> an array or a list
 */
public final class Compiled<T> implements UnaryOperator<T>, AutoCloseable {

    private final Form<T> form;
    private final TracedFunction function;
    private final NativeObject programs;

    Compiled(Form<T> form, Function<NDList, NDList> function) {
        this.form = form;
        this.function = new TracedFunction(function);
        programs = new NativeObject("the compiled function", Native.newCompiled());
    }

    @Override
    public T apply(T argument) {
        NDList arguments = form.toList().apply(argument);
        return form.fromList()
                .apply(
                        programs.use(
                                own ->
                                        function.call(
                                                arguments,
                                                (lambda, h) ->
                                                        Native.callCompiled(lambda, h, own))));
    }

    /**
     * Returns the program that runs for such arguments, with a line for each kernel or view. The
     * function is traced if need be, but the program does not run. The text is for people, and may
     * change.
     */
    public String describe(T argument) {
        NDList arguments = form.toList().apply(argument);
        return programs.use(
                own ->
                        Calls.value(
                                h -> Native.describeCompiled(function.on(arguments), h, own),
                                arguments.toArray(NDArray[]::new)));
    }

    @Override
    public void close() {
        programs.close();
    }
}
