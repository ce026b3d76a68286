"""GGUF files that llama.cpp wrote, with what it and its Python package make of them."""

import io
import json
import re
import tempfile
from pathlib import Path

import gguf
import numpy as np
import sentencepiece
from safetensors.numpy import save_file

from . import llama_cpp
from .tiny import OUTPUT, TEXTS

FOLDER = OUTPUT / "gguf"
CONVERTED = ["llama3", "qwen2", "qwen3", "mistral", "gemma3_text", "phi3", "smollm3"]
TYPES = {
    "token_embd": "q6_k",
    "blk.0.attn_q": "q4_k",
    "blk.0.attn_k": "q4_k",
    "blk.0.attn_v": "q5_k",
    "blk.0.attn_output": "q4_0",
    "blk.0.ffn_gate": "q4_1",
    "blk.0.ffn_up": "q5_1",
    "blk.0.ffn_down": "q5_0",
    "output": "q8_0",
}
PROSE = "Iron rusts when it meets water and air. "
PROSE += "The old bridges of steel slowly rust in the rain, 12 or 345 years on. "
WIDTH, INNER, WORDS = 256, 64, 330


def add_tokenizer(writer: gguf.GGUFWriter) -> sentencepiece.SentencePieceProcessor:
    model = io.BytesIO()
    options = {
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([PROSE] * 5),
        model_writer=model,
        vocab_size=WORDS,
        model_type="bpe",
        minloglevel=2,
        **options,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    kinds = {2: pieces.is_unknown, 3: pieces.is_control, 6: pieces.is_byte, 1: lambda _: True}
    writer.add_tokenizer_model("llama")
    writer.add_token_list([pieces.id_to_piece(at) for at in range(WORDS)])
    writer.add_token_scores([pieces.get_score(at) for at in range(WORDS)])
    writer.add_token_types([next(kind for kind, test in kinds.items() if test(at)) for at in range(WORDS)])
    writer.add_bos_token_id(pieces.bos_id())
    writer.add_eos_token_id(pieces.eos_id())
    writer.add_chat_template(
        "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
    )
    return pieces


def write_floats(path: Path) -> sentencepiece.SentencePieceProcessor:
    writer, rng = gguf.GGUFWriter(path, "llama"), np.random.default_rng(3)
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(INNER)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_head_count_kv(1)
    writer.add_key_length(32)
    writer.add_value_length(32)
    writer.add_layer_norm_rms_eps(1e-5)
    pieces = add_tokenizer(writer)
    shapes = [(WORDS, WIDTH), (64, WIDTH), (32, WIDTH), (32, WIDTH), (WIDTH, 64)]
    shapes += [(INNER, WIDTH), (INNER, WIDTH), (WIDTH, INNER), (WORDS, WIDTH)]
    for name, shape in zip(TYPES, shapes, strict=True):
        writer.add_tensor(f"{name}.weight", rng.normal(0, 0.12, shape).astype(np.float32))
    for name in ["blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"]:
        writer.add_tensor(f"{name}.weight", rng.normal(1, 0.1, WIDTH).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return pieces


def write_coded(scratch: Path) -> None:
    """One file with each coded type. A matrix is kept as its products with one vector on each side."""
    pieces, path = write_floats(scratch / "floats.gguf"), FOLDER / "coded.gguf"
    options = [
        part
        for name, kind in TYPES.items()
        if "." in name
        for part in ("--tensor-type", f"{name}.weight={kind}")
    ]
    options += ["--token-embedding-type", TYPES["token_embd"], "--output-tensor-type", TYPES["output"]]
    llama_cpp.quantize(scratch / "floats.gguf", path, "q4_0", *options)
    sums = {}
    for tensor in gguf.GGUFReader(path).tensors:
        if (name := tensor.name.removesuffix(".weight")) in TYPES:
            assert tensor.tensor_type.name.lower() == TYPES[name]
            values = gguf.quants.dequantize(tensor.data, tensor.tensor_type).astype(np.float64)
            sums[name] = values @ np.cos(np.arange(values.shape[1]))
    save_file(sums, FOLDER / "coded.safetensors")

    (scratch / "prose.txt").write_text(PROSE * 12)
    report = llama_cpp.run(
        llama_cpp.PROGRAMS / "llama-perplexity",
        "-m",
        path,
        "-f",
        scratch / "prose.txt",
        "-c",
        128,
        "--chunks",
        1,
    )
    texts = [*TEXTS, PROSE, "a\n\tb 😀"]
    results = {
        "tokens": {text: pieces.encode(text, add_bos=True) for text in texts},
        "prose": PROSE * 12,
        "perplexity": float(re.search(r"PPL = ([\d.]+)", report)[1]),
    }
    (FOLDER / "coded.json").write_text(json.dumps(results) + "\n")


def write() -> None:
    FOLDER.mkdir(exist_ok=True)
    for name in CONVERTED:
        llama_cpp.convert(OUTPUT / name, FOLDER / f"{name}.gguf", "f16")
    llama_cpp.convert(OUTPUT / "qwen3", FOLDER / "qwen3-bf16.gguf", "bf16")
    llama_cpp.convert(OUTPUT / "qwen3-embedder", FOLDER / "embedder.gguf", "f16")
    with tempfile.TemporaryDirectory() as scratch:
        write_coded(Path(scratch))
