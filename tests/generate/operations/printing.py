"""Arrays as text."""

import numpy as np

from .table import case

for values in [
    np.array(2.5, "float32"),
    np.zeros((0, 3), "float32"),
    np.array([[1, -20], [300, 4]], "int16"),
    np.array([2**64 - 1, 0], "uint64"),
    np.array([True, False]),
    np.array([0.1, -2.25, 30], "float32"),
    np.array([0.1, 0.333], "float16"),
    np.array([1 / 3, 2]),
    np.array([1.5, np.nan, -np.inf], "float32"),
    np.array([1e-5, 1.25, 0], "float32"),
    np.array([1e100, -1.5]),
    np.array([1.5e7], "float32"),
    np.array([1 + 2.25j, -0.5 - 1j], "complex64"),
    np.arange(60, dtype="int32").reshape(2, 30),
    np.arange(12, dtype="float32").reshape(2, 3, 2) / 8,
    np.arange(1400, dtype="int16").reshape(7, 2, 100),
]:
    header = (
        f"ND: ({', '.join(map(str, values.shape))}) cpu() {values.dtype.name.replace('bool', 'boolean')}\n"
    )
    text = header + np.array2string(values, separator=", ").lower()
    case("NDArray.toString", lambda _, text=text: text, values, dtypes=["float32"])
