package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.nn.core.Embedding;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import java.util.function.BiFunction;

/**
 * BERT without its pooler. It takes token ids, then optionally an attention mask and token types,
 * each (batch, tokens) or (tokens), and gives {@code last_hidden_state}. Only real tokens are
 * computed, and padded positions are zero.
 */
final class BertEncoder extends PretrainedBlock {

    private final BertSettings settings;
    private final Parameter words;
    private final Parameter positions;
    private final Parameter tokenTypes;
    private final Affine embeddingNorm;

    BertEncoder(BertSettings settings, Checkpoint weights) throws MalformedModelException {
        this.settings = settings;

        words = addTable("word", settings.vocabulary(), weights);
        positions = addTable("position", settings.positions(), weights);
        tokenTypes = addTable("token_type", settings.tokenTypes(), weights);
        embeddingNorm =
                addLayerNorm("embeddingNorm", weights, settings.width(), "embeddings.LayerNorm");
        for (int layer = 0; layer < settings.layers(); layer++) {
            addChildBlock(
                    "layer", new BertLayer(settings, weights, "encoder.layer." + layer + '.'));
        }
    }

    private Parameter addTable(String kind, int rows, Checkpoint weights)
            throws MalformedModelException {
        String name = kind + "_embeddings";
        return add(
                name,
                Parameter.Type.WEIGHT,
                weights.take("embeddings." + name + ".weight", rows, settings.width()));
    }

    @Override
    protected NDList forwardInternal(
            ParameterStore store,
            NDList inputs,
            boolean training,
            PairList<String, Object> params) {
        PackedTokens tokens = PackedTokens.from(inputs, settings);
        PairList<String, Object> lengths = new PairList<>();
        lengths.add(BertLayer.LENGTHS, tokens.lengths());
        try (NDManager temporaries = inputs.head().getManager().newSubManager()) {
            NDList hidden =
                    new NDList(
                            embed(
                                    new Pass(store, temporaries.getDevice(), training),
                                    tokens,
                                    temporaries));
            for (Block layer : children.values()) {
                try (NDList previous = hidden) {
                    hidden = layer.forward(store, previous, training, lengths);
                }
            }
            NDArray padded = tokens.unpack(hidden.head());
            padded.setName("last_hidden_state");
            return new NDList(temporaries.ret(padded));
        }
    }

    private NDArray embed(Pass pass, PackedTokens tokens, NDManager owner) {
        try (NDManager temporaries = owner.newSubManager()) {
            BiFunction<Parameter, long[], NDArray> rows =
                    (table, indices) ->
                            Embedding.embedding(
                                            temporaries.create(indices),
                                            pass.value(table),
                                            SparseFormat.DENSE)
                                    .head();
            NDArray sum =
                    rows.apply(words, tokens.ids())
                            .addi(rows.apply(tokenTypes, tokens.types()))
                            .addi(rows.apply(positions, tokens.positions()));
            return temporaries.ret(pass.layerNorm(sum, embeddingNorm, settings.epsilon()));
        }
    }

    @Override
    protected void beforeInitialize(Shape... inputShapes) {
        // DJL pairs each name with a shape, and a trainer may pass fewer than three.
        inputNames = PackedTokens.INPUT_NAMES.subList(0, Math.min(3, inputShapes.length));
        super.beforeInitialize(inputShapes);
    }

    @Override
    protected void initializeChildBlocks(NDManager manager, DataType type, Shape... inputShapes) {
        children.values()
                .forEach(layer -> layer.initialize(manager, type, new Shape(-1, settings.width())));
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return new Shape[] {inputShapes[0].add(settings.width())};
    }
}
