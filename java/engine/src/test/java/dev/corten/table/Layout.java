package dev.corten.table;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.SparseFormat;

import dev.corten.Corten;
import dev.corten.Sharding;

import java.util.stream.IntStream;

/** Ways to hold the same values. The table itself has the broadcast, empty and rank-0 arrays. */
enum Layout {
    DENSE,
    OFFSET,
    TRANSPOSED,
    STEPPED,
    FLIPPED,
    SPARSE,
    SPLIT_FIRST,
    SPLIT_LAST;

    NDArray of(NDArray x) {
        int[] axes = IntStream.range(0, x.getShape().dimension()).toArray();
        return switch (this) {
            case DENSE -> x;
            case OFFSET -> x.onesLike().stack(x).get(1);
            case TRANSPOSED -> x.transpose().duplicate().transpose();
            case STEPPED -> x.stack(x.onesLike(), -1).get("..., 0");
            case FLIPPED -> x.flip(axes).duplicate().flip(axes);
            case SPARSE ->
                    x.isScalar()
                            ? x
                            : x.toSparse(
                                    x.size() % 2 == 0 ? SparseFormat.COO : SparseFormat.ROW_SPARSE);
            case SPLIT_FIRST -> split(x, 0);
            case SPLIT_LAST -> split(x, axes.length - 1);
        };
    }

    /** Unevenly, with an empty piece first. */
    private static NDArray split(NDArray x, int axis) {
        Device[] devices = {x.getDevice(), Corten.logicalCpu(0), x.getDevice()};
        if (x.isScalar()) {
            return Sharding.replicated(devices).shard(x);
        }
        long size = x.size(axis);
        return Sharding.split(axis, devices).withSizes(0, size / 3, size - size / 3).shard(x);
    }
}
