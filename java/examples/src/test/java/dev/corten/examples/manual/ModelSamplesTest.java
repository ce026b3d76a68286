package dev.corten.examples.manual;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Model;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.repository.zoo.Criteria;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.translate.NoopTranslator;

import dev.corten.Corten;
import dev.corten.models.Conversation;
import dev.corten.models.Embedder;
import dev.corten.models.Generator;
import dev.corten.models.Hub;
import dev.corten.models.HuggingFace;
import dev.corten.models.Message;
import dev.corten.models.Precision;
import dev.corten.models.Reranker;
import dev.corten.models.Sampling;
import dev.corten.models.Tokenizer;
import dev.corten.models.Tool;
import dev.corten.models.ToolCall;
import dev.corten.testing.Checks;
import dev.corten.testing.Links;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.stream.IntStream;

/** The manual's samples that fetch a model. They are checked by what they print. */
class ModelSamplesTest {

    private final PrintStream console = System.out;
    private final ByteArrayOutputStream output = new ByteArrayOutputStream();

    @BeforeEach
    void capture() {
        System.setOut(new PrintStream(output, true, StandardCharsets.UTF_8));
    }

    @AfterEach
    void restore() {
        System.setOut(console);
    }

    @Test
    void onnx() throws Exception {
        Path file = Checks.reference("onnx/network.onnx");
        try (NDManager manager = NDManager.newBaseManager()) {
            NDArray images = manager.ones(new Shape(2, 2, 4, 4));
            try (Model model = Model.newInstance("classifier", "Corten")) {
                model.load(file);
                try (Predictor<NDList, NDList> predictor =
                        model.newPredictor(new NoopTranslator())) {
                    NDArray logits = predictor.predict(new NDList(images)).get("logits");
                    System.out.println(logits.argMax(1));
                }
            }
        }
        assertTrue(
                output.toString(StandardCharsets.UTF_8).contains("(2) cpu() int64"),
                output::toString);
    }

    private String printed() {
        return output.toString(StandardCharsets.UTF_8);
    }

    @Test
    void embeddingWithAProfile() throws Exception {
        try (Embedder embedder = Embedder.load("sentence-transformers/all-MiniLM-L6-v2")) {
            float[][] vectors = embedder.embed(List.of("Iron rusts.", "Gold does not."));
            assertEquals(List.of(2, 384), List.of(vectors.length, vectors[0].length));
            String text = "Iron rusts.";
            Corten.startProfile();
            embedder.embed(text);
            Corten.stopProfile();
            Corten.printProfile(System.out);
        }
        assertTrue(printed().contains("linear"));
    }

    @Test
    void criteria() throws Exception {
        Criteria<String, float[]> criteria =
                Criteria.builder()
                        .setTypes(String.class, float[].class)
                        .optModelPath(Hub.fetch("sentence-transformers/all-MiniLM-L6-v2"))
                        .optEngine("Corten")
                        .build();
        try (ZooModel<String, float[]> model = criteria.loadModel();
                Predictor<String, float[]> predictor = model.newPredictor()) {
            float[] embedding = predictor.predict("Corten runs on the JVM.");
            try (Embedder embedder = Embedder.load(model.getModelPath())) {
                assertArrayEquals(embedder.embed("Corten runs on the JVM."), embedding, 1e-5f);
            }
        }
    }

    @Test
    void fineTuning(@TempDir Path folder) throws Exception {
        List<String> questions = List.of("Who is Zorp?", "Who is Blick?");
        List<String> answers = List.of("Blick's friend.", "Zorp's friend.");
        Path base = Hub.fetch("sentence-transformers/all-MiniLM-L6-v2");
        try (Model model = Model.newInstance("tuned");
                Tokenizer tokenizer = Tokenizer.load(base)) {
            model.load(base);
            Optimizer adam = Optimizer.adam().optLearningRateTracker(Tracker.fixed(5e-5f)).build();
            Loss loss = Loss.softmaxCrossEntropyLoss();
            try (Trainer trainer =
                    model.newTrainer(new DefaultTrainingConfig(loss).optOptimizer(adam))) {
                for (int step = 0; step < 3; step++) {
                    try (NDManager batch = trainer.getManager().newSubManager();
                            GradientCollector collector = trainer.newGradientCollector()) {
                        NDArray asked =
                                trainer.forward(tokenizer.batch(batch, questions))
                                        .get("sentence_embedding");
                        NDArray told =
                                trainer.forward(tokenizer.batch(batch, answers))
                                        .get("sentence_embedding");
                        NDList scores = new NDList(asked.matMul(told.transpose()).mul(20));
                        collector.backward(
                                loss.evaluate(new NDList(batch.arange(questions.size())), scores));
                    }
                    trainer.step();
                }
            }
            HuggingFace.export(model, folder);
        }
        try (Embedder embedder = Embedder.load(folder)) {
            float[] vector = embedder.embedQuery(questions.get(0));

            try (Embedder original = Embedder.load(base)) {
                assertTrue(
                        margin(vector, embedder.embed(answers))
                                > margin(original.embed(questions.get(0)), original.embed(answers))
                                        + 0.02);
            }
        }
    }

    private static double margin(float[] question, float[][] answers) {
        return IntStream.range(0, question.length)
                .mapToDouble(at -> question[at] * (answers[0][at] - answers[1][at]))
                .sum();
    }

    @Test
    void reranking() throws Exception {
        List<String> passages = Arrays.asList("Cats purr.", "Water and oxygen make iron rust.");
        try (Reranker reranker = Reranker.load("cross-encoder/ms-marco-MiniLM-L6-v2")) {
            Reranker.Match best = reranker.rank("Why does iron rust?", passages).get(0);
            assertEquals(1, best.index());
        }
    }

    @Test
    @Tag("native")
    void generating() throws Exception {
        try (Generator generator =
                Generator.load("HuggingFaceTB/SmolLM2-135M-Instruct", Precision.Q8)) {
            Sampling sampling =
                    Sampling.RANDOM.withTemperature(0.7).withTopP(0.9).withMaxTokens(100);
            Generator.Result result =
                    generator.generate("Once upon a time", sampling, System.out::print);
            assertTrue(printed().endsWith(result.text()));
        }
    }

    @Test
    void conversations() throws Exception {
        try (Generator generator =
                        Generator.load("HuggingFaceTB/SmolLM2-135M-Instruct", Precision.Q8);
                Conversation chat = generator.chat()) {
            chat.add(Message.system("Answer in one sentence."));
            Sampling sampling = generator.defaults().withMaxTokens(100);
            chat.send("Why does iron rust?", sampling, System.out::print);
            Generator.Result reply = chat.send("And gold?", sampling, System.out::print);
            assertTrue(printed().endsWith(reply.text()));
            assertTrue(reply.promptTokens() - reply.reusedTokens() < 20, reply.toString());
            json(chat, sampling);
        }
    }

    private static void json(Conversation chat, Sampling sampling) {
        String schema =
                """
                {"type": "object", "required": ["city"], "additionalProperties": false,
                 "properties": {"city": {"type": "string", "maxLength": 30}}}
                """;
        Generator.Result reply =
                chat.send("Name the capital of France, in JSON.", sampling.withJsonSchema(schema));
        assertEquals("{\"city\": \"Paris\"}", reply.text());
    }

    /** The small model never learnt tools, so a template of examples teaches it. */
    @Test
    void tools(@TempDir Path folder) throws Exception {
        Path original = Hub.fetch("HuggingFaceTB/SmolLM2-135M-Instruct");
        for (String name :
                List.of(
                        "config.json",
                        "tokenizer.json",
                        "tokenizer_config.json",
                        "model.safetensors")) {
            Links.create(folder.resolve(name), original.resolve(name));
        }
        Files.writeString(
                folder.resolve("chat_template.jinja"),
                """
                <|im_start|>system
                You have the tool {{ tools[0].function.name }}.<|im_end|>
                {% if messages[-1].role == 'user' %}
                {% for city in ['Rome', 'Lima', 'Cairo'] %}
                <|im_start|>user
                Is it raining in {{ city }}?<|im_end|>
                <|im_start|>assistant
                <tool_call>{"name": "{{ tools[0].function.name }}", "arguments": {"city": "{{ city }}"}}</tool_call><|im_end|>
                {% endfor %}
                {% endif %}
                <|im_start|>user
                {{ messages[-1].content }}<|im_end|>
                <|im_start|>assistant

                """);
        List<String> asked = new ArrayList<>();
        Function<String, String> weather = city -> asked.add(city) ? "It rains." : "";
        String schema = "{}";
        Sampling sampling = Sampling.GREEDY.withMaxTokens(40);
        try (Generator generator = Generator.load(folder, Precision.Q8);
                Conversation chat = generator.chat()) {
            chat.setTools(List.of(new Tool("weather", "Gives a city's weather", schema)));
            Generator.Result reply = chat.send("Is it raining in Oslo?", sampling);
            while (!reply.calls().isEmpty()) {
                for (ToolCall call : reply.calls()) {
                    chat.add(Message.result(call, weather.apply(call.arguments())));
                }
                reply = chat.reply(sampling);
            }
            assertEquals(List.of("{\"city\":\"Oslo\"}"), asked);
            assertEquals(4, chat.messages().size());
        }
    }
}
