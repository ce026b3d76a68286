"""llama.cpp, through its own benchmark program, on the decoder's weights in its file format."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from ml_dtypes import bfloat16  # noqa: F401 (lets NumPy read the weights)
from safetensors.numpy import load_file

from ..cases import DECODER, TOKENS
from ..measure import BUILD, LLAMA_BENCH
from .serve import THREADS, Operand, Task, serve

FORMATS = {"float32": "F32", "bfloat16": "BF16", "float16": "F16", "q8": "Q8_0", "q4": "Q4_1"}


def convert(kind: gguf.GGMLQuantizationType, path: Path) -> None:
    config = json.loads(Path(hf_hub_download(DECODER, "config.json")).read_text())
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    size = config["hidden_size"] // heads
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, stored in load_file(hf_hub_download(DECODER, "model.safetensors")).items():
        weight = stored.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Its rope pairs neighbouring features.
            weight = weight.reshape(-1, 2, size // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        own = kind if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            names.get_name(name, (".weight",)), gguf.quants.quantize(weight, own), raw_dtype=own
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def prepare(operation: str, _: list[Operand]) -> Task | None:
    kind = FORMATS.get(operation.removeprefix("decode/"))
    if kind is None:
        return None
    path = BUILD / "decoder.gguf"
    convert(gguf.GGMLQuantizationType[kind], path)

    def seconds(calls: int) -> float:
        options = f"-p 0 -n {TOKENS} -r {calls} -t {THREADS} --mmap 0 -o json".split()
        report = subprocess.run([LLAMA_BENCH, "-m", path, *options], capture_output=True, check=True).stdout
        return json.loads(report)[0]["avg_ns"] * calls / 1e9

    return Task("None", {}, None, seconds)


serve("llama.cpp b9222", prepare)
