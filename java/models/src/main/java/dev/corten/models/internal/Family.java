package dev.corten.models.internal;

/** The encoders that compute as BERT does, and what their checkpoints call each part. */
enum Family {
    BERT("bert.", Layer.BERT, "pooler.dense", "classifier"),
    ROBERTA("roberta.", Layer.BERT, "classifier.dense", "classifier.out_proj"),
    DISTILBERT("distilbert.", Layer.DISTILBERT, "pre_classifier", "classifier"),
    MPNET("mpnet.", Layer.MPNET, "classifier.dense", "classifier.out_proj");

    final String prefix;
    final Layer layer;

    /** The two layers that classify a sequence. */
    final String pooler;

    final String classifier;

    Family(String prefix, Layer layer, String pooler, String classifier) {
        this.prefix = prefix;
        this.layer = layer;
        this.pooler = pooler;
        this.classifier = classifier;
    }

    /** Returns null for a model type that is no such encoder. */
    static Family of(String type) {
        return switch (type) {
            case "bert" -> BERT;
            case "roberta", "xlm-roberta" -> ROBERTA;
            case "distilbert" -> DISTILBERT;
            case "mpnet" -> MPNET;
            default -> null;
        };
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
