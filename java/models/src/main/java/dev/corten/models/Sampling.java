package dev.corten.models;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;

import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.function.ToLongFunction;

/** The immutable options of a {@link Generator}: how it picks tokens, and how many. */
public final class Sampling {

    /** Takes the likeliest token, at most 256 times. */
    public static final Sampling GREEDY = new Sampling(0, Integer.MAX_VALUE, 1, null, 256);

    /** Draws at most 256 tokens from the model's own distribution. */
    public static final Sampling RANDOM = GREEDY.withTemperature(1);

    final int maxTokens;

    private final double temperature;
    private final int topK;
    private final double topP;
    private final Long seed;

    private Sampling(double temperature, int topK, double topP, Long seed, int maxTokens) {
        this.temperature = temperature;
        this.topK = topK;
        this.topP = topP;
        this.seed = seed;
        this.maxTokens = maxTokens;
    }

    /** Divides the logits by this before drawing. 0 takes the likeliest token. */
    public Sampling withTemperature(double temperature) {
        require(
                temperature >= 0 && Double.isFinite(temperature),
                "the temperature must be 0 or more",
                temperature);
        return new Sampling(temperature, topK, topP, seed, maxTokens);
    }

    /** Draws among this many of the likeliest tokens. */
    public Sampling withTopK(int topK) {
        require(topK > 0, "top-k must be positive", topK);
        return new Sampling(temperature, topK, topP, seed, maxTokens);
    }

    /** Draws among the fewest tokens that hold this share of the probability, after top-k. */
    public Sampling withTopP(double topP) {
        require(topP > 0 && topP <= 1, "top-p must be above 0 and at most 1", topP);
        return new Sampling(temperature, topK, topP, seed, maxTokens);
    }

    /** Makes the draws repeatable. */
    public Sampling withSeed(long seed) {
        return new Sampling(temperature, topK, topP, seed, maxTokens);
    }

    /** Stops after this many new tokens. */
    public Sampling withMaxTokens(int maxTokens) {
        require(maxTokens >= 0, "the number of tokens must be 0 or more", maxTokens);
        return new Sampling(temperature, topK, topP, seed, maxTokens);
    }

    private static void require(boolean holds, String rule, Number value) {
        if (!holds) {
            throw new IllegalArgumentException(rule + ", not " + value);
        }
    }

    /** Returns what picks the tokens of one text from their logits. */
    ToLongFunction<NDArray> newPicker() {
        SplittableRandom random =
                seed == null ? new SplittableRandom() : new SplittableRandom(seed);
        return logits -> {
            int count = temperature == 0 ? 1 : (int) Math.min(topK, logits.size());
            try (NDList best = logits.topK(count, -1)) {
                return count == 1 ? best.get(1).getLong() : draw(best, random);
            }
        };
    }

    /** Reads the logits and their tokens together, since each read waits for a GPU. */
    private long draw(NDList best, SplittableRandom random) {
        try (NDArray logits = best.get(0).toType(DataType.FLOAT64, true);
                NDArray both = logits.concat(best.get(1), -1)) {
            double[] values = both.toDoubleArray();
            int count = values.length / 2;
            return (long) values[count + draw(Arrays.copyOf(values, count), random)];
        }
    }

    /** The logits are in falling order. */
    private int draw(double[] logits, SplittableRandom random) {
        double[] totals = new double[logits.length];
        double total = 0;
        for (int rank = 0; rank < logits.length; rank++) {
            total += Math.exp((logits[rank] - logits[0]) / temperature);
            totals[rank] = total;
        }
        return firstToReach(
                totals, random.nextDouble() * totals[firstToReach(totals, topP * total)]);
    }

    private static int firstToReach(double[] totals, double level) {
        int rank = 0;
        while (totals[rank] < level) {
            rank++;
        }
        return rank;
    }
}
