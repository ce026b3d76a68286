package dev.corten.benchmarks;

import ai.djl.MalformedModelException;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDResource;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.DataType;

import dev.corten.Corten;
import dev.corten.Pullback;
import dev.corten.Transforms.OfList;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** Times the expressions of the program that compare/sweep writes. */
public final class SweepTimer {

    /** Gives an array or a list. Operands that a case lacks are null. */
    public interface Expression {
        NDResource apply(NDArray a, NDArray b, NDArray c, NDArray d, NDArray e, NDArray f);
    }

    private static final int OPERANDS = 6;

    /** Only so many of the first operands get a gradient. */
    private static final int DIFFERENTIATED = 3;

    private final List<Expression> expressions = new ArrayList<>();
    private final Path file;

    /** The file holds the operands of each case while it is prepared. */
    public SweepTimer(Path file) {
        this.file = file;
    }

    public void add(Expression expression) {
        expressions.add(expression);
    }

    /** Closes an expression's intermediates. */
    @SuppressWarnings("try")
    public static NDArray scoped(Supplier<NDArray> expression) {
        try (NDScope scope = new NDScope()) {
            NDArray result = expression.get();
            NDScope.unregister(result);
            return result;
        }
    }

    public void serve() throws IOException, MalformedModelException {
        Commands.serve(Engine.getEngine(Corten.ENGINE_NAME), this::prepare);
    }

    /**
     * The words are the case's number, whether it goes backward, and each operand's dtype and order
     * of axes.
     */
    private Task prepare(NDManager manager, List<String> words) {
        Expression expression = expressions.get(Integer.parseInt(words.get(0)));
        NDList stored = manager.load(file);
        NDArray[] x = new NDArray[OPERANDS];
        for (int at = 0; at < stored.size(); at++) {
            String[] parts = words.get(2 + at).split(":");
            String dtype = parts[0].replace("bool", "boolean").toUpperCase(Locale.ROOT);
            int[] order = Arrays.stream(parts[1].split(",")).mapToInt(Integer::parseInt).toArray();
            x[at] =
                    stored.get(Integer.toString(at))
                            .toType(DataType.valueOf(dtype), true)
                            .transpose(order);
        }
        Supplier<NDResource> work =
                Boolean.parseBoolean(words.get(1))
                        ? backward(expression, x)
                        : () -> apply(expression, x);
        try (NDResource first = work.get()) {
            return new Task(Task.repeating(() -> work.get().close()), Task.samplesOf(head(first)));
        }
    }

    private static NDResource apply(Expression expression, NDArray[] x) {
        return expression.apply(x[0], x[1], x[2], x[3], x[4], x[5]);
    }

    private static NDArray head(NDResource result) {
        return result instanceof NDList list ? list.head() : (NDArray) result;
    }

    /** Both passes. The cotangent is the size of the result, for which no gradient cancels out. */
    private static Supplier<NDResource> backward(Expression expression, NDArray[] x) {
        int[] wanted =
                IntStream.range(0, DIFFERENTIATED)
                        .filter(at -> x[at] != null && x[at].getDataType().isFloating())
                        .toArray();
        NDList arguments = new NDList(Arrays.stream(wanted).mapToObj(at -> x[at]).toList());
        NDArray result = head(apply(expression, x));
        NDList cotangent =
                new NDList(result.getDataType() == DataType.COMPLEX64 ? result : result.abs());
        Function<NDList, NDList> function =
                traced -> {
                    NDArray[] all = x.clone();
                    for (int at = 0; at < wanted.length; at++) {
                        all[wanted[at]] = traced.get(at);
                    }
                    return new NDList(head(apply(expression, all)));
                };
        return () -> {
            try (Pullback<NDList> pullback = OfList.vjp(function, arguments)) {
                pullback.value().close();
                return pullback.apply(cotangent);
            }
        };
    }
}
