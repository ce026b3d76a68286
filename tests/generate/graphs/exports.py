"""Tiny transformers and functions, as each of PyTorch's exporters writes them."""

from pathlib import Path

import numpy as np
import onnx
import torch
import transformers

from .cases import write_run, write_runs
from .networks import export, tokens

SIZES = {"vocab_size": 900, "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
SIZES |= {
    "intermediate_size": 12,
    "max_position_embeddings": 32,
    "initializer_range": 0.3,
    "use_cache": False,
}


def compacted(path: Path) -> None:
    """Into one file, and without the stack traces, which name the folders of whoever exports."""
    model = onnx.load(path)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)
    graph = model.graph
    for each in [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
        each.ClearField("metadata_props")
    graph.ClearField("value_info")
    onnx.save(model, path)


def angles(path: Path) -> None:
    """With PyTorch's own results, which the file misses where y is zero."""
    feed = {
        "y": np.float32([0, 0, 0, 1, -1, 2, -3, 1, np.nan]),
        "x": np.float32([0, 2, -2, 0, 0, -1, -1, 3, 0]),
    }
    export(path, torch.nn.Identity(), [feed], False, lambda _, y, x: torch.atan2(y, x))
    write_run(path, 0, feed, [torch.atan2(*map(torch.from_numpy, feed.values())).numpy()])


def write(folder: Path) -> None:
    angles(folder / "angles.onnx")
    for kind, is_new in [("bert", False), ("bert", True), ("llama", False), ("llama", True)]:
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **SIZES))
        for values in model.parameters():
            values.data += 0.1 * torch.randn_like(values)
        path = folder / f"{kind}-{'dynamo' if is_new else 'script'}.onnx"
        feeds = export(path, model, [tokens(1, 4), tokens(3, 7, 2)], is_new)
        compacted(path)
        write_runs(path, feeds)
    for name, auto in [("embedder", "AutoModel"), ("reranker", "AutoModelForSequenceClassification")]:
        model = getattr(transformers, auto).from_pretrained(folder.parent / "models" / name)
        feeds = [tokens(1, 4), tokens(3, 7, 2)]
        feeds = [x | {"input_ids": x["input_ids"] % 9, "token_type_ids": x["input_ids"] % 2} for x in feeds]
        export(folder / "plain" / f"{name}.onnx", model, feeds, False)
