"""Writes the small models of tests/reference/onnx."""

import warnings
from pathlib import Path

import torch

from . import classical, exports, operators, texts
from .builder import Builder, reseed
from .cases import write_runs

FOLDER = Path("tests/reference/onnx")


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    texts.write(FOLDER)
    for add_nodes in operators.ALL:
        reseed()
        add_nodes(builder := Builder())
        builder.write(FOLDER / f"{add_nodes.__name__}.onnx")
    reseed()
    for write in [classical.forest, classical.boosting, classical.words]:
        write_runs(path := FOLDER / f"{write.__name__}.onnx", write(path)[-1:])
    for table, write in [(classical.SKLEARN, classical.of_sklearn), (classical.BOOSTED, classical.boosted)]:
        for name, (model, classes) in table.items():
            write_runs(path := FOLDER / f"{name}.onnx", write(model, classes, path)[-1:])
    write_runs(path := FOLDER / "leaves.onnx", classical.leaves(path)[-1:])
    reseed()
    exports.write(FOLDER)


main()
