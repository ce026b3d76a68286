package dev.corten.table;

import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;

import dev.corten.Pullback;
import dev.corten.Transforms;
import dev.corten.testing.Checks;

import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Random;
import java.util.function.BinaryOperator;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Checks a function's derivatives against central differences. Floats become float64, and complex
 * numbers become pairs of float32.
 */
final class Derivatives {

    private final UnaryOperator<NDList> function;
    private final NDList original;
    private final Random random;

    Derivatives(UnaryOperator<NDList> function, NDList original, Random random) {
        this.function = function;
        this.original = original;
        this.random = random;
    }

    static boolean isInexact(NDArray array) {
        return array.getDataType().isFloating();
    }

    /** The function from its inexact arguments to its inexact results. */
    private NDList apply(NDList point) {
        Iterator<NDArray> moved = point.iterator();
        NDList arguments =
                map(
                        original,
                        x ->
                                !isInexact(x)
                                        ? x
                                        : x.getDataType() == DataType.COMPLEX64
                                                ? moved.next().complex()
                                                : moved.next());
        return realParts(function.apply(arguments));
    }

    private static NDList realParts(NDList arrays) {
        return new NDList(
                arrays.stream()
                        .filter(Derivatives::isInexact)
                        .map(x -> x.getDataType() == DataType.COMPLEX64 ? x.real() : x)
                        .toList());
    }

    /** Returns false if the function is finite at none of the points tried. */
    boolean check() {
        NDList stored =
                realParts(
                        map(
                                original,
                                x ->
                                        isInexact(x) && x.getDataType() != DataType.COMPLEX64
                                                ? x.toType(DataType.FLOAT64, true)
                                                : x));
        // The table is full of ties and kinks, and some of its values lie outside a domain.
        List<UnaryOperator<NDArray>> moves =
                List.of(
                        x -> x.add(noise(x, 0.03, 0.22)),
                        x -> noise(x, 0.1, 0.9),
                        x -> noise(x, 1.1, 1.9));
        for (UnaryOperator<NDArray> move : moves) {
            NDList point = map(stored, move);
            if (isModerate(point) && isModerate(apply(point))) {
                checkAt(point);
                return true;
            }
        }
        return false;
    }

    private static boolean isModerate(NDList arrays) {
        return arrays.stream()
                .flatMapToDouble(x -> Arrays.stream(Checks.doubles(x)))
                .allMatch(x -> Math.abs(x) < 1e3);
    }

    private void checkAt(NDList point) {
        NDList values = apply(point);
        if (values.isEmpty()) {
            return;
        }
        boolean precise =
                Stream.concat(point.stream(), values.stream())
                        .allMatch(x -> x.getDataType() == DataType.FLOAT64);
        double step = precise ? 1e-6 : 0x1p-9;
        double tolerance = precise ? 1e-6 : 1e-2;
        NDList tangents = directions(point);
        NDList differences =
                zip(
                        apply(zip(point, tangents, (x, t) -> x.add(t.mul(step)))),
                        apply(zip(point, tangents, (x, t) -> x.sub(t.mul(step)))),
                        (ahead, behind) -> ahead.sub(behind).div(2 * step));
        double scale = 1 + Math.sqrt(dot(differences, differences));

        NDList forward = Transforms.OfList.jvp(this::apply, point, tangents).derivative();
        for (int i = 0; i < values.size(); i++) {
            assertClose(differences.get(i), forward.get(i), tolerance * scale);
        }

        NDList cotangents = directions(values);
        UnaryOperator<NDList> pullBack =
                both -> {
                    try (Pullback<NDList> pullback =
                            Transforms.OfList.vjp(this::apply, both.subNDList(0, point.size()))) {
                        return pullback.apply(both.subNDList(point.size()));
                    }
                };
        NDList reverse = pullBack.apply(new NDList(point).addAll(cotangents));
        for (int i = 0; i < point.size(); i++) {
            assertEquals(point.get(i).getShape(), reverse.get(i).getShape());
            assertEquals(point.get(i).getDataType(), reverse.get(i).getDataType());
        }
        assertEquals(
                dot(cotangents, differences), dot(reverse, tangents), tolerance * scale, "vjp");

        NDList nearby = map(point, x -> x.add(noise(x, 0, 0.02)));
        PerExample.check(
                pullBack,
                List.of(new NDList(point).addAll(cotangents), nearby.addAll(directions(values))),
                random);
    }

    private NDList directions(NDList arrays) {
        return map(arrays, x -> noise(x, -1, 1));
    }

    private NDArray noise(NDArray like, double low, double high) {
        return like.getManager()
                .create(random.doubles(like.size(), low, high).toArray(), like.getShape())
                .toType(like.getDataType(), false);
    }

    private static double dot(NDList a, NDList b) {
        return zip(a, b, NDArray::mul).stream()
                .flatMapToDouble(x -> Arrays.stream(Checks.doubles(x)))
                .sum();
    }

    static NDList map(NDList arrays, UnaryOperator<NDArray> change) {
        return new NDList(arrays.stream().map(change).toList());
    }

    private static NDList zip(NDList a, NDList b, BinaryOperator<NDArray> combine) {
        return new NDList(
                IntStream.range(0, a.size())
                        .mapToObj(i -> combine.apply(a.get(i), b.get(i)))
                        .toList());
    }
}
