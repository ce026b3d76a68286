package dev.corten.spark;

import static dev.corten.testing.Checks.assertRefused;
import static dev.corten.testing.Checks.reference;

import static org.apache.spark.sql.functions.col;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.util.Utils;

import dev.corten.Corten;
import dev.corten.MemoryStatistics;
import dev.corten.models.Embedder;

import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.SparkException;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** One cluster serves every test, because it is slow to start. The last one kills an executor. */
@Timeout(300)
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class ClusterTest {

    // Not static: executors load this class, and do not know where the references are.
    private final Path folder = reference("models/embedder");
    private final TextEmbedding tiny = TextEmbedding.of(folder);

    private static SparkSession spark;

    @BeforeAll
    @Timeout(300)
    static void start() throws InterruptedException {
        spark = Cluster.start();
    }

    @AfterAll
    static void stop() {
        spark.stop();
    }

    private static JavaSparkContext context() {
        return JavaSparkContext.fromSparkContext(spark.sparkContext());
    }

    /** The values with their positions as ids, in no order. */
    private static Dataset<Row> table(List<?> values, String type, int partitions) {
        List<Row> rows = new ArrayList<>();
        values.forEach(value -> rows.add(RowFactory.create(rows.size(), value)));
        Collections.shuffle(rows, new Random(1));
        return spark.createDataFrame(
                context().parallelize(rows, partitions),
                StructType.fromDDL("id int, value " + type));
    }

    private static Vectors vectors(int partitions, float[]... values) {
        return new Vectors(table(Arrays.asList(values), "array<float>", partitions), "id", "value");
    }

    private static List<String> texts(int count, long seed) {
        Random random = new Random(seed);
        return Stream.generate(
                        () ->
                                random.ints(3 + random.nextInt(12), 'a', 'z' + 1)
                                        .collect(
                                                StringBuilder::new,
                                                StringBuilder::appendCodePoint,
                                                StringBuilder::append)
                                        .toString())
                .limit(count)
                .toList();
    }

    /** Small whole numbers, whose products are exact and often tie. */
    private static float[][] tying(int count, int width, long seed) {
        Random random = new Random(seed);
        float[][] rows = new float[count][width];
        for (float[] row : rows) {
            for (int at = 0; at < width; at++) {
                row[at] = random.nextInt(3) - 1;
            }
        }
        return rows;
    }

    private static float[] floats(Row row, String column) {
        List<Float> values = row.getList(row.fieldIndex(column));
        float[] floats = new float[values.size()];
        IntStream.range(0, floats.length).forEach(at -> floats[at] = values.get(at));
        return floats;
    }

    private static double dot(float[] a, float[] b) {
        return IntStream.range(0, a.length).mapToDouble(at -> (double) a[at] * b[at]).sum();
    }

    /** Compares with a search that uses neither Spark nor the engine. */
    private static void assertBest(
            float[][] queries,
            float[][] items,
            int k,
            Similarity similarity,
            Dataset<Row> matches) {
        List<Row> rows = new ArrayList<>(matches.collectAsList());
        rows.sort(
                Comparator.<Row>comparingInt(row -> row.getInt(0))
                        .thenComparingInt(row -> row.getInt(3)));
        int found = Math.min(k, items.length);
        assertEquals(queries.length * found, rows.size());
        for (int query = 0; query < queries.length; query++) {
            float[] own = queries[query];
            double[] scores =
                    Stream.of(items)
                            .mapToDouble(
                                    item ->
                                            dot(own, item)
                                                    / (similarity == Similarity.DOT
                                                            ? 1
                                                            : Math.sqrt(
                                                                    dot(own, own)
                                                                            * dot(item, item))))
                            .toArray();
            List<Integer> order =
                    IntStream.range(0, items.length)
                            .boxed()
                            .sorted(Comparator.comparingDouble(item -> 0 - scores[item]))
                            .toList();
            for (int rank = 0; rank < found; rank++) {
                Row row = rows.get(query * found + rank);
                assertEquals(List.of(query, rank + 1), List.of(row.get(0), row.get(3)));
                assertEquals(scores[order.get(rank)], row.getDouble(2), 1e-5);
                assertEquals(scores[row.getInt(1)], row.getDouble(2), 1e-5);
                if (similarity == Similarity.DOT) {
                    assertEquals(order.get(rank), row.getInt(1));
                }
            }
        }
    }

    /** Live arrays, live bytes and cached bytes of each executor, by its process id. */
    private static Map<Long, List<Long>> memoryOfExecutors() {
        Map<Long, List<Long>> found = new HashMap<>();
        while (found.size() < 2) {
            context()
                    .parallelize(List.of(1, 2, 3, 4), 4)
                    .map(
                            unused -> {
                                MemoryStatistics memory = Corten.memory(Device.cpu());
                                return List.of(
                                        ProcessHandle.current().pid(),
                                        memory.liveArrays(),
                                        memory.liveBytes(),
                                        memory.cachedBytes());
                            })
                    .collect()
                    .forEach(facts -> found.put(facts.get(0), facts.subList(1, 4)));
        }
        assertFalse(found.containsKey(ProcessHandle.current().pid()));
        return found;
    }

    @Test
    @Order(1)
    void aJoinIsExactAndLeavesNoMemory() {
        // The items take more than one block in a partition.
        float[][] queries = tying(7, 1000, 1);
        float[][] items = tying(9000, 1000, 2);
        assertBest(
                queries,
                items,
                20,
                Similarity.DOT,
                SimilarityJoin.topK(vectors(2, queries), vectors(2, items), 20, Similarity.DOT));
        assertEquals(Set.of(List.of(0L, 0L, 0L)), Set.copyOf(memoryOfExecutors().values()));
    }

    @Test
    @Order(2)
    void embeddingsEqualOneProcesssWithOneLoadForEachExecutor() throws Exception {
        List<String> texts = new ArrayList<>(texts(2500, 3));
        texts.addAll(Arrays.asList("", "Déjà vu 😀", null));
        spark.udf().register("embed", tiny.udf());
        List<Row> rows =
                tiny.addColumn(table(texts, "string", 4), "value", "batched")
                        .withColumn("single", tiny.embed(col("value")))
                        .selectExpr("*", "embed(value) AS sql")
                        .collectAsList();
        assertEquals(texts.size(), rows.size());
        try (Embedder embedder = Embedder.load(folder)) {
            for (Row row : rows) {
                String text = texts.get(row.getInt(0));
                assertEquals(text, row.getString(1));
                for (String column : List.of("batched", "single", "sql")) {
                    if (text == null) {
                        assertNull(row.getAs(column));
                    } else {
                        assertArrayEquals(embedder.embed(text), floats(row, column), 1e-6f);
                    }
                }
            }
        }
        Map<Long, List<Long>> weightsAlone = memoryOfExecutors();
        weightsAlone.values().forEach(memory -> assertEquals(0, memory.get(2)));
        MapFunction<Row, Integer> threads = row -> Corten.threads();
        Dataset<Row> again = tiny.addColumn(table(texts, "string", 8), "value", "vector");
        assertEquals(Set.of(1), Set.copyOf(again.map(threads, Encoders.INT()).collectAsList()));
        assertEquals(weightsAlone, memoryOfExecutors());
        try (Stream<Path> files = Files.walk(Path.of(System.getenv("SPARK_HOME"), "work"))) {
            List<Long> loads = new ArrayList<>();
            for (Path log : files.filter(file -> file.endsWith("stderr")).toList()) {
                loads.add(
                        Files.readAllLines(log).stream()
                                .filter(line -> line.startsWith("Loading " + folder))
                                .count());
            }
            assertEquals(List.of(1L, 1L), loads);
        }
    }

    @Test
    @Order(3)
    void everyQueryGetsWhatThereIs() {
        Dataset<Row> queries =
                spark.sql(
                        "VALUES ('a', array(3d, 4d)), ('a', array(0d, 0d)), ('b', NULL) AS t(id,"
                                + " v)");
        Dataset<Row> items =
                spark.sql(
                        "VALUES (struct(2, 'y'), array(0, 2)), (struct(1, 'x'), array(5, 0)) AS"
                                + " t(id, v)");
        Vectors asked = new Vectors(queries, "id", "v");
        List<String> matches =
                SimilarityJoin.topK(asked, new Vectors(items, "id", "v"), 5, Similarity.COSINE)
                        .selectExpr("concat_ws(' ', query_id, rank, item_id.col2, round(score, 6))")
                        .as(Encoders.STRING())
                        .collectAsList();
        assertEquals(
                List.of("a 1 x 0.0", "a 1 y 0.8", "a 2 x 0.6", "a 2 y 0.0"),
                matches.stream().sorted().toList());
        assertEquals(
                0,
                SimilarityJoin.topK(
                                asked, new Vectors(items.limit(0), "id", "v"), 5, Similarity.DOT)
                        .count());
    }

    @Test
    @Order(3)
    void otherColumnsAndIdsKeepTheirTypes() {
        Metadata note = Metadata.fromJson("{\"comment\": \"kept\"}");
        Dataset<Row> rows =
                spark.sql(
                                "SELECT struct(1.50 AS price, DATE '2020-02-29' AS day, TIMESTAMP"
                                    + " '2020-02-29 01:02:03' AS at, TIMESTAMP_NTZ '2020-02-29"
                                    + " 04:05:06' AS local, X'C0' AS raw, array('a') AS tags) AS"
                                    + " id, 'rust' AS `the.text`")
                        .withMetadata("id", note);
        Dataset<Row> embedded = tiny.addColumn(rows, "`the.text`", "v");
        assertEquals(rows.schema(), embedded.drop("v").schema());
        Vectors both = new Vectors(embedded, "id", "v");
        Row match = SimilarityJoin.topK(both, both, 1, Similarity.COSINE).head();
        assertEquals(
                rows.selectExpr("id", "id").head(), RowFactory.create(match.get(0), match.get(1)));
    }

    @Test
    @Order(4)
    void badInputIsNamedAndLeavesNoMemory() {
        Map<Long, List<Long>> before = memoryOfExecutors();
        Dataset<Row> words = table(List.of("a"), "string", 1);
        Vectors pair = vectors(1, new float[] {1, 2});
        Class<IllegalArgumentException> bad = IllegalArgumentException.class;
        assertRefused(bad, () -> new Vectors(words, "id", "value"), "'value'", "not string");
        assertRefused(bad, () -> SimilarityJoin.topK(pair, pair, 0, Similarity.DOT), "not 0");
        assertRefused(bad, () -> tiny.addColumn(words, "id", "vector"), "'id'", "not int");
        assertRefused(bad, () -> tiny.addColumn(words, "value", "ID"), "already");
        Map.of(
                        "0 has 3 numbers, but that of 0 has 2", vectors(1, new float[3]),
                        "1 has 1 numbers, but that of 0 has 2",
                                vectors(1, new float[2], new float[1]),
                        "0 has NaN at position 1", vectors(1, new float[] {1, Float.NaN}))
                .forEach(
                        (message, items) ->
                                assertRefused(
                                        SparkException.class,
                                        SimilarityJoin.topK(pair, items, 1, Similarity.DOT)::count,
                                        message));
        TextEmbedding missing = TextEmbedding.of(Path.of("no-such-model"));
        assertRefused(
                SparkException.class,
                missing.addColumn(words, "value", "vector")::count,
                "cannot load no-such-model");
        assertEquals(before, memoryOfExecutors());
    }

    @Test
    @Order(5)
    void theManualsSampleRuns() {
        Dataset<Row> questions = spark.sql("VALUES (7, 'What corrodes steel?') AS t(id, text)");
        Dataset<Row> passages =
                spark.sql("VALUES (1, 'Cats purr.'), (2, 'Wet iron rusts.') AS t(id, text)");
        TextEmbedding model = TextEmbedding.of("sentence-transformers/all-MiniLM-L6-v2");
        Vectors queries =
                new Vectors(questions.withColumn("v", model.embed(col("text"))), "id", "v");
        Vectors items = new Vectors(model.addColumn(passages, "text", "v"), "id", "v");
        Dataset<Row> matches = SimilarityJoin.topK(queries, items, 10, Similarity.COSINE);
        assertEquals(
                List.of(RowFactory.create(7, 2)),
                matches.where("rank = 1").select("query_id", "item_id").collectAsList());
    }

    /** Offline, with two commits in huggingface_hub's cache. The second cannot be loaded. */
    @Test
    @Order(5)
    void executorsGetTheCommitThatTheDriverFound(@TempDir Path cache) throws Exception {
        Path repository = Path.of(System.getenv("HF_HUB_CACHE"), "models--tests--pinned");
        Utils.deleteQuietly(repository);
        Path first = repository.resolve("snapshots/" + "1".repeat(40));
        Files.createDirectories(repository.resolve("snapshots/" + "2".repeat(40)));
        try (Stream<Path> files = Files.walk(folder)) {
            for (Path file : files.toList()) {
                Files.copy(file, first.resolve(folder.relativize(file)));
            }
        }
        Path main = Files.createDirectories(repository.resolve("refs")).resolve("main");
        Files.writeString(main, first.getFileName().toString());
        setOnExecutors("ai.djl.offline", "true");
        setOnExecutors("CORTEN_CACHE", cache.toString());
        System.setProperty("ai.djl.offline", "true");
        try (Embedder embedder = Embedder.load(folder)) {
            TextEmbedding pinned = TextEmbedding.of("tests/pinned");
            Files.writeString(main, "2".repeat(40));
            for (Row row :
                    pinned.addColumn(table(texts(8, 6), "string", 8), "value", "v")
                            .collectAsList()) {
                assertArrayEquals(embedder.embed(row.getString(1)), floats(row, "v"), 1e-6f);
            }
            // The driver cannot find this one either, so the refusal is an executor's.
            assertRefused(
                    SparkException.class, () -> TextEmbedding.of("tests/absent"), "offline mode");
        } finally {
            System.clearProperty("ai.djl.offline");
            setOnExecutors("ai.djl.offline", null);
            setOnExecutors("CORTEN_CACHE", null);
        }
    }

    /** Null clears the property. */
    private static void setOnExecutors(String name, String value) {
        Set<Long> reached = new HashSet<>();
        while (reached.size() < 2) {
            reached.addAll(
                    context()
                            .parallelize(List.of(1, 2, 3, 4), 4)
                            .map(
                                    unused -> {
                                        System.getProperties().compute(name, (key, old) -> value);
                                        return ProcessHandle.current().pid();
                                    })
                            .collect());
        }
    }

    @Test
    @Order(6)
    void aKilledExecutorChangesNoResult() throws Exception {
        List<String> questions = texts(60, 4);
        List<String> passages = texts(3000, 5);
        Dataset<Row> questionRows =
                table(questions, "string", 3).withColumn("vector", tiny.embed(col("value")));
        Dataset<Row> passageRows = tiny.addColumn(table(passages, "string", 8), "value", "vector");
        Set<Long> executors = memoryOfExecutors().keySet();
        AtomicInteger ended = new AtomicInteger();
        AtomicInteger lost = new AtomicInteger();
        spark.sparkContext()
                .addSparkListener(
                        new SparkListener() {
                            @Override
                            public void onTaskEnd(SparkListenerTaskEnd end) {
                                lost.addAndGet(end.reason() instanceof ExecutorLostFailure ? 1 : 0);
                                // By now both sides are embedded, and the 24 searches have begun.
                                if (ended.incrementAndGet() == 3 + 8 + 4) {
                                    ProcessHandle.of(executors.iterator().next())
                                            .orElseThrow()
                                            .destroyForcibly();
                                }
                            }
                        });
        Dataset<Row> matches =
                SimilarityJoin.topK(
                        new Vectors(questionRows, "id", "vector"),
                        new Vectors(passageRows, "id", "vector"),
                        10,
                        Similarity.COSINE);
        try (Embedder embedder = Embedder.load(folder)) {
            assertBest(
                    embedder.embed(questions),
                    embedder.embed(passages),
                    10,
                    Similarity.COSINE,
                    matches);
        }
        assertTrue(lost.get() > 0, "no task was running on the killed executor");
        assertNotEquals(executors, memoryOfExecutors().keySet());
    }
}
