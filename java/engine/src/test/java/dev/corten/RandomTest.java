package dev.corten;

import static dev.corten.testing.Checks.assertClose;
import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.engine.Engine;
import ai.djl.modality.cv.util.NDImageUtils;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.norm.Dropout;

import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

import java.util.List;

/** Seeded, so the statistical bounds, of about five standard errors, cannot fail by chance. */
class RandomTest extends WithManager {

    private static final Shape MANY = new Shape(40_000);

    @BeforeEach
    void seed() {
        Engine.getInstance().setRandomSeed(1);
    }

    private static void assertMoments(NDArray draws, double mean, double variance) {
        NDArray values = draws.toType(DataType.FLOAT64, false);
        assertEquals(mean, values.mean().getDouble(), 5 * Math.sqrt(variance / values.size()));
        assertEquals(variance, Ops.var(values, null, false, 0).getDouble(), 0.1 * variance);
    }

    @Test
    void aSeedGivesTheSameDrawsOnAnyNumberOfThreads() {
        int threads = Corten.threads();
        NDArray first = manager.randomNormal(MANY);
        assertNotEquals(first, manager.randomNormal(MANY));
        seed();
        Corten.setThreads(threads + 2);
        NDArray again = manager.randomNormal(MANY);
        Corten.setThreads(threads);
        assertEquals(first, again);
        Engine.getInstance().setRandomSeed(2);
        assertEquals(0, manager.randomNormal(MANY).mul(first).mean().getFloat(), 0.025);
    }

    @ParameterizedTest
    @EnumSource(names = {"FLOAT16", "BFLOAT16", "FLOAT32", "FLOAT64"})
    void continuousLawsHaveTheirMomentsAndRanges(DataType type) {
        NDArray uniform = manager.randomUniform(-1, 2, MANY, type);
        assertEquals(type, uniform.getDataType());
        assertMoments(uniform, 0.5, 0.75);
        assertTrue(uniform.gte(-1).logicalAnd(uniform.lt(2)).all().getBoolean());
        assertMoments(manager.randomNormal(3, 2, MANY, type), 3, 4);
        NDArray truncated = manager.truncatedNormal(1, 0.5f, MANY, type);
        assertMoments(truncated, 1, 0.25 * 0.7737);
        assertTrue(truncated.sub(1).abs().lte(1).all().getBoolean());
    }

    @Test
    void integersAreUniformAndExact() {
        NDList distinct =
                manager.randomInteger(-2, 3, MANY, DataType.INT8).unique(true, false, true);
        assertValues(distinct.get(0), -2, -1, 0, 1, 2);
        assertTrue(distinct.get(2).sub(8000).abs().lt(400).all().getBoolean());
        assertMoments(
                manager.randomInteger(Long.MIN_VALUE, Long.MAX_VALUE, MANY, DataType.INT64).mod(2),
                0.5,
                0.25);
        NDArray permutation = manager.randomPermutation(1000);
        assertEquals(manager.arange(0, 1000, 1, DataType.INT64), permutation.sort());
        assertNotEquals(permutation, permutation.sort());
    }

    @Test
    void eachParameterGetsItsOwnDraws() {
        NDArray parameters = manager.create(new float[] {0.5f, 40, 0});
        NDArray normal = manager.sampleNormal(parameters, manager.create(2f), MANY);
        NDArray poisson = manager.samplePoisson(parameters, MANY);
        NDArray gamma = manager.sampleGamma(parameters, manager.create(2f), MANY);
        for (int i = 0; i < 3; i++) {
            float parameter = parameters.getFloat(i);
            assertMoments(normal.get(i), parameter, 4);
            assertMoments(poisson.get(i), parameter, parameter);
            assertMoments(gamma.get(i), 2 * parameter, 4 * parameter);
        }
        NDArray counts =
                manager.randomMultinomial(10, manager.create(new float[] {0.2f, 0.5f, 0}), MANY);
        assertTrue(counts.sum(new int[] {1}).contentEquals(10));
        assertMoments(counts.get(":, 1"), 5, 2.5);
        assertMoments(counts.get(":, 2"), 3, 2.1);
    }

    @Test
    void dropoutKeepsTheMean() {
        NDArray ones = manager.ones(MANY);
        assertMoments(Dropout.dropout(ones, 0.75f, true).head(), 1, 3);
        assertTrue(Dropout.dropout(ones, 1, true).head().contentEquals(0));
    }

    @Test
    void eachImageFlipsWithProbabilityOneHalf() {
        NDArray images = manager.arange(4).reshape(2, 2, 1).broadcast(4000, 2, 2, 1);
        assertMoments(NDImageUtils.randomFlipLeftRight(images).get(":, 0, 0, 0"), 0.5, 0.25);
        assertMoments(NDImageUtils.randomFlipTopBottom(images).get(":, 0, 0, 0"), 1, 1);
    }

    @Test
    void colourChangesKeepWhatTheyShould() {
        NDArray pixels =
                manager.create(new float[] {200, 100, 50, 80, 80, 80}, new Shape(1, 2, 3))
                        .broadcast(4000, 1, 2, 3);
        NDArray luma = manager.create(new float[] {0.299f, 0.587f, 0.114f});
        assertMoments(NDImageUtils.randomBrightness(pixels, 0.3f).get(":, 0, 0, 1"), 100, 300);
        for (NDArray changed :
                List.of(
                        NDImageUtils.randomHue(pixels, 0.5f),
                        NDImageUtils.randomColorJitter(pixels, 0, 0, 0.5f, 0))) {
            assertClose(pixels.matMul(luma), changed.matMul(luma), 0.2);
            assertClose(pixels.get(":, :, 1"), changed.get(":, :, 1"), 0.01);
            assertTrue(Ops.std(changed.get(":, 0, 0, 2"), null, false, 0).getFloat() > 10);
        }
        NDArray contrasted = NDImageUtils.randomColorJitter(pixels, 0, 0.5f, 0, 0);
        assertClose(
                pixels.matMul(luma).mean(new int[] {2}),
                contrasted.matMul(luma).mean(new int[] {2}),
                0.01);
        NDArray bytes =
                NDImageUtils.randomBrightness(pixels.toType(DataType.UINT8, false), 0.5f)
                        .get(":, 0, 0, 0");
        assertEquals(DataType.UINT8, bytes.getDataType());
        assertValues(bytes.min().stack(bytes.max()), 100, 255);
    }

    @Test
    void badParametersAreNamed() {
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.randomUniform(2, 1, MANY),
                "from 2 up to 1");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.randomNormal(MANY, DataType.INT32),
                "int32");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.randomInteger(0, 300, MANY, DataType.UINT8),
                "uint8");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.samplePoisson(manager.create(-1f)),
                "mean cannot be -1");
        assertRefused(
                IllegalArgumentException.class,
                () -> manager.randomMultinomial(1, manager.ones(new Shape(3))),
                "add up to 2");
    }
}
