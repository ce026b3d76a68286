"""The decoders beside Llama, and ModernBERT. Each has the settings that make it differ."""

import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from .tiny import ENCODER, HEADS, OUTPUT, PIECES, TEXTS, byte_tokenizer, outputs, save

SIZES = {"hidden_size": 16, "intermediate_size": 12, "num_attention_heads": 2, "num_key_value_heads": 1}
SIZES |= {"vocab_size": 30, "num_hidden_layers": 2, "max_position_embeddings": 160}
NO_TOKENS = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
YARN = {"rope_type": "yarn", "rope_theta": 50.0, "factor": 4.0, "original_max_position_embeddings": 40}
FACTORS = {"short_factor": [1.0, 1.2, 1.5], "long_factor": [1.5, 3.0, 6.0], "partial_rotary_factor": 0.75}
WINDOWS = {"use_sliding_window": True, "sliding_window": 7}

DECODERS = {
    "qwen2": {"rope_parameters": YARN, "tie_word_embeddings": True},
    "qwen2-sliding": WINDOWS | {"max_window_layers": 1},
    "qwen3": {"head_dim": 12},
    "mistral": {"head_dim": 8},
    "mistral-sliding": {"sliding_window": 9, "rope_parameters": YARN | {"beta_fast": 4, "truncate": False}},
    "gemma3_text": {
        "num_hidden_layers": 6,
        "head_dim": 4,
        "query_pre_attn_scalar": 4,
        "sliding_window": 5,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "gemma3_text-capped": {"head_dim": 4, "final_logit_softcapping": 2.0, "attention_bias": True}
    | {"layer_types": ["full_attention", "sliding_attention"], "sliding_window": 70},
    "phi3": {"rope_parameters": {"rope_type": "longrope"} | FACTORS, "original_max_position_embeddings": 40},
    "smollm3": {"num_hidden_layers": 4},
    "smollm3-sliding": WINDOWS | {"no_rope_layers": [0, 1], "mlp_bias": True},
}


def write_decoder(name: str, config: transformers.PreTrainedConfig) -> None:
    """The batch is long enough for several blocks of a window. A short one has Phi-3's other factors."""
    model = save(name, transformers.AutoModelForCausalLM.from_config(config), 0.25)
    mask = torch.ones(2, 90, dtype=torch.int32)
    mask[1, :75] = 0
    inputs = {"input_ids": torch.randint(0, SIZES["vocab_size"], mask.shape).int(), "attention_mask": mask}
    results = {key: x[..., :4].contiguous() for key, x in outputs(model, inputs).items()}
    results["short_logits"] = model(inputs["input_ids"][:1, :40]).logits[0, :, :4].contiguous()
    save_file(inputs | results, OUTPUT / f"{name}.safetensors")


def write_decoders() -> None:
    for name, own in DECODERS.items():
        write_decoder(name, transformers.AutoConfig.for_model(name.split("-")[0], **SIZES | NO_TOKENS | own))


def write_gemma_that_sees() -> None:
    torch.manual_seed(3)
    vision = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1, "num_hidden_layers": 1}
    config = transformers.Gemma3Config(
        text_config=SIZES | NO_TOKENS | DECODERS["gemma3_text"],
        vision_config=vision | {"image_size": 4, "patch_size": 2},
        mm_tokens_per_image=4,
    )
    write_decoder("gemma3", config)


def write_modern_encoders() -> None:
    biases = dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True)
    variants = {head: (maker, {}) for head, maker in HEADS.items()}
    variants["words"] = transformers.AutoModelForMaskedLM, {}
    variants["mean"] = HEADS["sequences"], biases | {"classifier_pooling": "mean"}
    for name, (maker, own) in variants.items():
        tokens = NO_TOKENS | {"pad_token_id": 0, "cls_token_id": None, "sep_token_id": None}
        sizes = ENCODER | {"local_attention": 6, "num_labels": 2 if name == "answers" else 3}
        model = save(
            f"modernbert-{name}", maker.from_config(transformers.ModernBertConfig(**sizes | tokens | own))
        )
        mask = torch.ones(2, 70, dtype=torch.int32)
        mask[1, 5:] = 0
        inputs = {"input_ids": torch.randint(2, len(PIECES), mask.shape).int(), "attention_mask": mask}
        results = {
            key: x[..., :8].contiguous() if name == "words" else x
            for key, x in outputs(model, inputs).items()
        }
        save_file(inputs | results, OUTPUT / f"modernbert-{name}.safetensors")


def write_embedder() -> None:
    """As Qwen3-Embedding: it pads at the start, and takes the state of an end token that it adds."""
    folder = OUTPUT / "qwen3-embedder"
    config = transformers.Qwen3Config(**SIZES | NO_TOKENS | {"vocab_size": 257, "head_dim": 8})
    save(folder.name, transformers.AutoModel.from_config(config))
    tokenizer = transformers.Qwen2Tokenizer(
        byte_tokenizer().get_vocab(), [], add_eos_token=True, padding_side="left"
    )
    tokenizer.save_pretrained(folder)
    encoder = modules.Transformer(str(folder), model_kwargs={"dtype": torch.float32})
    steps = [encoder, modules.Pooling(16, "lasttoken"), modules.Normalize()]
    embedder = SentenceTransformer(modules=steps, prompts={"query": "Find: "})
    embedder.save(str(folder), create_model_card=False)
    results = {"documents": embedder.encode(TEXTS), "queries": embedder.encode_query(TEXTS)}
    save_file({key: torch.tensor(x) for key, x in results.items()}, OUTPUT / f"{folder.name}.safetensors")


def write() -> None:
    torch.manual_seed(2)
    write_decoders()
    write_modern_encoders()
    write_embedder()
    write_gemma_that_sees()
