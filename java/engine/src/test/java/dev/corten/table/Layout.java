package dev.corten.table;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.SparseFormat;

import java.util.stream.IntStream;

/** Ways to hold the same values. The table itself has the broadcast, empty and rank-0 arrays. */
enum Layout {
    DENSE,
    OFFSET,
    TRANSPOSED,
    STEPPED,
    FLIPPED,
    SPARSE;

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
        };
    }
}
