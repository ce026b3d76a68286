"""Makes a file such as 135M-Q4_0.gguf. The arguments are the small model's name, and the path."""

import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

from tests.generate.models import llama_cpp

WIDTH, INNER, LAYERS, HEADS, KEY_HEADS = 2048, 8192, 24, 32, 8
ROWS = {"attn_q": WIDTH, "attn_k": WIDTH // 4, "attn_v": WIDTH // 4, "attn_output": WIDTH}
ROWS |= {"ffn_gate": INNER, "ffn_up": INNER, "ffn_down": WIDTH}


def write_large(small: Path, path: Path) -> None:
    """Random weights with the small model's tokenizer. Each layer has a copy of the same ones."""
    writer, fields = gguf.GGUFWriter(path, "llama"), gguf.GGUFReader(small).fields
    for key, field in fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), *field.types)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(INNER)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    rng, ones = np.random.default_rng(1), np.ones(WIDTH, np.float32)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return (0.02 * rng.standard_normal((rows, columns), np.float32)).astype(np.float16)

    writer.add_tensor("token_embd.weight", matrix(len(fields["tokenizer.ggml.tokens"].data), WIDTH))
    writer.add_tensor("output_norm.weight", ones)
    weights = {name: matrix(rows, INNER if name == "ffn_down" else WIDTH) for name, rows in ROWS.items()}
    for layer in range(LAYERS):
        for name, values in (weights | {"attn_norm": ones, "ffn_norm": ones}).items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make(path: Path) -> Path:
    if not path.exists():
        model, kind = path.stem.split("-")
        part = path.with_suffix(".part")
        path.parent.mkdir(exist_ok=True)
        if kind != "F16":
            llama_cpp.quantize(make(path.with_stem(f"{model}-F16")), part, kind)
        elif model == "135M":
            files = ["*.json", "*.txt", "model.safetensors"]
            llama_cpp.convert(Path(snapshot_download(sys.argv[1], allow_patterns=files)), part, "f16")
        else:
            write_large(make(path.with_stem("135M-F16")), part)
        part.rename(path)
    return path


make(Path(sys.argv[2]))
