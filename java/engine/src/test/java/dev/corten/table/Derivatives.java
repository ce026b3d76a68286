package dev.corten.table;

import static dev.corten.testing.Checks.assertClose;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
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

    /** Returns false if the function is smooth at none of the points tried. */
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
            if (isModerate(point) && isModerate(apply(point)) && checkAt(point, this::apply)) {
                return true;
            }
        }
        // Some results are nowhere finite, such as the maximum of no elements or the variance of
        // one.
        NDList inside = map(stored, moves.get(1));
        return apply(inside).stream().noneMatch(x -> x.abs().lt(1e3).any().getBoolean())
                || checkAt(
                        inside,
                        point ->
                                map(
                                        apply(point),
                                        x -> NDArrays.where(x.abs().lt(1e3), x, x.zerosLike())));
    }

    private static boolean isModerate(NDList arrays) {
        return arrays.stream()
                .flatMapToDouble(x -> Arrays.stream(Checks.doubles(x)))
                .allMatch(x -> Math.abs(x) < 1e3);
    }

    /** Returns false if the point lies at a jump. */
    private boolean checkAt(NDList point, UnaryOperator<NDList> real) {
        NDList values = real.apply(point);
        if (values.isEmpty()) {
            return true;
        }
        boolean precise =
                Stream.concat(point.stream(), values.stream())
                        .allMatch(x -> x.getDataType() == DataType.FLOAT64);
        // Only a cast gives half precision here, and it is linear.
        boolean coarse = values.head().getDataType().getNumOfBytes() == 2;
        double step = precise ? 1e-6 : coarse ? 64 : 0x1p-9;
        double tolerance = precise ? 1e-6 : 1e-2;
        NDList tangents = directions(point);
        NDList ahead = real.apply(zip(point, tangents, (x, t) -> x.add(t.mul(step))));
        NDList behind = real.apply(zip(point, tangents, (x, t) -> x.sub(t.mul(step))));
        NDList differences = zip(ahead, behind, (a, b) -> a.sub(b).div(2 * step));
        double scale = 1 + Math.sqrt(dot(differences, differences));
        NDList bends = zip(zip(ahead, behind, NDArray::add), values, (sum, x) -> sum.sub(x.mul(2)));
        if (Math.sqrt(dot(bends, bends)) > step * scale) {
            return false;
        }

        NDList forward = Transforms.OfList.jvp(real, point, tangents).derivative();
        for (int i = 0; i < values.size(); i++) {
            assertClose(differences.get(i), forward.get(i), tolerance * scale);
        }

        NDList cotangents = directions(values);
        UnaryOperator<NDList> pullBack =
                both -> {
                    try (Pullback<NDList> pullback =
                            Transforms.OfList.vjp(real, both.subNDList(0, point.size()))) {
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
        return true;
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
