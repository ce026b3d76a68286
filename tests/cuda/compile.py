"""Compiles kernels with NVIDIA's own NVRTC 12 and 13, and checks that float32 ones use no float64.

The argument is the folder in which the shim kept each source that the tests ran. From those this picks enough
to have every kernel, operation and dtype, and some long fused chains. With --all it takes them all.
"""

import ctypes
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import cpu_count
from pathlib import Path
from typing import NamedTuple

KERNELS = Path(__file__).parents[2] / "native/cuda/kernels"
LONG_CHAINS = 8

# These reduce a huge angle with one float64 product, inside CUDA's library.
REDUCE_ANGLES = re.compile(r"op::(sin|cos|tan)\(")


class Target(NamedTuple):
    release: int
    architecture: str
    index: str


# Between them they have an old and a new kind of GPU, and both widths of index.
TARGETS = (Target(12, "sm_75", "long long"), Target(13, "sm_90a", "int"))


@cache
def library(release: int) -> ctypes.CDLL:
    """It finds its second half only on the library path, or if that is loaded already."""
    path = next(Path(sysconfig.get_path("purelib")).glob(f"nvidia/*/lib/libnvrtc.so.{release}"))
    ctypes.CDLL(str(next(path.parent.glob("libnvrtc-builtins.so.*"))))
    return ctypes.CDLL(str(path))


def features(source: str) -> set[str]:
    entry = source[source.rindex('extern "C" __global__') :]
    name = re.search(r"corten_(\w+)", entry)[1]
    dtypes = re.findall(r"\b(?:boolean|b?float\d+|u?int\d+|complex64)\b", entry)
    settings = re.findall(r"[\w:]+", "".join(re.findall(rf"    {name}<(.*)>\(", entry)))
    operations = re.findall(r"auto v\d+ = .*op::(\w+)", source)
    return {
        name,
        *dtypes,
        *operations,
        *(f"{name} {setting}" for setting in settings if setting not in dtypes),
        *(f"{operation} float32" for operation in re.findall(r"op::(\w+)\(convert<float32>", source)),
    }


def choose(sources: list[str], kernels: set[str]) -> list[str]:
    known = {source: features(source) for source in sources}
    wanted = set().union(*known.values())
    if missing := kernels - wanted:
        sys.exit(f"No test ran the kernels {sorted(missing)}.")
    chosen = sorted(sources, key=lambda source: source.count("auto v"))[-LONG_CHAINS:]
    while wanted := wanted.difference(*(known[source] for source in chosen)):
        chosen.append(max(sources, key=lambda source: len(known[source] & wanted)))
    return chosen


def complaint(source: str, target: Target) -> str:
    """The first line of a source has the options that the engine gave."""
    architecture = max(target.architecture, "sm_80") if "mma.sync" in source else target.architecture
    options = re.sub(r"(sm|compute)_\d+", architecture, source.partition("\n")[0]).encode().split()[1:]
    source = re.sub(r"using Index = .*;", f"using Index = {target.index};", source)
    nvrtc, program = library(target.release), ctypes.c_void_p()

    def read(what: str) -> str:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{what}"](program, text)
        return text.value.decode()

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"corten.cu", 0, None, None)
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    fault = f"status {status}: {read('ProgramLog')}" if status or read("ProgramLog") else ""
    is_narrow = not re.search(r"<float64|float64\*", source) and not REDUCE_ANGLES.search(source)
    if not fault and is_narrow and (line := re.search(r".*\.f64.*", read("PTX"))):
        fault = f"it computes in float64: {line[0]}"
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return fault and f"{target}: {fault} in {sorted(features(source))}"


def main() -> None:
    kernels = {
        name for path in KERNELS.glob("*.cu") for name in re.findall(r"KERNEL\s+(\w+)", path.read_text())
    }
    sources = sorted(path.read_text() for path in Path(sys.argv[1]).glob("*.cu"))
    chosen = sources if "--all" in sys.argv else choose(sources, kernels)
    with ThreadPoolExecutor(cpu_count()) as pool:
        outcomes = list(pool.map(complaint, chosen * len(TARGETS), sorted(TARGETS * len(chosen))))
    complaints = [outcome for outcome in outcomes if outcome]
    print(*complaints[:5], sep="\n")
    counts = f"{len(outcomes) - len(complaints)} passed, {len(complaints)} failed"
    print(f"NVRTC on {len(kernels)} kernels: {counts}")
    sys.exit(bool(complaints))


main()
