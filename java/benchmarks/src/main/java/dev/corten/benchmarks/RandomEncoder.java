package dev.corten.benchmarks;

import ai.djl.Device;
import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.util.Utils;

import dev.corten.ArrayFiles;
import dev.corten.models.Precision;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** An encoder of MiniLM's size on a GPU. Its real weights would not fit the bundle. */
final class RandomEncoder {

    static final int WORDS = 30_522;

    private static final int WIDTH = 384;
    private static final int INNER = 1536;
    private static final int LAYERS = 6;

    private RandomEncoder() {}

    static Model load(Precision precision) throws IOException, MalformedModelException {
        Path folder = Files.createTempDirectory("encoder");
        try (NDManager host = NDManager.newBaseManager(Device.cpu())) {
            NDList weights = new NDList();
            weights.add(named(host, "embeddings.word_embeddings.weight", WORDS, WIDTH));
            weights.add(named(host, "embeddings.position_embeddings.weight", 512, WIDTH));
            weights.add(named(host, "embeddings.token_type_embeddings.weight", 2, WIDTH));
            weights.addAll(layer(host, "embeddings.LayerNorm", WIDTH));
            for (int number = 0; number < LAYERS; number++) {
                String prefix = "encoder.layer." + number + '.';
                for (String part :
                        List.of("self.query", "self.key", "self.value", "output.dense")) {
                    weights.addAll(layer(host, prefix + "attention." + part, WIDTH, WIDTH));
                }
                weights.addAll(layer(host, prefix + "attention.output.LayerNorm", WIDTH));
                weights.addAll(layer(host, prefix + "intermediate.dense", INNER, WIDTH));
                weights.addAll(layer(host, prefix + "output.dense", WIDTH, INNER));
                weights.addAll(layer(host, prefix + "output.LayerNorm", WIDTH));
            }
            ArrayFiles.save(folder.resolve("model.safetensors"), weights);
            Files.writeString(
                    folder.resolve("config.json"),
                    """
                    {"model_type": "bert", "vocab_size": %d, "hidden_size": %d,
                     "intermediate_size": %d, "num_hidden_layers": %d, "num_attention_heads": 12,
                     "max_position_embeddings": 512, "type_vocab_size": 2, "hidden_act": "gelu"}
                    """
                            .formatted(WORDS, WIDTH, INNER, LAYERS));
            Model model = Model.newInstance("encoder", Device.gpu());
            model.load(folder, null, Map.of(Precision.OPTION, precision));
            return model;
        } finally {
            Utils.deleteQuietly(folder);
        }
    }

    private static NDList layer(NDManager host, String name, long... sizes) {
        return new NDList(
                named(host, name + ".weight", sizes), named(host, name + ".bias", sizes[0]));
    }

    private static NDArray named(NDManager host, String name, long... sizes) {
        NDArray array = host.randomUniform(-0.05f, 0.05f, new Shape(sizes));
        array.setName(name);
        return array;
    }
}
