"""The sweep on a GPU, beside PyTorch. That machine may have no Java compiler, so it has two steps.

`write SEED` writes the program of that seed's cases. `run SEED REPORT JAVA...` races it, once compiled.
`CASES` picks among them. With `TRIAL=1` in both steps they are tiny and PyTorch stays on the CPU.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from ..sides import Entrant, Side
from . import axes, elements, java, layers  # noqa: F401 (three of them fill the table)
from .racing import faults_of, publish, race
from .table import Case, cases

SIZE, DEVICE = ("tiny", "cpu") if os.environ.get("TRIAL") == "1" else ("huge", "cuda")
SEED = int(sys.argv[2])
CASES = cases(SEED, [SIZE])

# Making operands and compiling kernels take far longer than the timing, so several processes share them.
MOST_SHARES = 12


@dataclass
class Share:
    sides: list[Side] = field(default_factory=list)
    ready: list[tuple[Case, Entrant, Entrant]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def prepare(self, numbers: list[int], file: Path) -> None:
        peer = [sys.executable, "-m", f"{__package__}.peer", "PyTorch", str(SEED), str(file), DEVICE]
        self.sides += [Side("Corten", [*sys.argv[4:], "Cases", str(file)], {}), Side("PyTorch", peer, {})]
        for number in numbers:
            case = CASES[number]
            case.store_operands([SEED, number], file)
            try:
                if theirs := self.sides[1].prepare(f"{case.name} {case.size}"):
                    ours = self.sides[0].prepare(java.task(number, case))
                    self.faults += faults_of(case, ours, [theirs])
                    self.ready.append((case, ours, theirs))
            except ChildProcessError as error:
                self.ready.clear()
                self.faults.append(f"{error} at {case}, so a share of {len(numbers)} cases is not timed.")
                return


def run() -> None:
    wanted = [number for number, case in enumerate(CASES) if case.is_wanted and case.call.torch]
    shares = [Share() for _ in range(min(MOST_SHARES, os.cpu_count(), len(wanted)))]
    try:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(shares)) as pool:
            files = [Path(folder, f"{at}.safetensors") for at in range(len(shares))]
            list(
                pool.map(
                    Share.prepare, shares, [wanted[at :: len(shares)] for at in range(len(shares))], files
                )
            )
        outcomes = [race(case, ours, [theirs]) for share in shares for case, ours, theirs in share.ready]
    finally:
        for side in (side for share in shares for side in share.sides):
            side.process.kill()
    publish(outcomes, f"On a GPU, on seed {SEED}.", Path(sys.argv[3]))
    sys.exit("\n".join(fault for share in shares for fault in share.faults) or None)


if sys.argv[1] == "write":
    java.write_program(CASES)
else:
    run()
