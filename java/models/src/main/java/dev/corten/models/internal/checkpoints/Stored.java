package dev.corten.models.internal.checkpoints;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import dev.corten.internal.ModelOps;

/** A weight as a checkpoint has it. Its rows are read when they are needed. */
public interface Stored {

    /** The elements that are read at a time, so that loading takes little more than the weights. */
    int SLAB = 1 << 20;

    Shape shape();

    /** Tells the formats of coded rows apart. */
    String kind();

    /** Null where the rows are coded. */
    DataType type();

    /**
     * Returns a new array of some rows of a matrix, or their panels if they are coded. Any other
     * shape counts as a matrix with its last axis for rows.
     */
    NDArray rows(NDManager owner, long first, long count) throws MalformedModelException;

    default long width() {
        return shape().isScalar() ? 1 : shape().tail();
    }

    default long height() {
        return shape().size() / Math.max(1, width());
    }

    /** The rows that are read at a time, which are whole panels. */
    default long slabRows() {
        return Math.max(1, SLAB / Math.max(1, width()) / ModelOps.PANEL_ROWS) * ModelOps.PANEL_ROWS;
    }

    /** As {@link #rows}, in float32. */
    default NDArray values(NDManager owner, long first, long count) throws MalformedModelException {
        try (NDManager temporaries = owner.newSubManager()) {
            NDArray own = rows(temporaries, first, count);
            return temporaries.ret(
                    type() == null
                            ? ModelOps.codedRows(
                                    temporaries.arange(0, (int) count, 1, DataType.INT64),
                                    own,
                                    new Shape(count, width()))
                            : own.toType(DataType.FLOAT32, false));
        }
    }

    /** An array that is in memory already. */
    record Held(NDArray array) implements Stored {

        @Override
        public Shape shape() {
            return array.getShape();
        }

        @Override
        public String kind() {
            return type().name();
        }

        @Override
        public DataType type() {
            return array.getDataType();
        }

        @Override
        public NDArray rows(NDManager owner, long first, long count) {
            try (NDArray matrix = array.reshape(height(), width())) {
                return matrix.get(owner, new NDIndex().addSliceDim(first, first + count));
            }
        }
    }
}
