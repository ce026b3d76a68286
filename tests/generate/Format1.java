import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.training.ParameterStore;

import com.google.gson.JsonParser;
import com.sun.net.httpserver.HttpServer;

import dev.corten.ArrayFiles;
import dev.corten.events.Connectivity;
import dev.corten.events.Streams;
import dev.corten.events.Weights;
import dev.corten.models.Embedder;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;

/**
 * Wrote tests/reference/format1: what users stored with the first release, and what it computed
 * from that. A later release must not write it again. It runs on the jars of commit dab0069:
 *
 * <pre>java -cp 'java/examples/build/lib/*' tests/generate/Format1.java</pre>
 */
public final class Format1 {

    private static final Path REFERENCES = Path.of("tests/reference");
    private static final Path OUTPUT = REFERENCES.resolve("format1");
    private static final NDManager MANAGER = NDManager.newBaseManager();
    private static final Random RANDOM = new Random(1);
    private static final NDList RESULTS = new NDList();

    private Format1() {}

    public static void main(String[] arguments) throws Exception {
        Files.createDirectory(OUTPUT);
        arrays();
        synapses();
        block();
        for (String family : List.of("bert", "roberta", "xlm-roberta", "distilbert", "mpnet")) {
            for (String head : List.of("hidden", "sequences", "tokens", "answers")) {
                model("models/" + family + '-' + head, "float32");
            }
        }
        model("bert/legacy", "float32");
        model("models/llama-biased", "float32");
        model("models/llama3", "float16");
        model("models/wide", "int8");
        model("models/llama", "q4");
        cache();
        ArrayFiles.save(OUTPUT.resolve("results.safetensors"), RESULTS);
    }

    private static NDArray named(String name, NDArray array) {
        array.setName(name);
        return array;
    }

    private static void arrays() throws IOException {
        NDList numbers = new NDList();
        for (String type :
                "BOOLEAN UINT8 INT8 INT16 INT32 INT64 FLOAT16 FLOAT32 FLOAT64 COMPLEX64"
                        .split(" ")) {
            numbers.add(
                    named(
                            type,
                            MANAGER.arange(6).reshape(2, 3).toType(DataType.valueOf(type), true)));
        }
        ArrayFiles.save(OUTPUT.resolve("one.npy"), new NDList(numbers.get("FLOAT32").transpose()));
        NDArray words = MANAGER.create(new String[] {"déjà", "", "🙂"});
        ArrayFiles.save(OUTPUT.resolve("all.npz"), new NDList(words).addAll(numbers));
        numbers.add(named("BFLOAT16", numbers.get("FLOAT32").toType(DataType.BFLOAT16, true)));
        ArrayFiles.save(OUTPUT.resolve("all.safetensors"), numbers, Map.of("größe", "\"1\""));
    }

    private static void synapses() {
        Map<String, Weights> laws =
                new TreeMap<>(
                        Map.of(
                                "constant",
                                Weights.constant(2),
                                "uniform",
                                Weights.uniform(1, 3),
                                "normal",
                                Weights.normal(1, 2)));
        for (long seed : new long[] {0, 42, Long.MIN_VALUE}) {
            for (Streams side : Streams.values()) {
                laws.forEach(
                        (law, weights) -> {
                            Connectivity matrix =
                                    Connectivity.of(new Shape(9, 14), 0.3, weights, seed)
                                            .withStreams(side);
                            RESULTS.add(
                                    named(
                                            "synapses " + seed + ' ' + side + ' ' + law,
                                            matrix.toDense(MANAGER)));
                        });
            }
        }
        // Long enough for several segments, each with its own stream.
        Connectivity tall = Connectivity.of(new Shape(300_000, 2), 0.001, Weights.constant(1), 7);
        RESULTS.add(named("tall", tall.toDense(MANAGER).flatten().nonzero()));
    }

    private static void block() throws IOException {
        try (Model model = Model.newInstance("block")) {
            model.setBlock(
                    new SequentialBlock()
                            .add(Linear.builder().setUnits(4).build())
                            .add(BatchNorm.builder().build())
                            .add(Activation.tanhBlock())
                            .add(Linear.builder().setUnits(4).build()));
            model.getBlock().initialize(model.getNDManager(), DataType.FLOAT32, new Shape(1, 4));
            model.setProperty("Epoch", "3");
            model.setProperty("Note", "kept");
            changeAndSave(model, OUTPUT, MANAGER.arange(8f).reshape(2, 4));
        }
    }

    private static void model(String folder, String precision) throws Exception {
        try (Model model = Model.newInstance(folder.replace('/', '_') + '_' + precision)) {
            model.load(REFERENCES.resolve(folder), null, Map.of("precision", precision));
            changeAndSave(
                    model,
                    OUTPUT.resolve("models"),
                    MANAGER.create(new long[][] {{5, 9, 7, 21, 12}}));
        }
    }

    /** Every parameter changes, so that the results show each to be read into its own place. */
    private static void changeAndSave(Model model, Path folder, NDArray input) throws IOException {
        for (Parameter parameter : model.getBlock().getParameters().values()) {
            NDArray old = parameter.getArray();
            old.setRequiresGradient(false);
            NDArray noise =
                    MANAGER.create(RANDOM.doubles(old.size()).toArray(), old.getShape())
                            .toType(DataType.FLOAT32, false);
            NDArray changed =
                    old.getDataType().isFloating()
                            ? noise.add(0.5)
                                    .mul(old.toType(DataType.FLOAT32, true))
                                    .add(
                                            noise.mul(
                                                    parameter.getType() == Parameter.Type.OTHER
                                                            ? 0
                                                            : 0.1))
                            : old.flip(0);
            old.intern(changed.toType(old.getDataType(), true));
        }
        model.save(folder, model.getName());
        for (NDArray output :
                model.getBlock()
                        .forward(new ParameterStore(MANAGER, false), new NDList(input), false)) {
            RESULTS.add(
                    named(
                            model.getName()
                                    + (output.getName() == null || output.getName().isEmpty()
                                            ? ""
                                            : ' ' + output.getName()),
                            output));
        }
    }

    /** A model with only a vocabulary, for which the cache got a tokenizer of Corten's making. */
    private static void cache() throws Exception {
        Path source = REFERENCES.resolve("models/embedder");
        Map<Integer, String> words = new TreeMap<>();
        JsonParser.parseString(Files.readString(source.resolve("tokenizer.json")))
                .getAsJsonObject()
                .getAsJsonObject("model")
                .getAsJsonObject("vocab")
                .asMap()
                .forEach((word, id) -> words.put(id.getAsInt(), word));
        Map<String, String> replaced =
                Map.of(
                        "vocab.txt",
                        String.join("\n", words.values()),
                        "tokenizer.json",
                        "",
                        "tokenizer_config.json",
                        "{\"tokenizer_class\": \"BertTokenizer\"}");
        HttpServer hub = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        hub.createContext(
                "/",
                exchange -> {
                    String file = exchange.getRequestURI().getPath().split("/", 6)[5];
                    byte[] bytes =
                            replaced.containsKey(file) || !Files.exists(source.resolve(file))
                                    ? replaced.getOrDefault(file, "")
                                            .getBytes(StandardCharsets.UTF_8)
                                    : Files.readAllBytes(source.resolve(file));
                    boolean hasBody = bytes.length > 0 && exchange.getRequestMethod().equals("GET");
                    exchange.sendResponseHeaders(
                            bytes.length > 0 ? 200 : 404, hasBody ? bytes.length : -1);
                    if (hasBody) {
                        exchange.getResponseBody().write(bytes);
                    }
                    exchange.close();
                });
        hub.start();
        System.setProperty("HF_ENDPOINT", "http://127.0.0.1:" + hub.getAddress().getPort());
        System.setProperty("CORTEN_CACHE", OUTPUT.resolve("cache").toString());
        try (Embedder embedder = Embedder.load("tests/tiny")) {
            RESULTS.add(named("embedding", MANAGER.create(embedder.embed("Wet iron rusts."))));
        } finally {
            hub.stop(0);
        }
    }
}
