"""Each model is a folder, with its inputs and outputs in a file of the same name."""

import json
import string
from pathlib import Path

import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

OUTPUT = Path(__file__).parents[2] / "reference" / "models"
TEXTS = [
    "Iron rusts",
    "",
    "  A long, long line of text that the model has to cut somewhere.  ",
    "déjà VU",
    "x",
]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
PIECES += [f"##{letter}" for letter in string.ascii_lowercase]
SIZES = {"vocab_size": len(PIECES), "num_hidden_layers": 2, "max_position_embeddings": 80}
ENCODER = SIZES | {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 11}
HEADS = {
    "hidden": transformers.AutoModel,
    "sequences": transformers.AutoModelForSequenceClassification,
    "tokens": transformers.AutoModelForTokenClassification,
    "answers": transformers.AutoModelForQuestionAnswering,
}


def save(name: str, model: torch.nn.Module, noise: float = 0.3) -> torch.nn.Module:
    """The weights are rounded to 16 bits, to keep the files small."""
    for parameter in model.parameters():
        parameter.copy_((parameter + noise * torch.randn_like(parameter)).half())
    buffers = {key: buffer.clone() for key, buffer in model.named_buffers()}
    model.half().save_pretrained(OUTPUT / name)
    model.float()
    for key, buffer in model.named_buffers():
        buffer.copy_(buffers[key])
    return model.eval()


def outputs(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """With zeros at padded positions, where transformers leaves meaningless values."""
    mask, kept = inputs["attention_mask"], {}
    for name, values in model(**inputs).items():
        if name.endswith(("logits", "last_hidden_state")):
            per_token = values.shape[:2] == mask.shape
            kept[name] = (
                values * mask.reshape(*mask.shape, *[1] * (values.dim() - 2)) if per_token else values
            )
    return kept


def write_encoders() -> None:
    for kind in ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet"]:
        for head, maker in HEADS.items():
            sizes = ENCODER | ({"hidden_dim": 11} if kind == "distilbert" else {})
            config = transformers.AutoConfig.for_model(
                kind, **sizes, num_labels=2 if head == "answers" else 3
            )
            model = save(f"{kind}-{head}", maker.from_config(config))
            # A full row, right padding, and a hole. The first is long enough for MPNet's far buckets.
            mask = torch.ones(3, 70, dtype=torch.int64)
            mask[1, 5:] = mask[2, 3:9] = mask[2, 30:] = 0
            ids = torch.where(mask == 1, torch.randint(2, len(PIECES), mask.shape), config.pad_token_id)
            inputs = {"input_ids": ids.int(), "attention_mask": mask.int()}
            save_file(inputs | outputs(model, inputs), OUTPUT / f"{kind}-{head}.safetensors")

    # Wide enough for every precision's groups.
    config = transformers.BertConfig(
        **ENCODER | {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1}
    )
    save("wide", transformers.BertModel(config, add_pooling_layer=False), 0.1)


def byte_tokenizer() -> tokenizers.Tokenizer:
    """One token for each byte, so that characters span tokens."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({each: at for at, each in enumerate(alphabet)}, [])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return tokenizer


def write_decoders() -> None:
    small = {"hidden_size": 12, "intermediate_size": 9, "num_attention_heads": 2, "vocab_size": 30}
    stretch = {
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    }
    variants = {
        "llama": {
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
        }
        | {"vocab_size": 256, "tie_word_embeddings": True, "max_position_embeddings": 600},
        "llama3": small
        | {"head_dim": 16, "rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0} | stretch},
        "llama-biased": small
        | {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu_new"}
        | {"rope_parameters": {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0}},
    }
    for name, own in variants.items():
        config = transformers.LlamaConfig(**SIZES | own, eos_token_id=None, bos_token_id=None)
        model = save(name, transformers.LlamaForCausalLM(config), 0.15)
        mask = torch.ones(2, 20, dtype=torch.int64)
        mask[1, :13] = 0
        inputs = {"input_ids": torch.randint(0, config.vocab_size, mask.shape), "attention_mask": mask}
        results = inputs | outputs(model, inputs)
        if name == "llama":
            tokenizer = byte_tokenizer()
            tokenizer.save(str(OUTPUT / name / "tokenizer.json"), pretty=False)
            for key, prompt in {"greedy": "Rust é", "greedy_after_long": "abcde" * 106}.items():
                ids = torch.tensor([tokenizer.encode(prompt).ids])
                results[key] = model.generate(ids, do_sample=False, max_new_tokens=64)[
                    0, ids.shape[1] :
                ].clone()
            (OUTPUT / "llama.txt").write_bytes(tokenizer.decode(results["greedy"].tolist()).encode())
        save_file(results, OUTPUT / f"{name}.safetensors")


def write_sentence_models() -> None:
    """The embedder has every pooling, a dense layer, a default prompt and its own length."""
    tokenizer = transformers.BertTokenizer(
        {piece: at for at, piece in enumerate(PIECES)}, model_max_length=24
    )
    for name, maker in {"embedder": HEADS["hidden"], "reranker": HEADS["sequences"]}.items():
        save(name, maker.from_config(transformers.BertConfig(**ENCODER, num_labels=1)))
        tokenizer.save_pretrained(OUTPUT / name)
    exact = {"dtype": torch.float32}
    modes = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    encoder = modules.Transformer(str(OUTPUT / "embedder"), max_seq_length=16, model_kwargs=exact)
    steps = [encoder, modules.Pooling(8, modes), modules.Dense(48, 5), modules.Normalize()]
    embedder = SentenceTransformer(modules=steps, prompts={"query": "q "}, default_prompt_name="query")
    embedder.save(str(OUTPUT / "embedder"), create_model_card=False)
    scores = CrossEncoder(str(OUTPUT / "reranker"), model_kwargs=exact).predict(
        [("rust", text) for text in TEXTS]
    )
    results = {"embeddings": torch.tensor(embedder.encode(TEXTS)), "scores": torch.tensor(scores)}
    save_file(results, OUTPUT / "sentences.safetensors")
    (OUTPUT / "sentences.json").write_text(json.dumps(TEXTS) + "\n")
