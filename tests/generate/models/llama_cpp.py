"""llama.cpp's converter and programs, which `make .tools/llama` builds."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from safetensors.torch import load_file, save_file

SOURCE = Path(".tools/llama/source")
PROGRAMS = Path(".tools/llama/bin")

# The converter must be told that a model has no tokenizer, and how a tiny one splits text.
CONVERT = """
import runpy, sys
sys.path[:0] = ["{source}", "{source}/gguf-py"]
import conversion
if {bare}:
    find = conversion.get_model_class
    def find_bare(*arguments, **options):
        found = find(*arguments, **options)
        found.set_vocab = found._set_vocab_none
        return found
    conversion.get_model_class = find_bare
elif {is_tiny}:
    conversion.TextModel.get_vocab_base_pre = lambda *_: "qwen2"
runpy.run_path("{source}/convert_hf_to_gguf.py", run_name="__main__")
"""


def run(*command: object) -> str:
    """Returns all that it prints."""
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(done.stdout[-2000:])
    return done.stdout


def convert(folder: Path, target: Path, kind: str) -> None:
    bare = not (folder / "tokenizer.json").exists()
    with tempfile.TemporaryDirectory() as scratch:
        if bare:
            # Gemma's rows are cut to this vocabulary, and its norms get 1 added in their own type.
            folder = shutil.copytree(folder, Path(scratch) / folder.name)
            weights = load_file(folder / "model.safetensors")
            save_file({name: x.float() for name, x in weights.items()}, folder / "model.safetensors")
            size = json.loads((folder / "config.json").read_text())["vocab_size"]
            words = {"model": {"vocab": dict.fromkeys(range(size))}, "added_tokens": []}
            (folder / "tokenizer.json").write_text(json.dumps(words))
        run(
            sys.executable,
            "-c",
            CONVERT.format(source=SOURCE, bare=bare, is_tiny=(folder / "modules.json").exists()),
            folder,
            "--outfile",
            target,
            "--outtype",
            kind,
        )


def quantize(source: Path, target: Path, kind: str, *options: str) -> None:
    run(PROGRAMS / "llama-quantize", *options, source, target, kind)
