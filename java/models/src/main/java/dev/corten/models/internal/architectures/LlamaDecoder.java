package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import com.google.gson.Gson;
import com.google.gson.JsonObject;

import dev.corten.FusedActivation;
import dev.corten.Ops;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Pass;
import dev.corten.models.internal.weights.Weight;
import dev.corten.models.internal.weights.WeightPath;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Llama. It gives {@code logits} for the token after each one, and zeros at padded positions. */
final class LlamaDecoder extends TokenModel implements Decoder {

    private static final String WORDS = "embed_tokens.weight";
    private static final String OUTPUT = "lm_head.weight";

    /** A longer prompt is read in parts, which bounds the memory of its activations. */
    private static final int PART_TOKENS = 512;

    private final LlamaSettings settings;
    private final Weight words;
    private final Weight outputNorm;
    private final Weight output;
    private final List<LlamaLayer> layers = new ArrayList<>();

    LlamaDecoder(LlamaSettings settings, Checkpoint weights) throws MalformedModelException {
        super(settings.precision(), settings.limits(), settings.width());
        this.settings = settings;
        boolean isTied = settings.tiedOutput() && !weights.staysApart(WORDS, OUTPUT);
        WeightPath path = top(weights);
        words = path.matrix("words", WORDS, limits.vocabulary(), width());
        outputNorm = path.scale("outputNorm", "norm", width());
        if (settings.tiedOutput()) {
            beginOptional();
        }
        output = isTied ? words : path.matrix("output", OUTPUT, limits.vocabulary(), width());
        for (int layer = 0; layer < settings.layers(); layer++) {
            layers.add(addChildBlock("layer", new LlamaLayer(settings, weights, layer)));
        }
    }

    /** Weights that were saved tied are tied again. */
    private Weight output() {
        return holds(output) ? output : words;
    }

    @Override
    public Task task() {
        return Task.WORDS;
    }

    @Override
    public Map<String, NDArray> export() {
        Map<String, NDArray> own = new LinkedHashMap<>();
        allWeights().forEach(weight -> weight.export(own));
        Map<String, NDArray> named = new LinkedHashMap<>();
        own.forEach(
                (name, array) ->
                        named.put(
                                name.equals(OUTPUT)
                                        ? name
                                        : settings.architecture().weightPrefix() + name,
                                array));
        return named;
    }

    @Override
    public boolean describe(JsonObject config) {
        config.addProperty("tie_word_embeddings", output() == words);
        config.add(
                "architectures",
                new Gson()
                        .toJsonTree(
                                List.of(settings.architecture().classPrefix() + "ForCausalLM")));
        return true;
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
            // Only distances matter to rope, so positions may run on from one sequence to the next.
            LlamaLayer.Step step =
                    new LlamaLayer.Step(
                            pass,
                            temporaries.create(settings.spans()),
                            null,
                            tokens.lengths(),
                            null);
            NDArray logits =
                    tokens.unpack(logits(pass, states(step, temporaries.create(tokens.ids()))));
            logits.setName("logits");
            return new NDList(temporaries.ret(logits));
        }
    }

    @Override
    public NDArray extend(KeyValueCache cache, long... ids) {
        limits.position((long) cache.length() + ids.length - 1);
        Arrays.stream(ids).forEach(limits::id);
        try (NDManager temporaries = cache.manager().newSubManager()) {
            Pass pass =
                    new Pass(
                            new ParameterStore(temporaries, false), temporaries.getDevice(), false);
            NDArray spans = temporaries.create(settings.spans());
            NDArray states = null;
            for (int first = 0; first < ids.length; first += PART_TOKENS) {
                long[] part =
                        Arrays.copyOfRange(ids, first, Math.min(ids.length, first + PART_TOKENS));
                LlamaLayer.Step step =
                        new LlamaLayer.Step(
                                pass,
                                spans,
                                temporaries.create((double) cache.length()),
                                null,
                                cache);
                cache.advance(part.length);
                states = states(step, temporaries.create(part));
            }
            return temporaries.ret(logits(pass, states.get("-1:")));
        }
    }

    private NDArray states(LlamaLayer.Step step, NDArray ids) {
        NDArray hidden = words.rows(step.pass(), ids);
        for (LlamaLayer layer : layers) {
            try (NDArray previous = hidden) {
                hidden = layer.apply(step, previous);
            }
        }
        return hidden;
    }

    private NDArray logits(Pass pass, NDArray states) {
        NDArray normed = Ops.rmsNorm(states, outputNorm.value(pass), settings.epsilon());
        return output().multiply(pass, normed, null, FusedActivation.NONE, null);
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return new Shape[] {inputShapes[0].add(limits.vocabulary())};
    }
}
