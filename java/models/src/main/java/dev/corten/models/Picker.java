package dev.corten.models;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;

import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;

/** Picks the tokens of one text from their logits, with the steps in the order of transformers. */
final class Picker {

    /** Sorting so many of the likeliest tokens costs little, and nearly always settles a draw. */
    private static final int LIKELY = 256;

    private final Sampling.Values how;
    private final SplittableRandom random;
    private final BitSet seen = new BitSet();

    /** How often each token was picked. */
    private final Map<Long, Integer> counts = new HashMap<>();

    Picker(Sampling sampling, long... prompt) {
        how = sampling.values;
        random = how.seed == null ? new SplittableRandom() : new SplittableRandom(how.seed);
        Arrays.stream(prompt).forEach(token -> seen.set((int) token));
    }

    /**
     * Takes (1, vocabulary) logits, which it changes, and the booleans of the tokens that are
     * allowed, or null. It leaves temporaries in their managers.
     */
    long pick(NDArray logits, NDArray allowed) {
        NDManager temporaries = logits.getManager();
        if (how.penalty != 1) {
            NDIndex earlier =
                    new NDIndex(
                            ":, {}", temporaries.create(seen.stream().asLongStream().toArray()));
            NDArray own = logits.get(earlier);
            logits.set(
                    earlier, NDArrays.where(own.lt(0), own.mul(how.penalty), own.div(how.penalty)));
        }
        if ((how.frequencyPenalty != 0 || how.presencePenalty != 0) && !counts.isEmpty()) {
            NDIndex picked =
                    new NDIndex(
                            ":, {}",
                            temporaries.create(
                                    counts.keySet().stream().mapToLong(id -> id).toArray()));
            double[] costs =
                    counts.values().stream()
                            .mapToDouble(
                                    count -> how.presencePenalty + count * how.frequencyPenalty)
                            .toArray();
            logits.set(
                    picked,
                    logits.get(picked)
                            .sub(temporaries.create(costs).toType(logits.getDataType(), false)));
        }
        NDArray open = logits;
        if (allowed != null) {
            open = NDArrays.where(allowed, logits, temporaries.create(Float.NEGATIVE_INFINITY));
        }
        long token = how.temperature == 0 || how.topK == 1 ? open.argMax().getLong() : draw(open);
        seen.set((int) token);
        counts.merge(token, 1, Integer::sum);
        return token;
    }

    private long draw(NDArray logits) {
        int all = (int) Math.min(how.topK, logits.size());
        double share = random.nextDouble();
        if (all == logits.size() && all > LIKELY && !logits.getDevice().isGpu()) {
            double whole = logits.sub(logits.max()).divi(how.temperature).exp().sum().getFloat();
            long token = drawAmong(logits, LIKELY, whole, share);
            if (token >= 0) {
                return token;
            }
        }
        return drawAmong(logits, all, Double.NaN, share);
    }

    /**
     * Returns -1 if the draw falls among the other tokens.
     *
     * @param whole the weight of all tokens against the likeliest, or NaN if no others count
     */
    private long drawAmong(NDArray logits, int count, double whole, double share) {
        NDList best = logits.topK(count, -1);
        // One read for both, since each waits for a GPU.
        double[] values =
                best.get(0).toType(DataType.FLOAT64, false).concat(best.get(1), -1).toDoubleArray();
        double[] totals = new double[count];
        int likelyEnough = 0;
        for (int rank = 0; rank < count; rank++) {
            double weight = Math.exp((values[rank] - values[0]) / how.temperature);
            totals[rank] = weight + (rank == 0 ? 0 : totals[rank - 1]);
            likelyEnough += weight >= how.minP ? 1 : 0;
        }
        boolean areAll = Double.isNaN(whole);
        double wanted = how.topP * (areAll ? totals[count - 1] : whole);
        int last =
                Math.min(
                        firstToReach(totals, wanted),
                        likelyEnough == count && !areAll ? count : Math.max(0, likelyEnough - 1));
        int rank =
                last == count && how.topP < 1 || last == count && how.minP > 0
                        ? count
                        : firstToReach(totals, share * (last == count ? whole : totals[last]));
        return rank == count ? -1 : (long) values[count + rank];
    }

    private static int firstToReach(double[] totals, double level) {
        int rank = 0;
        while (rank < totals.length && totals[rank] < level) {
            rank++;
        }
        return rank;
    }
}
