package dev.corten.benchmarks;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;

import dev.corten.Ops;
import dev.corten.models.Embedder;
import dev.corten.models.Hub;
import dev.corten.models.Precision;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;

/** The speed and the quality of lower precisions. A task of quality has only samples. */
final class PrecisionTasks {

    private PrecisionTasks() {}

    /** In groups of 32 with float16 scales, as a model at Q4 has them. */
    static Task fourBitProduct(NDArray x, NDArray matrix) {
        NDList parts = Ops.quantize(matrix.transpose().toType(DataType.FLOAT16, true), 32, 4);
        return Task.of(
                () ->
                        Ops.quantizedMatMul(
                                x, parts.get(0), parts.get(1), parts.get(2), true, 32, 4));
    }

    static Task bfloat16Product(NDArray a, NDArray b) {
        NDArray left = a.toType(DataType.BFLOAT16, true);
        NDArray right = b.toType(DataType.BFLOAT16, true);
        return Task.of(() -> left.matMul(right));
    }

    /** The mean and the least cosine between each sentence's embedding and its float32 one. */
    static Task similarity(NDManager manager, Precision precision)
            throws IOException, MalformedModelException {
        Path folder = Hub.fetch(ModelTasks.MINILM, null);
        List<String> sentences = text().lines().toList();
        try (Embedder exact = Embedder.load(folder);
                Embedder rounded = Embedder.load(folder, precision)) {
            NDArray cosines =
                    manager.create(exact.embed(sentences))
                            .mul(manager.create(rounded.embed(sentences)))
                            .sum(new int[] {1});
            return new Task(calls -> {}, cosines.mean().getFloat(), cosines.min().getFloat());
        }
    }

    private static String text() throws IOException {
        try (InputStream in = PrecisionTasks.class.getResourceAsStream("text.txt")) {
            return new String(in.readAllBytes(), StandardCharsets.UTF_8);
        }
    }
}
