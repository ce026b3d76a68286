"""Writes the node cases of the `onnx` package into a folder, but for those with types that NumPy lacks."""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from .cases import spread, write_run

# Their expected outputs are one generator's draws.
RANDOM = ("bernoulli", "random", "multinomial")


def plain(value: Any) -> Any:
    if isinstance(value, list):
        return [plain(item) for item in value]
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    np.random.seed(0)
    for case in collect_testcases(None):
        runs = [[plain(list(side)) for side in run] for run in case.data_sets]
        is_numpy = all(array.dtype.isbuiltin < 2 for array in spread(runs))
        if is_numpy and not any(word in case.name for word in RANDOM):
            model = folder / f"{case.name.removeprefix('test_')}.onnx"
            model.write_bytes(case.model.SerializeToString())
            names = [each.name for each in case.model.graph.input]
            for number, (inputs, outputs) in enumerate(runs):
                write_run(model, number, dict(zip(names, inputs, strict=True)), outputs)


main(Path(sys.argv[1]))
