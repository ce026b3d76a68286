package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import com.google.gson.Gson;
import com.google.gson.JsonObject;

import dev.corten.Ops;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Norm;
import dev.corten.models.internal.weights.Pass;
import dev.corten.models.internal.weights.Weight;
import dev.corten.models.internal.weights.Weight.Role;
import dev.corten.models.internal.weights.WeightPath;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BinaryOperator;
import java.util.function.UnaryOperator;

/**
 * BERT and its relatives. It gives {@code last_hidden_state}, or a head's logits. Only real tokens
 * are computed, and padded positions are zero.
 */
final class BertEncoder extends TokenModel {

    private final BertSettings settings;
    private final HeadChoice choice;
    private final Weight words;
    private final Norm embeddingNorm;
    private final List<Block> layers = new ArrayList<>();

    /** What transformers' classes expect and no output here needs. It is kept for the export. */
    private final Map<String, NDArray> unused;

    // Null in a model that lacks them.
    private final Weight positions;
    private final Norm finalNorm;
    private final Weight tokenTypes;
    private final Weight relativeBias;
    private final WordHead wordHead;
    private final TaskHead head;

    /** Makes a sentence's vector from the states and the attention mask. */
    private BinaryOperator<NDArray> pooling;

    BertEncoder(BertSettings settings, HeadChoice choice, Checkpoint weights)
            throws MalformedModelException {
        super(settings.precision(), settings.limits(), settings.width());
        this.settings = settings;
        this.choice = choice;
        String output = settings.family().words.output() + ".weight";
        ModernSettings modern = settings.modern();
        String table = settings.family().wordTable();
        boolean isTied = settings.tiesWords() && !weights.staysApart(table, output);
        WeightPath path = top(weights).as(Role.EXACT);
        words = path.as(Role.TABLE).matrix("word_embeddings", table, limits.vocabulary(), width());
        positions = modern != null ? null : table(path, "position", limits.positions());
        tokenTypes = limits.types() == 0 ? null : table(path, "token_type", limits.types());
        embeddingNorm = settings.norm(path, "embeddingNorm", settings.family().embeddingNorm());
        finalNorm = modern == null ? null : settings.norm(path, "finalNorm", "final_norm");
        relativeBias =
                settings.family() == Family.MPNET
                        ? RelativeBias.table(path, settings.heads())
                        : null;
        beginOptional();
        wordHead =
                choice.task() == Task.WORDS
                        ? WordHead.of(path, settings, isTied ? words : null)
                        : null;
        for (int layer = 0; layer < settings.layers(); layer++) {
            layers.add(
                    addChildBlock(
                            "layer",
                            modern == null
                                    ? new BertLayer(settings, weights, layer)
                                    : new GatedLayer(
                                            modern.layers().get(layer),
                                            settings.precision(),
                                            weights,
                                            layer)));
        }
        head =
                choice.task().givesStates()
                        ? null
                        : addChildBlock("head", new TaskHead(choice, settings, weights));
        unused = weights.takeAll(name -> name.matches("(pooler|cls\\.seq_relationship)\\..*"));
    }

    private Weight table(WeightPath path, String kind, int rows) throws MalformedModelException {
        String name = kind + "_embeddings";
        return path.matrix(name, "embeddings." + name + ".weight", rows, width());
    }

    @Override
    public void poolWith(BinaryOperator<NDArray> pooling) {
        this.pooling = pooling;
    }

    @Override
    public Task task() {
        // Weights that were saved without the head of words take it away.
        return wordHead == null || holds(wordHead.transform().weight()) ? choice.task() : Task.NONE;
    }

    @Override
    public List<String> labels() {
        return choice.labels();
    }

    @Override
    protected boolean passesOverExtras() {
        return task() != Task.WORDS;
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
                        RelativeBias.of(relativeBias.value(pass), tokens, temporaries));
            }
            NDList hidden = new NDList(embed(pass, tokens, temporaries));
            Step step = new Step(pass, temporaries, tokens.lengths(), tokens.padded().tail());
            for (Block layer : layers) {
                try (NDList previous = hidden) {
                    hidden =
                            layer instanceof GatedLayer gated
                                    ? new NDList(gated.apply(step, previous.head()))
                                    : layer.forward(store, previous, training, sequences);
                }
            }
            if (finalNorm != null) {
                hidden = new NDList(finalNorm.apply(pass, hidden.head()));
            }
            if (head != null) {
                return temporaries.ret(head.predict(store, hidden.head(), tokens, training));
            }
            NDArray padded = tokens.unpack(hidden.head());
            padded.setName("last_hidden_state");
            return outputs(pass, temporaries.ret(padded), tokens);
        }
    }

    private EncoderOutputs outputs(Pass pass, NDArray states, PackedTokens tokens) {
        EncoderOutputs outputs =
                new EncoderOutputs(
                        states, places -> derived(states, own -> wordLogits(pass, own, places)));
        if (task() == Task.WORDS) {
            outputs.offer(
                    "logits",
                    () ->
                            derived(
                                    states,
                                    own -> tokens.unpack(wordLogits(pass, own, tokens.places()))));
        }
        if (pooling != null) {
            outputs.offer("sentence_embedding", () -> derived(states, own -> pool(own, tokens)));
        }
        return outputs;
    }

    /** Frees the temporaries of a function of the states. */
    private static NDArray derived(NDArray states, UnaryOperator<NDArray> function) {
        try (NDManager temporaries = states.getManager().newSubManager()) {
            return temporaries.ret(function.apply(states.get(temporaries, new NDIndex("..."))));
        }
    }

    private NDArray wordLogits(Pass pass, NDArray states, long[] places) {
        NDArray rows = states.reshape(-1, width());
        return wordHead.logits(pass, Ops.take(rows, rows.getManager().create(places), 0));
    }

    private NDArray pool(NDArray states, PackedTokens tokens) {
        Shape batch = new Shape(tokens.lengths().length, tokens.padded().tail());
        NDArray mask = tokens.unpack(states.getManager().ones(new Shape(tokens.ids().length, 1)));
        NDArray vectors = pooling.apply(states.reshape(batch.add(width())), mask.reshape(batch));
        return tokens.padded().dimension() == 1 ? vectors.squeeze(0) : vectors;
    }

    private NDArray embed(Pass pass, PackedTokens tokens, NDManager owner) {
        try (NDManager temporaries = owner.newSubManager()) {
            NDArray sum = words.rows(pass, temporaries.create(tokens.ids()));
            if (tokenTypes != null) {
                sum.addi(tokenTypes.rows(pass, temporaries.create(tokens.types())));
            }
            if (positions != null) {
                sum.addi(positions.rows(pass, temporaries.create(tokens.positions())));
            }
            NDArray normed = embeddingNorm.apply(pass, sum);
            return temporaries.ret(pass.dropout(normed, settings.dropouts().hidden()));
        }
    }

    @Override
    public Map<String, NDArray> export() {
        Map<String, NDArray> own = new LinkedHashMap<>();
        allWeights().forEach(weight -> weight.export(own));
        unused.forEach(
                (name, weight) -> {
                    if (task() == Task.NONE ? Family.isOfEncoder(name) : task() == Task.WORDS) {
                        own.put(name, weight.toType(DataType.FLOAT32, true));
                    }
                });
        Family family = settings.family();
        if (task() == Task.WORDS && own.containsKey(family.words.bias())) {
            // Where the head is not tied, transformers reads the bias under this name.
            NDArray bias = own.get(family.words.bias());
            own.computeIfAbsent(family.words.output() + ".bias", name -> bias.duplicate());
        }
        String prefix = task() == Task.NONE ? "" : settings.architecture().weightPrefix();
        Map<String, NDArray> named = new LinkedHashMap<>();
        own.forEach(
                (name, array) -> named.put(Family.isOfEncoder(name) ? prefix + name : name, array));
        return named;
    }

    @Override
    public boolean describe(JsonObject config) {
        Gson gson = new Gson();
        config.addProperty("model_type", settings.architecture().type());
        if (!choice.isOwn() || task() != choice.task()) {
            config.add(
                    "architectures",
                    gson.toJsonTree(List.of(settings.architecture().className(task()))));
            List.of(
                            "problem_type",
                            "num_labels",
                            "_num_labels",
                            "id2label",
                            "label2id",
                            "sentence_transformers",
                            "sbert_ce_default_activation_function")
                    .forEach(config::remove);
        }
        if (task().hasLabels()) {
            JsonObject names = new JsonObject();
            JsonObject ids = new JsonObject();
            for (int id = 0; id < labels().size(); id++) {
                names.addProperty(Integer.toString(id), labels().get(id));
                ids.addProperty(labels().get(id), id);
            }
            config.add("id2label", names);
            config.add("label2id", ids);
        }
        if (task() == Task.WORDS) {
            config.addProperty("tie_word_embeddings", wordHead.output().weight() == words);
        }
        return choice.isOwn() || task().givesStates();
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return head == null
                ? new Shape[] {inputShapes[0].add(width())}
                : head.outputShapes(inputShapes[0]);
    }
}
