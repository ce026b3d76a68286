"""The arguments are the command that starts Java.

`CASES` is a regular expression for "family: name size", `SEED` repeats a run, and
`ISA=avx2` holds all sides to AVX2.
"""

import os
import random
import sys

from ..measure import BUILD
from ..sides import AVX2, Side
from . import axes, elements, idioms, java, layers, rarer  # noqa: F401 (all but `java` fill the table)
from .racing import faults_of, publish, race
from .table import cases


def main() -> None:
    seed = int(os.environ.get("SEED") or random.randrange(10**6))
    variables = AVX2 if os.environ.get("ISA") == "avx2" else {}
    chosen = [case for case in cases(seed, ("tiny", "cached", "large")) if case.is_wanted]
    program, file = java.write_program(chosen), java.FOLDER / "operands.safetensors"
    corten = Side("Corten", [*sys.argv[1:], "-cp", f"{BUILD}/lib/*", str(program), str(file)], variables)
    peers = [
        Side(
            name, [sys.executable, "-m", f"{__package__}.peer", name, str(seed), str(file), "cpu"], variables
        )
        for name in ("PyTorch", "NumPy")
    ]
    outcomes, faults = [], []
    try:
        for number, case in enumerate(chosen):
            case.store_operands([seed, number], file)
            ours = corten.prepare(java.task(number, case))
            theirs = [entrant for peer in peers if (entrant := peer.prepare(f"{case.name} {case.size}"))]
            faults += faults_of(case, ours, theirs)
            outcomes += [race(case, ours, theirs)] if theirs else []
            for side in (corten, *peers):
                side.clear()
    finally:
        for side in (corten, *peers):
            side.process.kill()
    publish(outcomes, f"{corten.description}, on seed {seed}.", java.FOLDER / "report.md")
    sys.exit("\n".join(faults) or None)


main()
