package dev.corten.models.internal.architectures;

import ai.djl.MalformedModelException;

import dev.corten.models.internal.checkpoints.ModelConfig;

/** The encoders that compute as BERT does, and what their checkpoints call each part. */
enum Family implements Architecture.Reader {
    BERT(Layer.BERT, Words.BERT, "pooler.dense", "classifier"),
    ROBERTA(Layer.BERT, Words.ROBERTA, "classifier.dense", "classifier.out_proj"),
    DISTILBERT(Layer.DISTILBERT, Words.DISTILBERT, "pre_classifier", "classifier"),
    MPNET(Layer.MPNET, Words.ROBERTA, "classifier.dense", "classifier.out_proj"),
    /** Its layers are gated ones. */
    MODERNBERT(null, Words.MODERNBERT, "head.dense", "classifier");

    final Layer layer;
    final Words words;

    /** The two layers that classify a sequence. */
    final String pooler;

    private final String classifier;

    Family(Layer layer, Words words, String pooler, String classifier) {
        this.layer = layer;
        this.words = words;
        this.pooler = pooler;
        this.classifier = classifier;
    }

    @Override
    public BertSettings read(Architecture architecture, ModelConfig config, LoadOptions options)
            throws MalformedModelException {
        return BertSettings.from(
                architecture,
                this,
                this == MODERNBERT ? config.withDefaults(ModernSettings.DEFAULTS) : config,
                options);
    }

    /** The last layer of a head that is not for words. */
    String classifier(Task task) {
        return task == Task.SEQUENCES || this == MODERNBERT
                ? classifier
                : task == Task.TOKENS ? "classifier" : "qa_outputs";
    }

    /** Whether a weight has the prefix in a checkpoint with a head. */
    static boolean isOfEncoder(String name) {
        return name.matches("(embeddings|encoder|transformer|pooler|layers|final_norm)\\..*");
    }

    String wordTable() {
        return "embeddings." + (this == MODERNBERT ? "tok" : "word") + "_embeddings.weight";
    }

    String embeddingNorm() {
        return this == MODERNBERT ? "embeddings.norm" : "embeddings.LayerNorm";
    }

    /** The head that predicts masked tokens. Its bias has a name of its own. */
    record Words(String transform, String norm, String output, String bias) {

        static final Words BERT =
                new Words(
                        "cls.predictions.transform.dense",
                        "cls.predictions.transform.LayerNorm",
                        "cls.predictions.decoder",
                        "cls.predictions.bias");
        static final Words ROBERTA =
                new Words("lm_head.dense", "lm_head.layer_norm", "lm_head.decoder", "lm_head.bias");
        static final Words MODERNBERT =
                new Words("head.dense", "head.norm", "decoder", "decoder.bias");
        static final Words DISTILBERT =
                new Words(
                        "vocab_transform",
                        "vocab_layer_norm",
                        "vocab_projector",
                        "vocab_projector.bias");
    }

    record Layer(
            String list,
            String query,
            String key,
            String value,
            String attentionOutput,
            String attentionNorm,
            String expansion,
            String contraction,
            String outputNorm) {

        static final Layer BERT =
                new Layer(
                        "encoder.layer.",
                        "attention.self.query",
                        "attention.self.key",
                        "attention.self.value",
                        "attention.output.dense",
                        "attention.output.LayerNorm",
                        "intermediate.dense",
                        "output.dense",
                        "output.LayerNorm");
        static final Layer DISTILBERT =
                new Layer(
                        "transformer.layer.",
                        "attention.q_lin",
                        "attention.k_lin",
                        "attention.v_lin",
                        "attention.out_lin",
                        "sa_layer_norm",
                        "ffn.lin1",
                        "ffn.lin2",
                        "output_layer_norm");
        static final Layer MPNET =
                new Layer(
                        "encoder.layer.",
                        "attention.attn.q",
                        "attention.attn.k",
                        "attention.attn.v",
                        "attention.attn.o",
                        "attention.LayerNorm",
                        "intermediate.dense",
                        "output.dense",
                        "output.LayerNorm");
    }
}
