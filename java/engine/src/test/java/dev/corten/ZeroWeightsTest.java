package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.modality.cv.Image.Interpolation;
import ai.djl.modality.cv.util.NDImageUtils;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.Shape;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** What has a weight counts, and what has none does not, even if it is NaN or infinite. */
class ZeroWeightsTest extends WithManager {

    private static final float NAN = Float.NaN;
    private static final float INFINITY = Float.POSITIVE_INFINITY;

    private NDArray row(float... values) {
        return manager.create(values).reshape(1, -1, 1);
    }

    @Test
    void shrinkingSkipsNoPixel() {
        NDArray shrunk = NDImageUtils.resize(row(255, 0, 0, 255, 255, 0, 0, 255), 2, 1);
        assertClose(row(118.392_86f, 118.392_86f), shrunk, 1e-4);
    }

    @ParameterizedTest
    @EnumSource
    void resizingToTheSameSizeChangesNothing(Interpolation mode) {
        assertValues(
                NDImageUtils.resize(row(1, NAN, 3, INFINITY), 4, 1, mode), 1, NAN, 3, INFINITY);
    }

    @ParameterizedTest
    @EnumSource
    void aPixelReachesOnlyThoseThatDependOnIt(Interpolation mode) {
        for (int width : new int[] {2, 3, 4, 7, 18, 27}) {
            NDArray weights = NDImageUtils.resize(row(0, 0, 0, 0, 1, 0, 0, 0, 0), width, 1, mode);
            NDArray image = row(0, 0, 0, 0, INFINITY, 0, 0, 0, 0);
            NDArray resized = NDImageUtils.resize(image, width, 1, mode);
            assertEquals(weights.sign(), resized.sign());
        }
    }

    @Test
    void aPercentileOnAValueIgnoresItsNeighbour() {
        NDArray values = manager.arange(101f);
        values.set(new NDIndex("8:"), INFINITY);
        assertValues(values.percentile(7), 7);
    }

    @Test
    void aTermWithAFactorOfZeroIsLeftOut() {
        NDArray two = manager.full(new Shape(1, 1), 2f);
        assertValues(Ops.addMm(two.mul(NAN), two, two, 1, 0), 4);
        assertValues(Ops.addMm(two, two.mul(NAN), two, 0, 1), 2);
    }

    @Test
    @Tag("device")
    void aMaskedBlockIsLeftOut() {
        NDArray left = manager.ones(new Shape(1, 33));
        left.set(new NDIndex("0, 32"), NAN);
        NDArray mask = manager.create(new boolean[][] {{true, false}});
        assertValues(
                Ops.blockMaskedMm(left, manager.ones(new Shape(33, 1)), 32, null, mask, null), 32);
    }

    @Test
    @Tag("device")
    void aHiddenKeyIsLeftOut() {
        NDArray tokens = manager.arange(20f).sin().reshape(1, 5, 4);
        NDArray spoiled = tokens.duplicate();
        spoiled.set(new NDIndex(":, 4"), NAN);
        AttentionOptions masked = AttentionOptions.DEFAULT.withMask(manager.arange(5).lt(4));
        for (NDArray queries : new NDArray[] {tokens, tokens.get(":, :1")}) {
            assertClose(
                    Ops.attention(queries, tokens, tokens, masked),
                    Ops.attention(queries, spoiled, spoiled, masked),
                    1e-6);
        }
        AttentionOptions causal = AttentionOptions.DEFAULT.withCausal(true);
        NDArray result = Ops.attention(tokens, spoiled, spoiled, causal);
        assertClose(
                Ops.attention(tokens, tokens, tokens, causal).get(":, :4"),
                result.get(":, :4"),
                1e-6);
        assertValues(result.get(":, 4"), NAN, NAN, NAN, NAN);
    }
}
