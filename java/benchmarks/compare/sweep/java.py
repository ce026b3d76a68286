"""Corten's side: a Java program that holds the cases' expressions, and hands them to `SweepTimer`."""

from pathlib import Path

from ..measure import BUILD
from .table import Case

FOLDER = BUILD / "sweep"

PACKAGES = (
    "ai.djl.modality.cv ai.djl.modality.cv.util ai.djl.ndarray ai.djl.ndarray.index ai.djl.ndarray.types "
    "ai.djl.nn ai.djl.nn.convolutional ai.djl.nn.core ai.djl.nn.norm ai.djl.nn.pooling dev.corten "
    "dev.corten.benchmarks"
)


def write_program(cases: list[Case]) -> Path:
    """Its argument is the file of the operands."""
    imports = "".join(f"import {package}.*;\n" for package in PACKAGES.split())
    rows = "".join(f"timer.add((a, b, c, d, e, f) -> {case.call.java});\n" for case in cases)
    main = f"var timer = new SweepTimer(java.nio.file.Path.of(x[0]));\n{rows}timer.serve();\n"
    FOLDER.mkdir(parents=True, exist_ok=True)
    source = FOLDER / "Cases.java"
    source.write_text(
        f"{imports}class Cases {{ public static void main(String[] x) throws Exception {{\n{main}}}}}\n"
    )
    return source


def task(number: int, case: Case) -> str:
    operands = (f"{each.dtype}:{','.join(map(str, each.order))}" for each in case.call.operands)
    return f"{number} {case.is_backward} {' '.join(operands)}"
