package dev.corten.spark;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;

import org.apache.spark.sql.Row;

import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/** Consecutive vectors of a partition, as one matrix. Not a record, which Kryo cannot read. */
final class VectorBlock {

    private final List<Object> ids = new ArrayList<>();
    private final int width;
    private final float[] values;

    /** Takes rows of an id and a vector. For a cosine, the vectors get a length of 1. */
    VectorBlock(List<Row> rows, Similarity similarity) {
        width = rows.get(0).getList(1).size();
        values = new float[Math.multiplyExact(rows.size(), width)];
        for (Row row : rows) {
            List<Float> vector = row.getList(1);
            int start = ids.size() * width;
            ids.add(row.get(0));
            checkWidth(row.get(0), vector.size());
            for (int at = 0; at < width; at++) {
                Float value = vector.get(at);
                if (value == null || !Float.isFinite(value)) {
                    throw new IllegalArgumentException(
                            "the vector of " + row.get(0) + " has " + value + " at position " + at);
                }
                values[start + at] = value;
            }
            if (similarity == Similarity.COSINE) {
                normalize(ids.size() - 1);
            }
        }
    }

    private void normalize(int row) {
        double length = Math.sqrt(dot(row, this, row));
        for (int at = row * width; at < (row + 1) * width && length > 0; at++) {
            values[at] = (float) (values[at] / length);
        }
    }

    void checkWidth(Object otherId, int otherWidth) {
        if (otherWidth != width) {
            throw new IllegalArgumentException(
                    "the vector of "
                            + otherId
                            + " has "
                            + otherWidth
                            + " numbers, but that of "
                            + id(0)
                            + " has "
                            + width);
        }
    }

    int rows() {
        return ids.size();
    }

    int width() {
        return width;
    }

    Object id(int row) {
        return ids.get(row);
    }

    NDArray toArray(NDManager manager, int first, int rows) {
        return manager.create(
                FloatBuffer.wrap(values, first * width, rows * width).slice(),
                new Shape(rows, width));
    }

    double dot(int row, VectorBlock other, int otherRow) {
        double sum = 0;
        for (int at = 0; at < width; at++) {
            sum += (double) values[row * width + at] * other.values[otherRow * width + at];
        }
        return sum;
    }
}
