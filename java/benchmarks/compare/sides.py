"""The processes that take turns. Each reads one command a line, and answers it with one line:

- `prepare <task>` makes the operands, runs the task once, and answers with samples of the result in
  brackets, or with `none` if it has no such operation. Results that cannot be compared have no samples.
- `run <number> <calls>` repeats the task with that number, counted from 0, and answers with the seconds.
- `clear` forgets all tasks.
"""

import math
import os
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

ROUNDS = int(os.environ.get("ROUNDS", "5"))
ROUND_SECONDS = 0.08
WARM_UP_SECONDS = 0.4

# The variables that hold each library to AVX2.
AVX2 = {
    "CORTEN_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


class Side:
    """A process that is stopped between its turns, since idle threads spin and would take a core."""

    def __init__(self, name: str, command: list[str], variables: dict[str, str]) -> None:
        self.name, self.tasks = name, 0
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)
        self.description = self.answer()

    def answer(self) -> str:
        line = self.process.stdout.readline()
        if not line:
            raise ChildProcessError(f"{self.name} ended with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        return line.strip()

    def ask(self, command: str) -> str:
        self.process.send_signal(signal.SIGCONT)
        print(command, file=self.process.stdin, flush=True)
        return self.answer()

    def prepare(self, task: str) -> "Entrant | None":
        answer = self.ask(f"prepare {task}")
        if answer == "none":
            return None
        self.tasks += 1
        return Entrant(self, self.tasks - 1, [float(text) for text in answer[1:-1].split(",") if text])

    def clear(self) -> None:
        if self.tasks:
            self.ask("clear")
        self.tasks = 0

    def finish(self) -> int:
        """Ends the process, and returns the most bytes that it ever had resident."""
        self.process.send_signal(signal.SIGCONT)
        self.process.stdin.close()
        _, self.process.returncode, usage = os.wait4(self.process.pid, 0)
        return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@dataclass
class Entrant:
    side: Side
    number: int
    samples: list[float]
    calls: int = 1

    def time(self) -> float:
        """Returns the seconds per call of one round."""
        return float(self.side.ask(f"run {self.number} {self.calls}")) / self.calls

    def warm_up(self, seconds: float, round_seconds: float = ROUND_SECONDS) -> float:
        """Finds the calls that fill a round, and returns the last seconds per call."""
        end = time.monotonic() + seconds
        while True:
            last = self.time()
            self.calls = min(10 * self.calls, math.ceil(round_seconds / last))
            if time.monotonic() > end:
                return last


def race(entrants: list[Entrant], warm_up: float = WARM_UP_SECONDS) -> list[float]:
    """Returns each one's median seconds per call. Short turns let a noisy machine disturb all alike."""
    for entrant in entrants:
        entrant.warm_up(warm_up)
    rounds = [[entrant.time() for entrant in entrants] for _ in range(ROUNDS)]
    return [statistics.median(own) for own in zip(*rounds, strict=True)]
