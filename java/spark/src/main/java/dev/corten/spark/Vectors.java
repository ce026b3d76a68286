package dev.corten.spark;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.NumericType;

/**
 * One side of a {@link SimilarityJoin}.
 *
 * @param rows the table, whose rows with a null vector are left out
 * @param id a column of any type that Spark can sort, such as a number, a string or a struct
 * @param vector a column of arrays of numbers, which are read as floats
 */
public record Vectors(Dataset<Row> rows, String id, String vector) {

    /** Checks the columns, without running a job. */
    public Vectors {
        DataType type = rows.select(rows.col(id), rows.col(vector)).schema().apply(1).dataType();
        if (!(type instanceof ArrayType array && array.elementType() instanceof NumericType)) {
            throw new IllegalArgumentException(
                    "the column '"
                            + vector
                            + "' must hold arrays of numbers, not "
                            + type.simpleString());
        }
    }

    DataType idType() {
        return rows.select(rows.col(id)).schema().apply(0).dataType();
    }
}
