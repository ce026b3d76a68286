"""The arguments are the command that starts Java. `CASES` is a regular expression for "section: case"."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from zipfile import ZipFile

from . import callers, cases, chat, report
from .cases import Case
from .measure import BUILD, RUNTIME_IN_JAVA, Field, Outcome
from .sides import AVX2

JAVA = sys.argv[1:]
lines: list[str] = []


def say(text: str) -> None:
    print(text, flush=True)
    lines.append(text)


def is_chosen(name: str) -> bool:
    return re.search(os.environ.get("CASES", ""), name, re.IGNORECASE) is not None


def table(
    field: Field, section: str, listed: list[Case], head: str, row: Callable[[Outcome], str]
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for case in listed:
        if is_chosen(f"{section}: {case.title}"):
            if not outcomes:
                say(f"\n## {section}\n\n{head}")
            outcomes.append(field.measure(case))
            say(row(outcomes[-1]))
    return outcomes


def summarize(outcomes: list[Outcome]) -> None:
    if len(outcomes) > 1:
        least = min(outcome.speed_up for outcome in outcomes)
        say(f"\nThe geometric mean is {report.geometric_mean(outcomes):.2f}×, and the least {least:.2f}×.")


def describe_machine(field: Field) -> None:
    peak = 1 / field.machine_seconds(f"arithmetic {10**9}")
    say(f"\n## Machine\n\nThe arithmetic peak is {peak:.0f} GFLOP/s.\n")
    say(report.head("Working set", *map(report.size, cases.WORKING_SETS)))
    rates = (count / field.machine_seconds(f"read {count}") / 1e9 for count in cases.WORKING_SETS)
    say(report.row(["Read, GB/s", *(f"{rate:.0f}" for rate in rates)]))


def compare_memory(field: Field) -> None:
    ours, theirs = (report.size(field.peak_memory(name, cases.BATCH)) for name in ("Corten", "ONNX Runtime"))
    say(f"\n## Memory\n\nOn the MiniLM batch, the whole JVM peaks at {ours}, ONNX Runtime at {theirs}.")


def set_inputs_apart(stem: str) -> None:
    """The tests' file has the expected outputs too, which must not count towards a side's memory.

    This process must stay small, since a child's peak memory starts at its parent's.
    """
    with ZipFile(f"{stem}.npz") as arrays, ZipFile(f"{stem}.inputs.npz", "w") as inputs:
        for name in (name for name in arrays.namelist() if name.startswith("input")):
            with arrays.open(name) as source, inputs.open(name.split(" ", 2)[2], "w") as target:
                shutil.copyfileobj(source, target)


def compare_networks(field: Field) -> None:
    """`NETWORKS` may list others of those that the tests export."""
    names = os.environ["NETWORKS"].split(",") if "NETWORKS" in os.environ else cases.NETWORKS
    runs = [cases.network(name, run) for name in names for run in (0, 1)]
    if is_chosen("ONNX: ") or is_chosen("ONNX loading: ") or is_chosen("ONNX memory: "):
        exporter = [sys.executable, "-m", "tests.generate.graphs.networks"]
        subprocess.run([*exporter, cases.NETWORKS_FOLDER, "|".join(names)], check=True)
        for name, run in itertools.product(names, (0, 1)):
            set_inputs_apart(f"{cases.NETWORKS_FOLDER}/{name}.{run}")
    summarize(table(field, "ONNX", runs, report.BEST_PEER, report.with_best_peer))
    loads = [cases.loading(name) for name in names]
    summarize(table(field, "ONNX loading", loads, report.BEST_PEER, report.with_best_peer))
    if is_chosen("ONNX memory: "):
        sides = ("Corten", RUNTIME_IN_JAVA, "ONNX Runtime")
        say(f"\n## ONNX memory\n\n{report.head('Case', *sides[:2], 'ONNX Runtime in Python')}")
        for case in runs[1::2]:
            peaks = (field.peak_memory(name, case.task) for name in sides)
            say(report.row([case.title, *map(report.size, peaks)]))


def compare_quality(field: Field) -> None:
    say("\n## Quality\n")
    say(report.head("Precision", "MiniLM, mean cosine", "Least cosine"))
    for precision in cases.PRECISIONS:
        cosines = field.figures("Corten", f"similarity/{precision}")
        say(report.row([precision, *(f"{each:.5f}" for each in cosines)]))
    cosines = field.figures("ONNX Runtime", "similarity/int8")[:2]
    say(report.row(["ONNX Runtime's int8", *(f"{each:.5f}" for each in cosines)]))


def compare_chat(field: Field) -> None:
    if sys.platform != "linux" or not chat.PROGRAMS.exists():
        return
    if any(is_chosen(f"Chat: {model} {kind}") for model in chat.MODELS for kind in chat.KINDS):
        say("\n## Chat\n")
        for line in chat.speeds(field, is_chosen):
            say(line)
    if is_chosen("Perplexity: "):
        say("\n## Perplexity\n")
        for line in chat.perplexities(field):
            say(line)


def main() -> None:
    folder = BUILD / "report"
    folder.mkdir(exist_ok=True)
    with Field(JAVA, {}) as field:
        if is_chosen("Machine: "):
            describe_machine(field)
        kernels = table(field, "Kernels", cases.KERNELS, report.ALL_PEERS, report.with_all_peers)
        summarize(kernels)
        table(field, "Programs", cases.PROGRAMS, report.BEST_PEER, report.with_best_peer)
        if is_chosen("Memory: "):
            compare_memory(field)
        compare_networks(field)
        table(field, "Low precision", cases.LOW_PRECISION, report.BEST_PEER, report.with_best_peer)
        compare_chat(field)
        if is_chosen("Callers: ") and callers.PEER.exists():
            say("\n## Many callers\n\n" + "\n".join(callers.throughputs(JAVA)))
        if is_chosen("Quality: "):
            compare_quality(field)
        table(field, "Events", cases.EVENTS, report.BEST_PEER, report.with_best_peer)
        table(field, "Limits", cases.BOUNDED, report.SHARES, report.with_share)
        summarize(table(field, "Neighbours", cases.NEIGHBOURS, report.BEST_PEER, report.with_best_peer))
        table(field, "Tenfold", cases.TENFOLD, report.GROWTH, report.with_growth)
        has_avx2 = "avx" in field.side("Corten").description
        versions = "; ".join(side.description for side in field.sides.values())
    if has_avx2:
        held = [replace(case, peers=("PyTorch",), limit="") for case in cases.KERNELS]
        with Field(JAVA, AVX2) as field:
            summarize(table(field, "AVX2", held, report.BEST_PEER, report.with_best_peer))
    say(f"\n{versions}.")
    (folder / "tables.md").write_text("\n".join(lines).lstrip() + "\n", encoding="utf-8")
    if kernels:
        report.draw(kernels, folder / "speed-ups.svg")
    print(f"The report is in {folder}.")


main()
