package dev.corten.models.internal;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import dev.corten.models.Precision;

import java.util.ArrayList;
import java.util.List;

/**
 * BERT and its relatives. It gives {@code last_hidden_state}, or a head's logits. Only real tokens
 * are computed, and padded positions are zero.
 */
final class BertEncoder extends TokenModel {

    private final double epsilon;
    private final Weight words;
    private final Weight positions;
    private final Affine embeddingNorm;
    private final List<BertLayer> layers = new ArrayList<>();

    // Null in a model that lacks them.
    private final Weight tokenTypes;
    private final Parameter relativeBias;
    private final TaskHead head;

    BertEncoder(BertSettings settings, TaskHead.Task task, Checkpoint weights)
            throws MalformedModelException {
        super(settings.limits(), settings.width());
        epsilon = settings.epsilon();
        // Nothing multiplies this table, so rounding it further would gain no speed.
        Precision wordPrecision =
                settings.precision() == Precision.FLOAT32 ? Precision.FLOAT32 : Precision.FLOAT16;
        words = addTable("word", limits.vocabulary(), weights, wordPrecision);
        positions = addTable("position", limits.positions(), weights, Precision.FLOAT32);
        tokenTypes =
                limits.types() == 0
                        ? null
                        : addTable("token_type", limits.types(), weights, Precision.FLOAT32);
        embeddingNorm = addLayerNorm("embeddingNorm", weights, width(), "embeddings.LayerNorm");
        relativeBias =
                settings.family() == Family.MPNET
                        ? add(
                                "relativeBias",
                                Parameter.Type.WEIGHT,
                                weights.take(
                                        "encoder.relative_attention_bias.weight",
                                        RelativeBias.BUCKETS,
                                        settings.heads()))
                        : null;
        for (int layer = 0; layer < settings.layers(); layer++) {
            layers.add(addChildBlock("layer", new BertLayer(settings, weights, layer)));
        }
        head = task == null ? null : addChildBlock("head", new TaskHead(task, settings, weights));
    }

    private Weight addTable(String kind, int rows, Checkpoint weights, Precision precision)
            throws MalformedModelException {
        String name = kind + "_embeddings";
        return Weight.of(
                weights.take("embeddings." + name + ".weight", rows, width()),
                precision,
                this,
                name);
    }

    @Override
    protected NDList forwardInternal(
            ParameterStore store,
            NDList inputs,
            boolean training,
            PairList<String, Object> params) {
        PackedTokens tokens = PackedTokens.from(inputs, limits);
        try (NDManager temporaries = inputs.head().getManager().newSubManager()) {
            Pass pass = new Pass(store, temporaries.getDevice(), training);
            PairList<String, Object> sequences = new PairList<>();
            sequences.add(BertLayer.LENGTHS, tokens.lengths());
            if (relativeBias != null && tokens.ids().length > 0) {
                sequences.add(
                        BertLayer.BIASES,
                        RelativeBias.of(pass.value(relativeBias), tokens, temporaries));
            }
            NDList hidden = new NDList(embed(pass, tokens, temporaries));
            for (BertLayer layer : layers) {
                try (NDList previous = hidden) {
                    hidden = layer.forward(store, previous, training, sequences);
                }
            }
            if (head != null) {
                return temporaries.ret(head.predict(store, hidden.head(), tokens, training));
            }
            NDArray padded = tokens.unpack(hidden.head());
            padded.setName("last_hidden_state");
            return new NDList(temporaries.ret(padded));
        }
    }

    private NDArray embed(Pass pass, PackedTokens tokens, NDManager owner) {
        try (NDManager temporaries = owner.newSubManager()) {
            NDArray sum = words.rows(pass, temporaries.create(tokens.ids()));
            if (tokenTypes != null) {
                sum.addi(tokenTypes.rows(pass, temporaries.create(tokens.types())));
            }
            sum.addi(positions.rows(pass, temporaries.create(tokens.positions())));
            return temporaries.ret(pass.layerNorm(sum, embeddingNorm, epsilon));
        }
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return head == null
                ? new Shape[] {inputShapes[0].add(width())}
                : head.outputShapes(inputShapes[0]);
    }
}
