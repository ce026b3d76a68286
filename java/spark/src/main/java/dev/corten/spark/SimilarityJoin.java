package dev.corten.spark;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.row_number;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;

import dev.corten.Corten;
import dev.corten.Ops;

import org.apache.spark.Partitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.ShuffledRDD;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.expressions.Window;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

import scala.Tuple2;

import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;

/**
 * Finds each query's most similar items by comparing it with all of them. Neither side has to fit
 * on one machine: both are cut into blocks, each pair of blocks gives its best, and those are
 * merged.
 */
public final class SimilarityJoin {

    /** 16 MiB. A task holds a block of each side. */
    private static final int BLOCK_FLOATS = 4 << 20;

    /** The heap that an id takes, counted in floats. */
    private static final int ID_FLOATS = 16;

    /** Bounds the candidates that a task holds at once. */
    private static final int CANDIDATES = 1 << 18;

    /**
     * A block's key has its partition above this bit, and its first row in that partition below.
     */
    private static final int ROW_BITS = 40;

    private SimilarityJoin() {}

    /**
     * Returns up to {@code k} rows for each query: {@code query_id}, {@code item_id}, {@code score}
     * and {@code rank}, which starts at 1. Ties go to the lowest item id. One task runs for each
     * pair of a partition of the queries and one of the items.
     */
    public static Dataset<Row> topK(Vectors queries, Vectors items, int k, Similarity similarity) {
        Objects.requireNonNull(similarity, "similarity");
        if (k < 1) {
            throw new IllegalArgumentException("k must be at least 1, not " + k);
        }
        JavaRDD<Row> candidates =
                blocks(queries, similarity)
                        .cartesian(blocks(items, similarity).values())
                        .flatMap(pair -> best(pair._1()._1(), pair._1()._2(), pair._2(), k));
        StructType schema =
                new StructType()
                        .add("query", DataTypes.LongType, false)
                        .add("query_id", queries.idType())
                        .add("item_id", items.idType())
                        .add("score", DataTypes.DoubleType, false);
        return queries.rows()
                .sparkSession()
                .createDataFrame(candidates, schema)
                .withColumn(
                        "rank",
                        row_number()
                                .over(
                                        Window.partitionBy("query")
                                                .orderBy(col("score").desc(), col("item_id"))))
                .where(col("rank").leq(k))
                .drop("query");
    }

    /**
     * The sort gives ties to the lowest id, and a row the same key when a lost partition is
     * computed again. The shuffle moves nothing between partitions: it keeps the blocks on disk, so
     * that what made them, such as a model, does not run again for every pair.
     */
    private static JavaPairRDD<Long, VectorBlock> blocks(Vectors side, Similarity similarity) {
        Dataset<Row> table = side.rows();
        JavaRDD<Row> rows =
                table.select(
                                table.col(side.id()).as("id"),
                                table.col(side.vector()).cast("array<float>").as("vector"))
                        .sortWithinPartitions("id", "vector")
                        .javaRDD()
                        // As a condition in the plan, this would compute the vector a second time.
                        .filter(row -> !row.isNullAt(1));
        JavaPairRDD<Long, VectorBlock> packed =
                JavaPairRDD.fromJavaRDD(
                        rows.mapPartitionsWithIndex(
                                (partition, own) -> pack(partition, own, similarity), false));
        ShuffledRDD<Long, VectorBlock, VectorBlock> stored =
                new ShuffledRDD<>(
                        packed.rdd(),
                        new ByOrigin(Math.max(1, rows.getNumPartitions())),
                        packed.kClassTag(),
                        packed.vClassTag(),
                        packed.vClassTag());
        // With Java's serializer, a task would keep dozens of blocks in its heap.
        return packed.wrapRDD(stored.setSerializer(new KryoSerializer(new SparkConf(false))));
    }

    private static Iterator<Tuple2<Long, VectorBlock>> pack(
            int partition, Iterator<Row> rows, Similarity similarity) {
        AtomicLong nextKey = new AtomicLong((long) partition << ROW_BITS);
        return Batches.flatMap(
                rows,
                row -> ID_FLOATS + row.getList(1).size(),
                BLOCK_FLOATS,
                batch ->
                        List.of(
                                        new Tuple2<>(
                                                nextKey.getAndAdd(batch.size()),
                                                new VectorBlock(batch, similarity)))
                                .iterator());
    }

    private static Iterator<Row> best(
            long firstKey, VectorBlock queries, VectorBlock items, int k) {
        Tasks.enter();
        queries.checkWidth(items.id(0), items.width());
        int found = Math.min(k, items.rows());
        return Batches.flatMap(
                IntStream.range(0, queries.rows()).iterator(),
                query -> found,
                CANDIDATES,
                some -> {
                    long[] positions = search(queries, some.get(0), some.size(), items, found);
                    return IntStream.range(0, positions.length)
                            .mapToObj(
                                    at -> {
                                        int query = some.get(at / found);
                                        int item = (int) positions[at];
                                        // Computed again, so that no bit depends on the blocks or
                                        // the CPU.
                                        double score = queries.dot(query, items, item);
                                        return RowFactory.create(
                                                firstKey + query,
                                                queries.id(query),
                                                items.id(item),
                                                score);
                                    })
                            .iterator();
                });
    }

    /** No array outlives this call, so a task that fails or is killed leaves none. */
    private static long[] search(
            VectorBlock queries, int first, int count, VectorBlock items, int k) {
        try (NDManager manager = NDManager.newBaseManager(Corten.ENGINE_NAME)) {
            NDArray columns = items.toArray(manager, 0, items.rows()).transpose();
            return Ops.matMulTopK(queries.toArray(manager, first, count), columns, k, true)
                    .get(1)
                    .toLongArray();
        }
    }

    /** Sends a block to the partition that it came from. */
    private static final class ByOrigin extends Partitioner {

        private static final long serialVersionUID = 1;

        private final int partitions;

        ByOrigin(int partitions) {
            this.partitions = partitions;
        }

        @Override
        public int numPartitions() {
            return partitions;
        }

        @Override
        public int getPartition(Object key) {
            return (int) ((Long) key >> ROW_BITS);
        }
    }
}
