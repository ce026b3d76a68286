"""A case is some folders under tests/reference, laid over one another, and edits of their files.

An edit of null deletes a file, a text or a list replaces it, and an object replaces some of its keys.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

REFERENCES = Path(__file__).parents[2] / "reference"
OUTPUT = REFERENCES / "text"

Edits = dict[str, Any]


@contextmanager
def edited(layers: list[str], edits: Edits) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        for layer in layers:
            shutil.copytree(REFERENCES / layer, folder, dirs_exist_ok=True)
        for name, edit in edits.items():
            file = Path(folder, name)
            file.parent.mkdir(exist_ok=True)
            if edit is None:
                file.unlink()
            elif isinstance(edit, dict):
                file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | edit))
            else:
                file.write_text(edit if isinstance(edit, str) else json.dumps(edit))
        yield folder


def write_cases(name: str, cases: list[dict[str, Any]]) -> None:
    lines = [json.dumps(case, ensure_ascii=False, separators=(",", ":")) + "\n" for case in cases]
    (OUTPUT / f"{name}.jsonl").write_text("".join(lines))


def rounded(values: Any) -> Any:
    return [rounded(each) for each in values] if isinstance(values, list) else round(float(values), 6)
