"""Compiles kernels with NVIDIA's own NVRTC, for sm_80 and sm_90.

The argument is the folder in which the shim kept each source that the tests ran. From those this picks enough
to have every kernel, operation and dtype, and some long fused chains. With --all it takes them all.
"""

import ctypes
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

KERNELS = Path(__file__).parents[2] / "native/cuda/kernels"
ARCHITECTURES = ("sm_80", "sm_90")
LONG_CHAINS = 8

nvrtc = ctypes.CDLL(str(next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libnvrtc.so.1?"))))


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


def complaint(source: str, architecture: str) -> str:
    """The first line of a source has the options that the engine gave."""
    options = re.sub(r"sm_\d+", architecture, source.partition("\n")[0]).encode().split()[1:]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"corten.cu", 0, None, None)
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return f"{architecture}, status {status}: {log.value.decode()}" if status or log.value else ""


def main() -> None:
    kernels = {
        name for path in KERNELS.glob("*.cu") for name in re.findall(r"KERNEL\s+(\w+)", path.read_text())
    }
    sources = sorted(path.read_text() for path in Path(sys.argv[1]).glob("*.cu"))
    chosen = sources if "--all" in sys.argv else choose(sources, kernels)
    with ThreadPoolExecutor(cpu_count()) as pool:
        outcomes = list(pool.map(complaint, chosen * len(ARCHITECTURES), sorted(ARCHITECTURES * len(chosen))))
    complaints = [outcome for outcome in outcomes if outcome]
    print(*complaints[:5], sep="\n")
    counts = f"{len(outcomes) - len(complaints)} passed, {len(complaints)} failed"
    print(f"NVRTC on {len(kernels)} kernels: {counts}")
    sys.exit(bool(complaints))


main()
