package dev.corten.models.internal.checkpoints;

import ai.djl.MalformedModelException;
import ai.djl.engine.Engine;
import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;

import com.google.gson.Gson;
import com.google.gson.JsonObject;

import dev.corten.Corten;
import dev.corten.internal.ModelOps;
import dev.corten.internal.bridge.Native;

import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * What a safetensors or a GGUF file holds.
 *
 * @param settings only GGUF has any
 */
record WeightFile(JsonObject settings, Map<String, Part> parts) {

    static WeightFile read(Path file) throws MalformedModelException {
        Engine.getEngine(Corten.ENGINE_NAME);
        Gson gson = new Gson();
        JsonObject index;
        try {
            index = gson.fromJson(Native.indexOfWeights(file.toString()), JsonObject.class);
        } catch (EngineException e) {
            throw new MalformedModelException(e.getMessage(), e);
        }
        Map<String, Part> parts = new LinkedHashMap<>();
        for (JsonObject array : gson.fromJson(index.get("arrays"), JsonObject[].class)) {
            Shape shape = new Shape(gson.fromJson(array.get("shape"), long[].class));
            parts.put(
                    array.get("name").getAsString(),
                    new Part(
                            file,
                            array.get("kind").getAsString(),
                            shape,
                            array.get("offset").getAsLong(),
                            0));
        }
        return new WeightFile(index.getAsJsonObject("settings"), parts);
    }

    /**
     * An array in the file.
     *
     * @param paired the width of heads whose rotary pairs lie side by side, or 0
     */
    record Part(Path file, String kind, Shape shape, long offset, int paired) implements Stored {

        Part withPairsOf(int headWidth) {
            return new Part(file, kind, shape, offset, headWidth);
        }

        @Override
        public DataType type() {
            return switch (kind) {
                case "BF16" -> DataType.BFLOAT16;
                case "BOOL" -> DataType.BOOLEAN;
                case "F16", "F32", "F64" -> DataType.valueOf(kind.replace("F", "FLOAT"));
                default ->
                        kind.startsWith("Q")
                                ? null
                                : kind.matches("[IU]\\d+")
                                        ? DataType.valueOf(
                                                kind.replace("I", "INT").replace("U", "UINT"))
                                        : DataType.UNKNOWN;
            };
        }

        @Override
        public long slabRows() {
            long unit = Math.max(1, paired);
            return Math.max(1, Stored.super.slabRows() / ModelOps.PANEL_ROWS / unit)
                    * unit
                    * ModelOps.PANEL_ROWS;
        }

        @Override
        public NDArray rows(NDManager owner, long first, long count)
                throws MalformedModelException {
            try {
                return ModelOps.adopt(
                        owner,
                        none ->
                                Native.readRows(
                                        file.toString(),
                                        kind,
                                        offset,
                                        width(),
                                        first,
                                        count,
                                        paired));
            } catch (EngineException e) {
                throw new MalformedModelException(e.getMessage(), e);
            }
        }
    }
}
