"""Starts the sides, and races them on a case."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from .cases import Case
from .sides import Side, race

BUILD = Path("java/benchmarks/build")
TIMER = "dev.corten.benchmarks.Timer"
RUNTIME_IN_JAVA = "ONNX Runtime in Java"
MODULES = {
    "NumPy": "numpy",
    "PyTorch": "torch",
    "JAX": "jax",
    "ONNX Runtime": "onnx",
    "BrainPy": "brain",
}


@dataclass
class Outcome:
    """Seconds per call."""

    case: Case
    corten: float
    peers: dict[str, float]
    baseline: float | None
    limit: float | None

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.get)

    @property
    def speed_up(self) -> float:
        return (self.peers[self.best_peer] if self.peers else self.baseline) / self.corten


class Field:
    """Sides that start on first use, under the same environment variables."""

    def __init__(self, java: list[str], variables: dict[str, str]) -> None:
        self.java, self.variables = java, variables
        self.sides: dict[str, Side] = {}

    def __enter__(self) -> "Field":
        return self

    def __exit__(self, *_: object) -> None:
        for side in self.sides.values():
            side.process.kill()

    def command(self, name: str) -> list[str]:
        if name == "machine":
            return ["target/release/corten-machine"]
        if name in MODULES:
            return [sys.executable, "-m", f"{__package__}.peers.{MODULES[name]}"]
        if name == "Corten":
            return [*self.java, "-cp", f"{BUILD}/lib/*", TIMER, "Corten"]
        if name == RUNTIME_IN_JAVA:
            return [*self.java, "-cp", f"{BUILD}/onnxruntime/*", "dev.corten.benchmarks.OnnxRuntimeTimer"]
        # Offline, it takes its libraries from the jars and downloads nothing.
        return [
            *self.java,
            "-Dai.djl.offline=true",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-cp",
            f"{BUILD}/lib/*:{BUILD}/pytorch/*",
            TIMER,
            "PyTorch",
        ]

    def side(self, name: str) -> Side:
        if name not in self.sides:
            self.sides[name] = Side(name, self.command(name), self.variables)
        return self.sides[name]

    def measure(self, case: Case) -> Outcome:
        wanted = {"Corten": ("Corten", case.task)}
        wanted |= {peer: (peer, case.task) for peer in case.peers if is_available(peer)}
        wanted |= {"baseline": ("Corten", case.baseline), "limit": ("machine", case.limit)}
        prepared = {role: self.side(name).prepare(task) for role, (name, task) in wanted.items() if task}
        entrants = {role: entrant for role, entrant in prepared.items() if entrant}
        for peer in entrants.keys() & case.peers:
            check(case, peer, entrants["Corten"].samples, entrants[peer].samples)
        times = dict(zip(entrants, race(list(entrants.values()), case.warm_up), strict=True))
        for side in self.sides.values():
            side.clear()
        corten, baseline, limit = (times.pop(role, None) for role in ("Corten", "baseline", "limit"))
        return Outcome(case, corten, times, baseline, limit)

    def machine_seconds(self, task: str) -> float:
        machine = self.side("machine")
        seconds = race([machine.prepare(task)])[0]
        machine.clear()
        return seconds

    def figures(self, name: str, task: str) -> list[float]:
        """The results of a task that is not timed."""
        samples = self.side(name).prepare(task).samples
        self.side(name).clear()
        return samples

    def peak_memory(self, name: str, task: str) -> int:
        """The resident bytes of a whole process that does nothing else."""
        side = Side(name, self.command(name), self.variables)
        race([side.prepare(task)])
        return side.finish()


def check(case: Case, peer: str, ours: list[float], theirs: list[float]) -> None:
    tolerance = case.tolerance * max(map(abs, theirs), default=0)
    agreeing = sum(abs(a - b) <= tolerance for a, b in zip(ours, theirs, strict=True))
    # The peers' sorts are not stable, so they may order equal values otherwise.
    if agreeing < len(ours) * (0.75 if case.task.startswith("argSort") else 1):
        raise ArithmeticError(f"{case.title}: {peer} gives {theirs}, and Corten {ours}")


def is_available(peer: str) -> bool:
    chosen = os.environ.get("PEERS")
    is_installed = peer in MODULES or any(BUILD.glob("pytorch/pytorch-native-*"))
    return is_installed and (not chosen or peer in chosen.split(","))
