"""Time repeated measures and other hard designs, beside glmmTMB and version 0.1.0, with memory.

Run: python benchmarks/repeated.py [WORD ...]
Words choose the rows whose job or study holds one. It needs Linux, this repository's history,
MIXDISC_SHARED, and Rscript on the PATH with glmmTMB. It exits with 1 if a target is missed.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from repeated_jobs import STUDIES
from timing import in_r

ROOT = Path(__file__).resolve().parents[1]
RELEASED, RELEASED_COMMIT, GLMMTMB = "version 0.1.0", "4ad4e77", "glmmTMB's nested logistic fit"
# A shared machine has slow spells of many seconds, so the two sides take turns.
ROUNDS = 3
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Case:
    """The `peer`, which may be our own job on another study, must take `target` times as long."""

    job: str
    study: str
    peer: str = ""
    target: float = np.nan
    most_megabytes: float = 700


CASES = [
    Case("fit", "Kable", GLMMTMB, 10),
    Case("fit", "Skrynka", GLMMTMB, 5),
    Case("analyze", "Kable", GLMMTMB, 1),
    Case("analyze", "Skrynka", GLMMTMB, 1 / 2),
    Case("analyze", "Wan", RELEASED, 5),
    Case("analyze", "adaptive, 100 by 50", RELEASED, 4),
    Case("profile", "adaptive, 100 by 50", RELEASED, 10),
    Case("20 resamples", "adaptive, 100 by 50", RELEASED, 1),
    *(Case(job, "400 once", RELEASED, 1) for job in ("fit", "fit with age", "analyze")),
    Case("fit", "10,000 once", RELEASED, 1),
    Case("fit", "caregivers", RELEASED, 1),
    *(Case("analyze", f"{people} once", "400 once", 1) for people in (6, 8)),
    Case("fit", "100 in 20 conditions", "100 twice", 1 / 12),
    Case("fit", "100,000 once", "10,000 once", 1 / 12, most_megabytes=2000),
    Case("fit", "5,000 twice"),
    Case("fit with age", "100 twice"),
    Case("fit", "100 in 6 conditions, 30% missing"),
    *(
        Case("analyze", study)
        for study in ("Cohen", "Kable's risks", "Veillard", "caregivers", "225 random among 3,000")
    ),
]


@cache
def measured(job: str, study: str, turn: int, package: Path = ROOT) -> list[float]:
    """CPU seconds and peak megabytes, with the mixdisc in that folder."""
    command = [sys.executable, Path(__file__).with_name("repeated_jobs.py"), job, study]
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(package)}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return [float(word) for word in done.stdout.split()]


@cache
def in_glmmtmb(study: str, turn: int) -> float:
    data = STUDIES[study]()
    fixed, cell = " * ".join(data.conditions), ":".join(["subject", *data.conditions])
    formula = f"choice ~ {fixed} * log_rate + (1 + log_rate | subject) + (1 + log_rate | {cell})"
    return in_r(f"glmmTMB::glmmTMB({formula}, d, binomial)", data, 1)


def peers_seconds(case: Case, turn: int, released: Path) -> float:
    if case.peer == GLMMTMB:
        return in_glmmtmb(case.study, turn)
    if case.peer == RELEASED:
        return measured(case.job, case.study, turn, released)[0]
    return measured(case.job, case.peer, turn)[0] if case.peer else np.nan


def side_by_side(case: Case, released: Path) -> dict[str, float]:
    """The least seconds of each side, and our highest peak."""
    ours, megabytes, theirs = np.transpose(
        [
            [*measured(case.job, case.study, turn), peers_seconds(case, turn, released)]
            for turn in range(ROUNDS if case.peer else 1)
        ]
    )
    return {"theirs": theirs.min(), "ours": ours.min(), "megabytes": megabytes.max()}


def main(words: list[str]) -> int:
    rows = []
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT, "mixdisc"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)
        for case in CASES:
            if any(word in f"{case.job} {case.study}" for word in words or [""]):
                rows.append(vars(case) | side_by_side(case, Path(released)))
    table = pd.DataFrame(rows).eval("ratio = theirs / ours")
    missed = table.eval("ratio < target or megabytes > most_megabytes")
    shown = table[["job", "study", "peer", "theirs", "ours", "ratio", "target", "megabytes"]]
    shown = shown.assign(verdict=np.where(missed, "MISSED", ""))
    print(shown.to_string(index=False, float_format="{:.3g}".format, na_rep=""))
    return int(missed.any())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
