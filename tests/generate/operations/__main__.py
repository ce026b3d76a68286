"""Writes the table of operations that OperationTableTest runs. Importing a family adds its cases."""

from pathlib import Path

from . import arrangement, elementwise, indexing, layers, printing, products, quantized, reduction, table  # noqa: F401

table.write(Path(__file__).parents[2] / "reference" / "operations.jsonl.gz")
