package dev.corten.models;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.training.ParameterStore;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;

import dev.corten.Corten;

import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

class ResidentWeightsTest extends WithModel {

    private static final List<String> MODELS = List.of("llama", "wide");

    /** Gives widths that are no power of two, and outweigh the arrays' own bytes. */
    private static final int GROWTH = 6;

    @TempDir static Path folders;

    @BeforeAll
    static void growModels() throws IOException {
        for (String name : MODELS) {
            Path folder = Files.createDirectory(folders.resolve(name));
            JsonObject config =
                    JsonParser.parseString(Files.readString(tiny(name).resolve("config.json")))
                            .getAsJsonObject();
            for (String key :
                    List.of(
                            "hidden_size",
                            "intermediate_size",
                            "head_dim",
                            "vocab_size",
                            "max_position_embeddings",
                            "type_vocab_size")) {
                if (config.has(key)) {
                    config.addProperty(key, config.get(key).getAsInt() * GROWTH);
                }
            }
            Files.writeString(folder.resolve("config.json"), config.toString());
            try (NDManager manager = NDManager.newBaseManager();
                    OutputStream out = Files.newOutputStream(folder.resolve("model.safetensors"))) {
                NDList weights = manager.load(tiny(name).resolve("model.safetensors"));
                weights.replaceAll(
                        small -> {
                            Shape shape =
                                    new Shape(
                                            Arrays.stream(small.getShape().getShape())
                                                    .map(len -> len * GROWTH)
                                                    .toArray());
                            NDArray large = manager.randomUniform(-0.1f, 0.1f, shape);
                            large.setName(small.getName());
                            return large;
                        });
                weights.encode(out, NDList.Encoding.SAFETENSORS);
            }
        }
    }

    private NDArray run(NDManager scope, long sequences, long tokens) {
        NDArray ids =
                scope.arange(0, (int) (sequences * tokens))
                        .mod(20)
                        .add(5)
                        .reshape(sequences, tokens);
        ids.setName("input_ids");
        return model.getBlock()
                .forward(new ParameterStore(scope, false), new NDList(ids), false)
                .head();
    }

    @ParameterizedTest
    @EnumSource
    void weightsAreHeldOnce(Precision precision) throws Exception {
        for (String name : MODELS) {
            long before = Corten.memory(Device.cpu()).liveBytes();
            model.load(folders.resolve(name), null, Map.of("precision", precision.name()));
            long stated =
                    model.getBlock().getParameters().values().stream()
                            .map(Parameter::getArray)
                            .mapToLong(array -> array.size() * array.getDataType().getNumOfBytes())
                            .sum();
            NDArray first = run(manager, 1, 1);
            for (long[] size : new long[][] {{1, 150}, {16, 9}, {1, 1}, {2, 3}, {1, 150}}) {
                try (NDManager scope = manager.newSubManager()) {
                    run(scope, size[0], size[1]);
                }
                long resident = Corten.memory(Device.cpu()).liveBytes() - before;
                assertTrue(
                        resident <= 1.15 * stated, name + " holds " + resident + " for " + stated);
            }
            assertEquals(first, run(manager, 1, 1));
            model.getBlock().clear();
        }
    }
}
