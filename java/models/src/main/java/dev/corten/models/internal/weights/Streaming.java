package dev.corten.models.internal.weights;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.ModelOps;
import dev.corten.models.internal.checkpoints.Stored;

import java.util.ArrayList;
import java.util.List;

/**
 * Joins a checkpoint's matrices a few rows at a time, so that none is ever whole in a wider form.
 */
final class Streaming {

    /** Makes a new array of some rows, or of their panels. */
    private interface Conversion {
        NDArray of(Stored source, NDManager owner, long first, long count)
                throws MalformedModelException;
    }

    private Streaming() {}

    static NDArray floats(List<Stored> sources, DataType type, NDManager owner)
            throws MalformedModelException {
        Conversion conversion =
                (source, own, first, count) ->
                        source.type() == type
                                ? source.rows(own, first, count)
                                : source.values(own, first, count).toType(type, false);
        return joined(sources, conversion, 1, owner);
    }

    /** Whether panels can hold these matrices one after another. */
    static boolean canCode(List<Stored> sources, NDManager owner) {
        return !owner.getDevice().isGpu()
                && sources.get(0).width() % ModelOps.GROUP == 0
                && sources.stream()
                        .limit(sources.size() - 1L)
                        .allMatch(source -> source.height() % ModelOps.PANEL_ROWS == 0);
    }

    static NDArray coded(List<Stored> sources, int bits, NDManager owner)
            throws MalformedModelException {
        Conversion conversion =
                (source, own, first, count) ->
                        ModelOps.encode(source.values(own, first, count), bits);
        return joined(sources, conversion, ModelOps.PANEL_ROWS, owner);
    }

    /** Of coded matrices. Neighbours in one format become one array. */
    static NDList asStored(List<Stored> sources, NDManager owner) throws MalformedModelException {
        NDList arrays = new NDList();
        List<Stored> run = new ArrayList<>();
        for (int at = 0; at < sources.size(); at++) {
            run.add(sources.get(at));
            if (at + 1 == sources.size()
                    || !sources.get(at + 1).kind().equals(sources.get(at).kind())) {
                arrays.add(joined(run, Stored::rows, ModelOps.PANEL_ROWS, owner));
                run.clear();
            }
        }
        return arrays;
    }

    /** A row of the result holds so many of the sources'. */
    private static NDArray joined(
            List<Stored> sources, Conversion conversion, int rowsInOne, NDManager owner)
            throws MalformedModelException {
        long height =
                (sources.stream().mapToLong(Stored::height).sum() + rowsInOne - 1) / rowsInOne;
        NDArray whole = null;
        long filled = 0;
        for (Stored source : sources) {
            for (long first = 0; first < source.height(); first += source.slabRows()) {
                try (NDManager temporaries = owner.newSubManager()) {
                    NDArray slab =
                            conversion.of(
                                    source,
                                    temporaries,
                                    first,
                                    Math.min(source.slabRows(), source.height() - first));
                    if (slab.size(0) == height) {
                        return temporaries.ret(slab);
                    }
                    whole =
                            whole == null
                                    ? ModelOps.lastingZeros(
                                            owner,
                                            new Shape(height, slab.size(1)),
                                            slab.getDataType())
                                    : whole;
                    whole.set(new NDIndex().addSliceDim(filled, filled + slab.size(0)), slab);
                    filled += slab.size(0);
                }
            }
        }
        return whole;
    }
}
