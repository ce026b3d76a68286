"""Writes tiny random BERT models, and the hidden states that transformers gives for them and MiniLM."""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer, BertConfig, BertForMaskedLM, BertModel

OUTPUT = Path(__file__).parent.parent / "reference" / "bert"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["Rust never sleeps.", "A tensor engine multiplies matrices quickly on the JVM, déjà vu.", "Hi"]
SIZES = {
    "vocab_size": 50,
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 37,
    "max_position_embeddings": 40,
}


def tiny_inputs() -> dict[str, torch.Tensor]:
    """A full row, right padding, left padding, and a hole."""
    mask = torch.ones(4, 33, dtype=torch.int64)
    mask[1, 5:] = mask[2, :14] = mask[3, 3:9] = 0
    ids, types = torch.randint(0, 50, mask.shape), torch.randint(0, 2, mask.shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}


def hidden_states(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    """With zeros at padded positions, where transformers leaves meaningless values."""
    return model.eval()(**inputs).last_hidden_state * inputs["attention_mask"].unsqueeze(-1)


def write_tiny(name: str, model: torch.nn.Module, dtype: torch.dtype = torch.float32, **saving: str) -> None:
    for parameter in model.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    model.to(dtype).save_pretrained(OUTPUT / name, **saving)
    inputs = tiny_inputs()
    save_file(
        inputs | {"hidden": hidden_states(model.float().base_model, inputs)}, OUTPUT / f"{name}.safetensors"
    )


def write_legacy() -> None:
    """As the first checkpoints were: no model_type, and layer norms with gamma and beta."""
    model = BertForMaskedLM(BertConfig(**SIZES, hidden_act="relu"))
    write_tiny("legacy", model)
    weights = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight.clone()
        for name, weight in model.state_dict().items()
    }
    save_file(weights, OUTPUT / "legacy" / "model.safetensors")
    config = SIZES | {"architectures": ["BertForMaskedLM"], "hidden_act": "relu"}
    (OUTPUT / "legacy" / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def write_minilm() -> None:
    inputs = dict(AutoTokenizer.from_pretrained(MINILM)(SENTENCES, padding=True, return_tensors="pt"))
    hidden = hidden_states(AutoModel.from_pretrained(MINILM), inputs)
    embeddings = torch.nn.functional.normalize(hidden.sum(1))
    save_file(inputs | {"hidden": hidden, "embeddings": embeddings}, OUTPUT / "minilm.safetensors")
    (OUTPUT / "minilm.txt").write_text("\n".join(SENTENCES) + "\n", encoding="utf-8")


if __name__ == "__main__":
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    shutil.rmtree(OUTPUT, ignore_errors=True)
    write_tiny("plain", BertModel(BertConfig(**SIZES)))
    write_tiny(
        "sharded",
        BertForMaskedLM(BertConfig(**SIZES, hidden_act="gelu_new")),
        torch.float16,
        max_shard_size="10KB",
    )
    write_tiny("causal", BertModel(BertConfig(**SIZES, hidden_act="silu", is_decoder=True)), torch.bfloat16)
    write_legacy()
    write_minilm()
