"""Many threads that each embed one short text, beside LangChain4j's own MiniLM."""

import os
import statistics
import subprocess
from collections.abc import Iterator

from . import report
from .measure import BUILD

PEER = BUILD / "langchain4j"
CALLERS = 16
SECONDS = 3
ROUNDS = 5


def rates(java: list[str], side: str) -> list[float]:
    # The peer's own DJL comes first.
    folders = [PEER] * (side != "Corten") + [BUILD / "lib"]
    path = os.pathsep.join(f"{folder}/*" for folder in folders)
    command = [*java, "-cp", path, "dev.corten.benchmarks.CallersTimer", side, str(CALLERS), str(SECONDS)]
    # A download shows its progress before the last line.
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return list(map(float, lines[-1].split()))


def throughputs(java: list[str]) -> Iterator[str]:
    rounds = [rates(java, "Corten") + rates(java, "LangChain4j") for _ in range(ROUNDS)]
    one, many, listed, their_one, their_many = map(statistics.median, zip(*rounds, strict=True))
    yield report.head("Texts a second", "Corten", "Of one list", "LangChain4j", "Speed-up")
    for title, ours, theirs in [("One caller", one, their_one), (f"{CALLERS} callers", many, their_many)]:
        yield report.row(
            [title, f"{ours:.0f}", f"{ours / listed:.0%}", f"{theirs:.0f}", f"{ours / theirs:.2f}×"]
        )
