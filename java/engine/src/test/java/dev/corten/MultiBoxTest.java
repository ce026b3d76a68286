package dev.corten;

import static dev.corten.testing.Checks.assertValues;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.djl.modality.cv.MultiBoxDetection;
import ai.djl.modality.cv.MultiBoxPrior;
import ai.djl.modality.cv.MultiBoxTarget;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.Shape;

import dev.corten.testing.Checks;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

import java.util.List;

/**
 * No reference package has these operations, so the values are worked out from their definitions.
 */
@Tag("device")
class MultiBoxTest extends WithManager {

    private NDArray anchors() {
        return manager.create(
                new float[] {
                    0, 0, 0.5f, 0.5f, 0, 0, 0.5f, 0.4f, 0.5f, 0.5f, 1, 1, 0.6f, 0, 1, 0.4f
                },
                new Shape(1, 4, 4));
    }

    @Test
    void priorsCoverEachCell() {
        NDArray map = manager.zeros(new Shape(1, 1, 1, 2));
        NDArray priors =
                MultiBoxPrior.builder()
                        .setSizes(List.of(0.5f, 1f))
                        .setRatios(List.of(1f, 4f))
                        .build()
                        .generateAnchorBoxes(map);
        assertEquals(new Shape(1, 6, 4), priors.getShape());
        assertValues(
                priors.get("0, 3:"), 0.625, 0.25, 0.875, 0.75, 0.5, 0, 1, 1, 0.5, 0.375, 1, 0.625);
    }

    @Test
    void targetsMatchByOverlapAndMineTheHardestBackground() {
        NDArray labels =
                manager.create(
                        new float[] {2, 0, 0, 0.5f, 0.5f, -1, 0.5f, 0.5f, 1, 1},
                        new Shape(1, 2, 5));
        NDList inputs =
                new NDList(
                        anchors(),
                        labels,
                        manager.create(new float[] {0, 0, 5, 1, 0, 0, 0, 3}, new Shape(1, 2, 4)));
        NDList targets = MultiBoxTarget.builder().build().target(inputs);
        assertArrayEquals(
                new double[] {0, 0, 0, 0, 0, 1.25, 0, 5 * Math.log(1.25)},
                Checks.doubles(targets.get(0).get("0, :8")),
                1e-5);
        assertValues(targets.get(1).get("0, ::4"), 1, 1, 0, 0);
        assertValues(targets.get(2), 3, 3, 0, 0);
        assertValues(
                inputs.head()
                        .getNDArrayInternal()
                        .multiBoxTarget(inputs, 0.5f, -1, 0.5f, 0.5f, 0)
                        .get(2),
                3,
                3,
                -1,
                0);
    }

    @Test
    void detectionsAreDecodedRankedAndSuppressed() {
        NDArray scores =
                manager.create(
                        new float[] {0, 0, 0, 1, 0.5f, 0, 0.75f, 0, 0, 0.25f, 0, 0},
                        new Shape(1, 3, 4));
        NDArray offsets = manager.zeros(new Shape(1, 16));
        offsets.set(new NDIndex("0, 8"), 5);
        NDList inputs = new NDList(scores, offsets, anchors());
        NDArray rows = MultiBoxDetection.builder().build().detection(inputs).head();
        assertValues(rows.get("0, 0"), 0, 0.75, 0.75, 0.5, 1, 1);
        assertValues(rows.get("0, :, 0"), 0, 0, 1, -1);
        assertValues(
                MultiBoxDetection.builder()
                        .optForceSuppress(true)
                        .build()
                        .detection(inputs)
                        .head()
                        .get("0, :, 0"),
                0,
                0,
                -1,
                -1);
    }
}
