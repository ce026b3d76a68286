package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;
import ai.djl.util.PairList;

import com.google.gson.Gson;
import com.google.gson.JsonObject;

import dev.corten.FusedActivation;
import dev.corten.internal.DecoderLayers;
import dev.corten.models.Precision;
import dev.corten.models.internal.checkpoints.Checkpoint;
import dev.corten.models.internal.weights.Norm;
import dev.corten.models.internal.weights.Pass;
import dev.corten.models.internal.weights.Weight;
import dev.corten.models.internal.weights.WeightPath;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.function.BooleanSupplier;

/**
 * Llama and its relatives. It gives {@code logits} for the token after each one, or without its
 * head {@code last_hidden_state}. Padded positions are zero.
 */
public final class Decoder extends TokenModel {

    private static final String WORDS = "embed_tokens.weight";
    private static final String OUTPUT = "lm_head.weight";

    /** A longer prompt is read in parts, which bounds the memory of its activations. */
    private static final int PART_TOKENS = 256;

    private final DecoderSettings settings;
    private final Weight words;
    private final Norm outputNorm;
    private final List<GatedLayer> layers = new ArrayList<>();

    /** Null without the head. */
    private final Weight output;

    Decoder(DecoderSettings settings, boolean hasHead, Checkpoint weights)
            throws MalformedModelException {
        super(settings.options().precision(), settings.limits(), settings.layers().get(0).width());
        this.settings = settings;
        boolean isTied = settings.tiedOutput() && !weights.staysApart(WORDS, OUTPUT);
        WeightPath path = top(weights).as(Weight.Role.VOCABULARY);
        words = path.matrix("words", WORDS, limits.vocabulary(), width());
        outputNorm = GatedLayer.norm(settings.layers().get(0), path, "outputNorm", "norm", width());
        if (settings.tiedOutput()) {
            beginOptional();
        }
        output =
                !hasHead
                        ? null
                        : isTied
                                ? words
                                : path.matrix("output", OUTPUT, limits.vocabulary(), width());
        for (LayerPlan plan : settings.layers()) {
            layers.add(
                    addChildBlock(
                            "layer",
                            new GatedLayer(
                                    plan, settings.options().precision(), weights, layers.size())));
        }
        weights.checkAllAreTaken(OUTPUT);
    }

    /** Weights that were saved tied are tied again. */
    private Weight output() {
        return holds(output) ? output : words;
    }

    @Override
    public Task task() {
        return output == null ? Task.NONE : Task.WORDS;
    }

    @Override
    public boolean generates() {
        return output != null;
    }

    @Override
    protected boolean passesOverExtras() {
        return output == null;
    }

    public int vocabulary() {
        return limits.vocabulary();
    }

    @Override
    public Map<String, NDArray> export() {
        Map<String, NDArray> own = new LinkedHashMap<>();
        allWeights().forEach(weight -> weight.export(own));
        String prefix = generates() ? settings.architecture().weightPrefix() : "";
        Map<String, NDArray> named = new LinkedHashMap<>();
        own.forEach((name, array) -> named.put(name.equals(OUTPUT) ? name : prefix + name, array));
        return named;
    }

    @Override
    public boolean describe(JsonObject config) {
        if (settings.architecture().type().equals("gemma3")) {
            if (config.remove(DecoderFamily.TEXT_SETTINGS) instanceof JsonObject text) {
                text.asMap().forEach(config::add);
            }
            config.remove("vision_config");
            config.addProperty("model_type", "gemma3_text");
        }
        if (generates()) {
            config.addProperty("tie_word_embeddings", output() == words);
        }
        String name =
                settings.architecture().classPrefix() + (generates() ? "ForCausalLM" : "Model");
        config.add(
                "architectures",
                new Gson().toJsonTree(List.of(name.replace("Gemma3Model", "Gemma3TextModel"))));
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
            Step step = new Step(pass, temporaries, tokens.lengths(), tokens.padded().tail());
            NDArray states = embedded(pass, temporaries.create(tokens.ids()));
            for (GatedLayer layer : layers) {
                try (NDArray previous = states) {
                    states = layer.apply(step, previous);
                }
            }
            NDArray result =
                    tokens.unpack(
                            generates() ? logits(pass, states) : outputNorm.apply(pass, states));
            result.setName(generates() ? "logits" : "last_hidden_state");
            return new NDList(temporaries.ret(result));
        }
    }

    /** Keys and values are rounded to float16 where the weights are rounded further anyway. */
    public KeyValueCache newCache(NDManager owner) {
        boolean isExact =
                words.precision() == Precision.FLOAT32
                        || words.precision() == Precision.FLOAT16
                        || words.precision() == Precision.BFLOAT16;
        return new KeyValueCache(
                owner, isExact || owner.getDevice().isGpu() ? DataType.FLOAT32 : DataType.FLOAT16);
    }

    /**
     * Appends at least one token to a cache, and returns the (1, vocabulary) logits of the next.
     * They and whatever is made from them last until the cache's next step.
     *
     * @throws CancellationException once that is asked for. The cache may then hold some of the
     *     tokens.
     */
    public NDArray extend(KeyValueCache cache, BooleanSupplier isCancelled, long... ids) {
        long length = (long) cache.length() + ids.length;
        limits.position(length - 1);
        Arrays.stream(ids).forEach(limits::id);
        long[] unread = ids;
        if (cache.isLong != length > settings.shortTokens()) {
            unread = cache.restartWith(ids);
            cache.isLong = !cache.isLong;
            cache.layers = null;
        }
        NDArray[][] slots = {cache.slots(settings.layers(), length)};
        // Parts of one size reuse each other's buffers.
        int parts = (unread.length - 1) / PART_TOKENS + 1;
        int size = (unread.length - 1) / parts + 1;
        for (int first = 0; ; first += size) {
            long[] part = Arrays.copyOfRange(unread, first, Math.min(unread.length, first + size));
            NDManager temporaries = cache.clearedScratch();
            Pass pass = passIn(temporaries);
            NDArray states = embedded(pass, temporaries.create(part));
            long[] position = {cache.length()};
            long[] count = {part.length};
            // A prompt can be cancelled after each layer.
            int run = part.length == 1 ? layers.size() : 1;
            for (int at = 0; at < layers.size(); at += run) {
                if (isCancelled.getAsBoolean()) {
                    throw new CancellationException();
                }
                try (NDArray previous = states) {
                    states = layersOf(cache).apply(previous, at, at + run, slots, position, count);
                }
            }
            cache.add(part);
            if (cache.length() == length) {
                return logits(pass, part.length == 1 ? states : states.get("-1:"));
            }
        }
    }

    /** Whether a token gets just the same logits beside those of other caches. */
    public boolean keepsRowsApart() {
        return allWeights().allMatch(Weight::isCodedOrVector);
    }

    /** Whether a cache's next token can go with those of others. */
    public boolean canShareStep(KeyValueCache cache) {
        return !cache.isLong && cache.length() < Math.min(maxTokens(), settings.shortTokens());
    }

    /**
     * As {@link #extend}, with one token for each of such caches. The weights are read once for
     * all.
     */
    public List<NDArray> extendEach(List<KeyValueCache> caches, long[] ids) {
        NDArray[][] slots = new NDArray[ids.length][];
        long[] positions = new long[ids.length];
        long[] counts = new long[ids.length];
        NDManager[] owners = new NDManager[ids.length];
        for (int at = 0; at < ids.length; at++) {
            owners[at] = caches.get(at).clearedScratch();
            slots[at] = caches.get(at).slots(settings.layers(), 0);
            positions[at] = caches.get(at).length();
            counts[at] = 1;
        }
        Pass pass = passIn(owners[0]);
        NDArray embedded = embedded(pass, owners[0].create(ids));
        NDArray logits =
                logits(
                        pass,
                        layersOf(caches.get(0))
                                .apply(embedded, 0, layers.size(), slots, positions, counts));
        List<NDArray> rows = new ArrayList<>();
        for (int at = 0; at < ids.length; at++) {
            caches.get(at).add(ids[at]);
            rows.add(logits.get(owners[at], new NDIndex().addSliceDim(at, at + 1)));
        }
        return rows;
    }

    private static Pass passIn(NDManager manager) {
        return new Pass(null, manager.getDevice(), false);
    }

    /** They all have one activation. */
    private DecoderLayers layersOf(KeyValueCache cache) {
        if (cache.layers == null) {
            NDManager owner = cache.manager();
            Step step = new Step(passIn(owner), owner, null, cache.isLong ? Long.MAX_VALUE : 0);
            cache.layers =
                    new DecoderLayers(
                            layers.stream().map(layer -> layer.cached(step, owner)).toList(),
                            settings.layers().get(0).activation());
        }
        return cache.layers;
    }

    private NDArray embedded(Pass pass, NDArray ids) {
        NDArray rows = words.rows(pass, ids);
        return settings.wordScale() == 1 ? rows : rows.mul(settings.wordScale());
    }

    private NDArray logits(Pass pass, NDArray states) {
        NDArray logits =
                output().linear(pass, null)
                        .apply(outputNorm.apply(pass, states), FusedActivation.NONE, null);
        double cap = settings.logitCap();
        return cap == 0 ? logits : logits.div(cap).tanh().mul(cap);
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
        return new Shape[] {inputShapes[0].add(generates() ? limits.vocabulary() : width())};
    }
}
