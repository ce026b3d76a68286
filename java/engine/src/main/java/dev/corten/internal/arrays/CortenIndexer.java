package dev.corten.internal.arrays;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDArrayIndexer;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.index.full.NDIndexFullPick;
import ai.djl.ndarray.index.full.NDIndexFullSlice;
import ai.djl.ndarray.index.full.NDIndexFullTake;

import java.util.Arrays;
import java.util.Set;
import java.util.stream.Collectors;

/** DJL's indexer, for the callers that ask for one. Every form becomes a plain {@link NDIndex}. */
final class CortenIndexer extends NDArrayIndexer {

    private final NDManager manager;

    CortenIndexer(NDManager manager) {
        this.manager = manager;
    }

    @Override
    public NDArray get(NDArray array, NDIndex index) {
        return new EncodedIndex(index).get(manager, array);
    }

    @Override
    public NDArray get(NDArray array, NDIndexFullPick pick) {
        return get(array, new NDIndex().addAllDim(pick.getAxis()).addPickDim(pick.getIndices()));
    }

    @Override
    public NDArray get(NDArray array, NDIndexFullTake take) {
        return get(
                array, new NDIndex().addAllDim(take.getAxis()).addIndices("{}", take.getIndices()));
    }

    @Override
    public NDArray get(NDArray array, NDIndexFullSlice slice) {
        return get(array, toIndex(slice));
    }

    @Override
    public void set(NDArray array, NDIndex index, Object value) {
        if (value instanceof Number number) {
            array.set(index, number);
        } else if (value instanceof NDArray values) {
            array.set(index, values);
        } else {
            throw new IllegalArgumentException(
                    "set: the value must be a Number or an NDArray, not " + value);
        }
    }

    @Override
    public void set(NDArray array, NDIndexFullSlice slice, NDArray values) {
        array.set(toIndex(slice), values);
    }

    @Override
    public void set(NDArray array, NDIndexFullSlice slice, Number value) {
        array.set(toIndex(slice), value);
    }

    @Override
    public void setScalar(NDArray array, NDIndex index, Number value) {
        array.setScalar(index, value);
    }

    private static NDIndex toIndex(NDIndexFullSlice slice) {
        NDIndex index = new NDIndex();
        Set<Integer> fixed =
                Arrays.stream(slice.getToSqueeze()).boxed().collect(Collectors.toSet());
        for (int axis = 0; axis < slice.getMin().length; axis++) {
            if (fixed.contains(axis)) {
                index.addIndices(slice.getMin()[axis]);
            } else {
                index.addSliceDim(
                        slice.getMin()[axis], slice.getMax()[axis], slice.getStep()[axis]);
            }
        }
        return index;
    }
}
