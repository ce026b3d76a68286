package example;

import dev.corten.spark.Similarity;
import dev.corten.spark.SimilarityJoin;
import dev.corten.spark.TextEmbedding;
import dev.corten.spark.Vectors;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Finds the answers to some questions among two thousand other sentences. */
public final class Job {

    private static final Map<String, String> ANSWERS =
            Map.of(
                    "What corrodes steel?", "Wet iron rusts.",
                    "Which sound does a happy kitten make?", "Cats purr.",
                    "What is the capital of Italy?", "The Italian government sits in Rome.");

    private Job() {}

    private static Vectors embed(SparkSession spark, List<String> texts, int partitions) {
        Dataset<Row> rows =
                spark.createDataset(texts, Encoders.STRING()).toDF("text").repartition(partitions);
        TextEmbedding model = TextEmbedding.of("sentence-transformers/all-MiniLM-L6-v2");
        return new Vectors(model.addColumn(rows, "text", "vector"), "text", "vector");
    }

    public static void main(String[] args) {
        SparkSession spark = SparkSession.builder().getOrCreate();
        List<String> passages = new ArrayList<>(ANSWERS.values());
        IntStream.range(0, 2000).forEach(at -> passages.add("Invoice " + at + " has been paid."));
        Vectors questions = embed(spark, List.copyOf(ANSWERS.keySet()), 2);
        Map<String, String> found =
                SimilarityJoin.topK(questions, embed(spark, passages, 4), 1, Similarity.COSINE)
                        .collectAsList()
                        .stream()
                        .collect(
                                Collectors.toMap(row -> row.getString(0), row -> row.getString(1)));
        spark.stop();
        System.out.println(found);
        if (!found.equals(ANSWERS)) {
            throw new AssertionError("expected " + ANSWERS);
        }
    }
}
