"""Tables in Markdown, and the chart."""

import statistics
from collections.abc import Iterable
from pathlib import Path

from .cases import LIBRARIES
from .measure import Outcome


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6) if seconds >= 1e-6 else ("ns", 1e9)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def size(count: int) -> str:
    return f"{count >> 20} MiB" if count >= 1 << 20 else f"{count >> 10} KiB"


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def head(*cells: str) -> str:
    return f"{row(cells)}\n{'|---' * len(cells)}|"


def speed_up(outcome: Outcome) -> str:
    text = f"{outcome.speed_up:.2f}×"
    return text if outcome.speed_up >= 1 else f"**{text}**"


def share(outcome: Outcome) -> str:
    return f"{outcome.limit / outcome.corten:.0%}" if outcome.limit else ""


def geometric_mean(outcomes: list[Outcome]) -> float:
    return statistics.geometric_mean(outcome.speed_up for outcome in outcomes)


ALL_PEERS = head("Case", "Corten", *LIBRARIES, "Speed-up", "Of the limit")


def with_all_peers(outcome: Outcome) -> str:
    peers = (duration(outcome.peers.get(peer)) for peer in LIBRARIES)
    return row([outcome.case.title, duration(outcome.corten), *peers, speed_up(outcome), share(outcome)])


BEST_PEER = head("Case", "Corten", "Against", "Its time", "Speed-up")


def with_best_peer(outcome: Outcome) -> str:
    peer = outcome.best_peer if outcome.peers else "Corten"
    theirs = outcome.peers.get(peer, outcome.baseline)
    return row([outcome.case.title, duration(outcome.corten), peer, duration(theirs), speed_up(outcome)])


SHARES = head("Case", "Corten", "Limit", "Its time", "Share")


def with_share(outcome: Outcome) -> str:
    case = outcome.case
    limit = [case.limit.split()[0], duration(outcome.limit)]
    return row([case.title, duration(outcome.corten), *limit, share(outcome)])


GROWTH = head("Case", "Corten", "Growth", "Speed-up")


def with_growth(outcome: Outcome) -> str:
    growth = f"{outcome.corten / outcome.baseline:.1f}×"
    return row([outcome.case.title, duration(outcome.corten), growth, speed_up(outcome)])


def draw(outcomes: list[Outcome], path: Path) -> None:
    # Imported late, since a child's peak memory starts from its parent's.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    ranked = sorted(outcomes, key=lambda outcome: outcome.speed_up)
    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [outcome.case.title for outcome in ranked],
        [outcome.speed_up - 1 for outcome in ranked],
        left=1,
        color=["#b7410e" if outcome.speed_up >= 1 else "#777777" for outcome in ranked],
    )
    axes.bar_label(bars, [f"{each.speed_up:.2f}× {each.best_peer}" for each in ranked], padding=3, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(0.5, 3 * ranked[-1].speed_up)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title(f"Speed-up over the best peer: geometric mean {geometric_mean(outcomes):.2f}×")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "corten"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
