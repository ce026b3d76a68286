package dev.corten.spark;

import ai.djl.MalformedModelException;

import dev.corten.models.Embedder;
import dev.corten.models.Hub;
import dev.corten.models.Precision;

import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.expressions.UserDefinedFunction;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import org.slf4j.LoggerFactory;

import scala.Option;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.FileSystems;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Turns a column of text into one of {@code array<float>}, with null for null. Each executor loads
 * the model when it first needs it, and keeps it until it exits.
 */
public final class TextEmbedding implements Serializable {

    private static final long serialVersionUID = 1;

    private static final int BATCH_ROWS = 512;

    private static final DataType VECTOR = DataTypes.createArrayType(DataTypes.FloatType, false);

    private static final Map<List<Object>, Embedder> LOADED = new HashMap<>();

    /** A name on the Hub, or a folder. */
    private final String model;

    /** Which of the two. */
    private final boolean isFolder;

    /** What the weights become. */
    private final Precision precision;

    private TextEmbedding(String model, boolean isFolder, Precision precision) {
        this.model = Objects.requireNonNull(model, "model");
        this.isFolder = isFolder;
        this.precision = Objects.requireNonNull(precision, "precision");
    }

    /**
     * Uses a model such as "sentence-transformers/all-MiniLM-L6-v2". Its commit is settled now, by
     * {@link Hub#pin}, and every executor fetches that one.
     */
    public static TextEmbedding of(String name) {
        return new TextEmbedding(pinned(name), false, Precision.FLOAT32);
    }

    private static String pinned(String name) {
        try {
            return Hub.pin(name);
        } catch (IOException onDriver) {
            // The token, or the way to the Hub, may be the executors' alone.
            Option<SparkSession> session =
                    SparkSession.getActiveSession().orElse(SparkSession::getDefaultSession);
            if (session.isEmpty() || onDriver instanceof InterruptedIOException) {
                throw new UncheckedIOException(onDriver.getMessage(), onDriver);
            }
            return JavaSparkContext.fromSparkContext(session.get().sparkContext())
                    .parallelize(List.of(name), 1)
                    .map(Hub::pin)
                    .first();
        }
    }

    /** Uses a model's folder, which every executor must have at this path. */
    public static TextEmbedding of(Path folder) {
        if (folder.getFileSystem() != FileSystems.getDefault()) {
            throw new IllegalArgumentException(
                    "executors can open only a folder on their own disks, not " + folder.toUri());
        }
        return new TextEmbedding(folder.toString(), true, Precision.FLOAT32);
    }

    /** Returns the same model with its weights converted as they load. */
    public TextEmbedding withPrecision(Precision other) {
        return new TextEmbedding(model, isFolder, other);
    }

    /** Returns the embeddings as an expression. Spark gives it one row at a time. */
    public Column embed(Column text) {
        return udf().apply(text);
    }

    /** Returns the function of {@link #embed}, for {@code spark.udf().register} and SQL. */
    public UserDefinedFunction udf() {
        UDF1<String, float[]> one = text -> text == null ? null : embedder().embed(text);
        return functions.udf(one, VECTOR).withName("embed");
    }

    /** Returns the rows with their embeddings in a new column, computed in batches. */
    public Dataset<Row> addColumn(Dataset<Row> rows, String textColumn, String newColumn) {
        StructType schema = rows.schema();
        if (Arrays.stream(schema.fieldNames()).anyMatch(newColumn::equalsIgnoreCase)) {
            throw new IllegalArgumentException("there is already a column '" + newColumn + "'");
        }
        Column text = rows.col(textColumn);
        DataType type = rows.select(text).schema().apply(0).dataType();
        if (!(type instanceof StringType)) {
            throw new IllegalArgumentException(
                    "the column '"
                            + textColumn
                            + "' must hold strings, not "
                            + type.simpleString());
        }
        MapPartitionsFunction<Row, Row> inBatches =
                partition -> Batches.flatMap(partition, row -> 1, BATCH_ROWS, this::replaceLast);
        StructType extended = schema.add(newColumn, VECTOR);
        // An encoder forgets the columns' metadata, which Spark ML needs.
        return rows.withColumn(newColumn, text)
                .mapPartitions(inBatches, Encoders.row(extended))
                .to(extended);
    }

    /** The last field of each row is its text. */
    private Iterator<Row> replaceLast(List<Row> rows) {
        int last = rows.get(0).size() - 1;
        List<String> texts =
                rows.stream().map(row -> row.getString(last)).filter(Objects::nonNull).toList();
        Iterator<float[]> vectors = List.of(embedder().embed(texts)).iterator();
        List<Row> results = new ArrayList<>();
        for (Row row : rows) {
            Object[] fields = new Object[last + 1];
            Arrays.setAll(fields, row::get);
            fields[last] = row.isNullAt(last) ? null : vectors.next();
            results.add(RowFactory.create(fields));
        }
        return results.iterator();
    }

    private Embedder embedder() {
        Tasks.enter();
        synchronized (LOADED) {
            return LOADED.computeIfAbsent(List.of(model, isFolder, precision), key -> load());
        }
    }

    private Embedder load() {
        LoggerFactory.getLogger(TextEmbedding.class).info("Loading {} as {}", model, precision);
        try {
            return Embedder.load(isFolder ? Path.of(model) : Hub.fetch(model, null), precision);
        } catch (IOException | MalformedModelException e) {
            throw new IllegalStateException("cannot load " + model + " on this executor: " + e, e);
        }
    }
}
