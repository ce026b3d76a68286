"""A case is `name.onnx`, and `name.N.npz` for each run: arrays named `input N name`, and then `output N`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

Feed = dict[str, Any]


def spread(value: Any) -> list[np.ndarray]:
    """As DJL gives values: a sequence as its arrays, and a sequence of maps as one array."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [np.array([list(row.values()) for row in value], np.float32)]
    if isinstance(value, list):
        return [array for item in value for array in spread(item)]
    if value is None:
        return []
    array = np.asarray(value)
    return [array.astype(str) if array.dtype == object else array]


def write_run(model: Path, number: int, feed: Feed, outputs: Iterable[Any]) -> None:
    inputs = [(name, array) for name, value in feed.items() for array in spread(value)]
    arrays = {f"input {at} {name}": array for at, (name, array) in enumerate(inputs)}
    arrays |= {f"output {at}": array for at, array in enumerate(spread(list(outputs)))}
    np.savez(model.with_suffix(f".{number}.npz"), **arrays)


def write_runs(model: Path, feeds: Iterable[Feed]) -> None:
    """With the outputs of ONNX Runtime, which is told to rewrite nothing."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    taken = {each.name for each in session.get_inputs()}
    for number, feed in enumerate(feeds):
        own = {name: value for name, value in feed.items() if name in taken}
        write_run(model, number, own, session.run(None, own))
