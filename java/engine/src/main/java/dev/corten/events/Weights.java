package dev.corten.events;

import ai.djl.ndarray.NDArray;

import dev.corten.internal.arrays.Calls;
import dev.corten.internal.bridge.Codes.WeightLaw;

import java.util.Locale;
import java.util.Objects;

/**
 * The law of a {@link Connectivity}'s weights. Its parameters are numbers, or rank-0 arrays that
 * can be trained. An array is read on every use, so it must stay open. A compiled function reads it
 * again only if it requires gradients.
 */
public final class Weights {

    /** An array, or a number where that is null. */
    record Parameter(NDArray array, double number) {

        static Parameter of(String name, double number) {
            if (!Double.isFinite(number)) {
                throw new IllegalArgumentException("weights: " + name + " cannot be " + number);
            }
            return new Parameter(null, number);
        }

        static Parameter of(String name, NDArray array) {
            if (!Calls.required(array).isScalar()) {
                throw new IllegalArgumentException(
                        "weights: "
                                + name
                                + " must have rank 0, not the shape "
                                + array.getShape());
            }
            return new Parameter(array, 0);
        }

        /** Arrays are compared by identity, since their values may change. */
        @Override
        public boolean equals(Object other) {
            return other instanceof Parameter that
                    && array == that.array
                    && Double.compare(number, that.number) == 0;
        }

        @Override
        public int hashCode() {
            return Objects.hash(System.identityHashCode(array), number);
        }

        @Override
        public String toString() {
            return array == null ? String.valueOf(number) : "an array";
        }
    }

    private static final Parameter UNUSED = new Parameter(null, 0);

    final WeightLaw law;
    final Parameter first;
    final Parameter second;

    private Weights(WeightLaw law, Parameter first, Parameter second) {
        this.law = law;
        this.first = first;
        this.second = second;
    }

    /** Gives every synapse the same weight. */
    public static Weights constant(double weight) {
        return new Weights(WeightLaw.CONSTANT, Parameter.of("the weight", weight), UNUSED);
    }

    /** Like {@link #constant(double)}, with a rank-0 array. */
    public static Weights constant(NDArray weight) {
        return new Weights(WeightLaw.CONSTANT, Parameter.of("the weight", weight), UNUSED);
    }

    /** Spreads the weights evenly from {@code low} to {@code high}. */
    public static Weights uniform(double low, double high) {
        if (high < low) {
            throw new IllegalArgumentException(
                    "weights: high is " + high + ", which is below low, " + low);
        }
        return new Weights(WeightLaw.UNIFORM, Parameter.of("low", low), Parameter.of("high", high));
    }

    /** Like {@link #uniform(double, double)}, with rank-0 arrays. */
    public static Weights uniform(NDArray low, NDArray high) {
        return new Weights(WeightLaw.UNIFORM, Parameter.of("low", low), Parameter.of("high", high));
    }

    /** Draws the weights from a normal distribution whose standard deviation is {@code sigma}. */
    public static Weights normal(double mean, double sigma) {
        if (sigma < 0) {
            throw new IllegalArgumentException("weights: sigma cannot be " + sigma);
        }
        return new Weights(
                WeightLaw.NORMAL, Parameter.of("the mean", mean), Parameter.of("sigma", sigma));
    }

    /** Like {@link #normal(double, double)}, with rank-0 arrays. */
    public static Weights normal(NDArray mean, NDArray sigma) {
        return new Weights(
                WeightLaw.NORMAL, Parameter.of("the mean", mean), Parameter.of("sigma", sigma));
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Weights that
                && law == that.law
                && first.equals(that.first)
                && second.equals(that.second);
    }

    @Override
    public int hashCode() {
        return Objects.hash(law, first, second);
    }

    @Override
    public String toString() {
        String parameters = law == WeightLaw.CONSTANT ? first.toString() : first + ", " + second;
        return law.name().toLowerCase(Locale.ROOT) + "(" + parameters + ")";
    }
}
