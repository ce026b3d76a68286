"""Writes arrays as NumPy and the safetensors package save them. Most count up from 0."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import torch
from numpy.lib.format import write_array
from safetensors.torch import save_file

OUTPUT = Path(__file__).parent.parent / "reference" / "files"
DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64".split()
COUNTING = np.arange(24).reshape(2, 3, 4)

if __name__ == "__main__":
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir()
    plain = {dtype: COUNTING.astype(dtype) for dtype in DTYPES}
    np.savez(OUTPUT / "plain.npz", **plain)
    awkward = {name: np.asfortranarray(x).astype(x.dtype.newbyteorder(">")) for name, x in plain.items()}
    np.savez_compressed(OUTPUT / "fortran-big-endian-compressed.npz", **awkward)
    np.savez(OUTPUT / "names.npz", np.float32(0), np.zeros((0, 3), "int8"), **{"größe/层 1": np.arange(3)})
    np.savez(OUTPUT / "nothing.npz")
    words = np.array([["a", ""], ["déjà", "🙂"]])
    np.save(OUTPUT / "words.npy", words)
    np.savez(OUTPUT / "words.npz", words=np.asfortranarray(words).astype(">U5"), one=np.str_("one"))
    for version in [1, 2, 3]:
        with open(OUTPUT / f"version{version}.npy", "wb") as file:
            write_array(file, plain["float32"], (version, 0))
    np.save(OUTPUT / "scalar.npy", np.int64(1))
    np.save(OUTPUT / "vector.npy", np.arange(3, dtype="uint8"))

    tensors = {dtype: torch.tensor(COUNTING).to(getattr(torch, dtype)) for dtype in [*DTYPES, "bfloat16"]}
    save_file(tensors, OUTPUT / "plain.safetensors", {"größe": 'a "quoted" value 🙂'})
    save_file({"scalar": torch.tensor(0.0), "empty": torch.zeros(0, 3)}, OUTPUT / "odd.safetensors")

    np.save(OUTPUT / "objects.npy", np.array([{}, []], object))
    np.save(OUTPUT / "records.npy", np.zeros(2, [("x", "f4"), ("y", "i2")]))
    np.save(OUTPUT / "complex128.npy", np.zeros(2, complex))
    (OUTPUT / "pickle.npy").write_bytes(pickle.dumps([1.0, 2.0]))
