"""Checks and times one case, and reports on all."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import report
from ..sides import Entrant
from .table import Case

ROUNDS, ROUND_SECONDS = 3, 0.01
JIT_SECONDS = 0.04
SHOWN = 40


@dataclass
class Outcome:
    case: Case
    corten: float
    peer: str
    theirs: float

    @property
    def speed_up(self) -> float:
        return self.theirs / self.corten

    def __str__(self) -> str:
        times = report.duration(self.corten), f"{report.duration(self.theirs)}, {self.peer}"
        return report.row(
            [f"{self.speed_up:.2f}×", f"{self.case.family}: {self.case.name}", *times, str(self.case)]
        )


def agree(case: Case, ours: list[float], theirs: list[float]) -> bool:
    is_coarse = (
        any(each.dtype.endswith("float16") for each in case.call.operands) or "float16" in case.call.torch
    )
    tolerance = (0.1 if is_coarse else 0.01) * max(
        (abs(each) for each in theirs if math.isfinite(each)), default=0
    )
    pairs = zip(ours, theirs, strict=False)
    differing = sum(not np.isclose(a, b, rtol=0, atol=tolerance, equal_nan=True) for a, b in pairs)
    return differing <= len(ours) // 8


def race(case: Case, ours: Entrant, peers: list[Entrant]) -> Outcome:
    ours.warm_up(JIT_SECONDS, ROUND_SECONDS)
    firsts = [peer.warm_up(ROUND_SECONDS, ROUND_SECONDS) for peer in peers]
    peers = [peer for peer, seconds in zip(peers, firsts, strict=True) if seconds < 2 * min(firsts)]
    rounds = [[each.time() for each in (ours, *peers)] for _ in range(ROUNDS)]
    corten, *times = (statistics.median(own) for own in zip(*rounds, strict=True))
    return Outcome(case, corten, peers[times.index(min(times))].side.name, min(times))


def summary(name: str, outcomes: list[Outcome]) -> str:
    ratios = [outcome.speed_up for outcome in outcomes]
    figures = (f"{figure:.2f}×" for figure in (statistics.geometric_mean(ratios), min(ratios)))
    return report.row([name, str(len(ratios)), *figures, str(sum(ratio < 1 for ratio in ratios))])


def tables(outcomes: list[Outcome]) -> str:
    groups = [{each.case.family for each in outcomes}, {each.case.size for each in outcomes}]
    members = {
        name: [each for each in outcomes if name in (each.case.family, each.case.size)]
        for group in groups
        for name in sorted(group)
    }
    members |= {"backward": [each for each in outcomes if each.case.is_backward], "**All**": outcomes}
    head = report.head("Family", "Cases", "Geometric mean", "Least", "Slower")
    return "\n".join([head, *(summary(name, own) for name, own in members.items() if own)])


def faults_of(case: Case, ours: Entrant, theirs: list[Entrant]) -> list[str]:
    is_right = not case.call.is_checked or any(agree(case, ours.samples, each.samples) for each in theirs)
    return [] if is_right or not theirs else [f"The results differ: {case}"]


def publish(outcomes: list[Outcome], method: str, path: Path) -> None:
    """Prints the worst cases, and writes all."""
    outcomes = sorted(outcomes, key=lambda outcome: outcome.speed_up)
    rows = [report.head("Speed-up", "Operation", "Corten", "Best peer", "Case"), *map(str, outcomes)]
    ending = f"\n{tables(outcomes)}\n\n{method}"
    path.write_text("\n".join([*rows, ending, ""]), encoding="utf-8")
    print(*rows[: 1 + SHOWN], ending, f"Every case is in {path}.", sep="\n")
