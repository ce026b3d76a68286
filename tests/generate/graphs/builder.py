"""Small graphs, node by node."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .cases import Feed, write_runs

RANDOM = np.random.default_rng(0)


def reseed() -> None:
    """So that a change to one model leaves the others as they are."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def integers(dtype: type, low: int, high: int, *shape: int) -> np.ndarray:
    return RANDOM.integers(low, high, shape).astype(dtype)


class Builder:
    """An operand is a value's name, None for one that is left out, or what an initializer holds."""

    def __init__(self, version: int = 21) -> None:
        self.versions = {"": version, "com.microsoft": 1}
        self.nodes: list[onnx.NodeProto] = []
        self.stored: list[onnx.TensorProto] = []
        self.feed: Feed = {}
        self.outputs: list[str] = []

    def input(self, value: np.ndarray) -> str:
        self.feed[name := f"x{len(self.feed)}"] = value
        return name

    def name(self, operand: Any) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        value = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.stored.append(numpy_helper.from_array(value, f"w{len(self.stored)}"))
        return self.stored[-1].name

    def several(self, count: int, op: str, *operands: Any, **attributes: Any) -> list[str]:
        domain, _, op = op.replace("ms.", "com.microsoft.").rpartition(".")
        outputs = [f"{op}{len(self.nodes)}_{at}" for at in range(count)]
        inputs = [self.name(each) for each in operands]
        self.nodes.append(helper.make_node(op, inputs, outputs, outputs[0], domain=domain, **attributes))
        return outputs

    def __call__(self, op: str, *operands: Any, **attributes: Any) -> str:
        return self.several(1, op, *operands, **attributes)[0]

    def check(self, op: str, *operands: Any, count: int = 1, **attributes: Any) -> None:
        """Adds a node whose results are outputs."""
        self.outputs += self.several(count, op, *operands, **attributes)

    def write(self, path: Path) -> None:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, path.stem, inputs, outputs, self.stored)
        versions = [helper.make_opsetid(*each) for each in self.versions.items()]
        onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=10), path)
        write_runs(path, [self.feed])
