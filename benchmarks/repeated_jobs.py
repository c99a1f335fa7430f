"""One job of repeated.py, in a process of its own. It prints its CPU seconds and peak megabytes.

Run: python benchmarks/repeated_jobs.py JOB STUDY
The jobs that are timed against version 0.1.0 use only what that version has.
"""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import seconds

import mixdisc as md

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from studies_on_disk import real_study, repeated_study

Data = md.ChoiceData | md.IndifferenceData
SHARED = Path(os.environ.get("MIXDISC_SHARED", ""))
# A job is repeated for this long, since a few runs of some milliseconds vary by a third.
ENOUGH_SECONDS = 3.0
MEANS = {"log_k": -4.6, "log_sensitivity": 2.0}
SDS = {"log_k": 1.4, "log_sensitivity": 0.7}
CELL_SDS = {"log_k | subject:session": 0.5, "log_sensitivity | subject:session": 0.2}


def questionnaires(people: int, sessions: int = 1) -> md.ChoiceData:
    stated = {"n_subjects": people, "coefficients": MEANS, "correlation": -0.6, "seed": 1}
    ages = {"age": np.random.default_rng(0).uniform(18, 80, people)}
    if sessions == 1:
        return md.simulate(md.Model("hyperbolic"), "mcq27", sd=SDS, covariates=ages, **stated)
    return md.simulate(
        md.Model("hyperbolic", "log_k ~ 1 + (1 | subject/session)"),
        "mcq27",
        sd=SDS | CELL_SDS,
        covariates=ages,
        conditions={"session": list(range(sessions))},
        **stated,
    )


def with_missing_cells(data: md.ChoiceData) -> md.ChoiceData:
    cells = data.frame.groupby(["subject", "session"], observed=True).ngroup().to_numpy()
    return data.subset(np.random.default_rng(0).random(cells.max() + 1)[cells] > 0.3)


def with_random_responders(people: int, count: int) -> md.ChoiceData:
    table = questionnaires(people).frame[["subject", "item", "choice"]].copy()
    table.iloc[: 27 * count, 2] = np.random.default_rng(0).integers(2, size=27 * count, dtype="i1")
    return md.read_choices(
        table, subject="subject", instrument="mcq27", item="item", choice="choice"
    )


def adaptive(people: int, trials: int) -> md.ChoiceData:
    """Each offer lies near that person's own value of the larger reward."""
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(people), trials)
    k, gain = np.exp(rng.normal([[-4.6], [2.0]], [[1.2], [0.5]], (2, people)))[:, subject]
    delay = np.exp(rng.uniform(0, 6.5, len(subject)))
    value = 100 / (1 + k * delay)
    offer = np.minimum(value * np.exp(rng.normal(0, 0.3, len(subject))), 98)
    choice = 1 * (rng.logistic(size=len(subject)) < gain * np.log(value / offer))
    table = pd.DataFrame({"subject": subject, "offer": offer, "delay": delay, "choice": choice})
    offers = {"smaller_amount": "offer", "larger_amount": 100, "larger_delay": "delay"}
    return md.read_choices(table, subject="subject", choice="choice", larger=1, **offers)


STUDIES: dict[str, Callable[[], Data]] = {
    "Kable": partial(repeated_study, SHARED, "kable_delay.tsv.gz"),
    "Kable's risks": partial(repeated_study, SHARED, "kable_probability.tsv.gz"),
    "Skrynka": partial(repeated_study, SHARED, "skrynka_within.csv"),
    "Wan": partial(repeated_study, SHARED, "wan_age_income.xlsx"),
    "Cohen": partial(real_study, SHARED, "cohen_adaptive.tsv"),
    "Veillard": partial(real_study, SHARED, "veillard_mcq27.csv"),
    "caregivers": partial(real_study, SHARED, "caregiver indifference points.csv"),
    "adaptive, 100 by 50": partial(adaptive, 100, 50),
    **{f"{n:,} once": partial(questionnaires, n) for n in (6, 8, 400, 10_000, 100_000)},
    "5,000 twice": partial(questionnaires, 5000, 2),
    "100 twice": partial(questionnaires, 100, 2),
    "100 in 20 conditions": partial(questionnaires, 100, 20),
    "100 in 6 conditions, 30% missing": lambda: with_missing_cells(questionnaires(100, 6)),
    "225 random among 3,000": partial(with_random_responders, 3000, 225),
}


def hyperbolic(data: Data, *covariates: str) -> md.Fit:
    """With the default terms for the data's conditions, but no careless class, like the peers."""
    model = md.candidates(data, curves="hyperbolic", covariates=covariates, magnitude=False)[0]
    return md.fit(md.Model("hyperbolic", *model.formulas), data)


def profile(data: Data) -> Callable[[], object]:
    return partial(hyperbolic(data).profile, "sd(log_k)")


def bootstrap(data: Data) -> Callable[[], object]:
    return partial(md.bootstrap, hyperbolic(data), "subjects", n=20, jobs=1)


# Each prepares what it needs, and returns the part that is timed.
JOBS: dict[str, Callable[[Data], Callable[[], object]]] = {
    "fit": lambda data: lambda: hyperbolic(data).tidy(),
    "fit with age": lambda data: lambda: hyperbolic(data, "age").tidy(),
    "analyze": lambda data: lambda: md.analyze(data, jobs=1).subjects(),
    "profile": profile,
    "20 resamples": bootstrap,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job, data = JOBS[sys.argv[1]], STUDIES[sys.argv[2]]()
    # A first use loads libraries, which the peers' times leave out too.
    JOBS["analyze"](questionnaires(60))()
    times = [seconds(job(data), 1)]
    while sum(times) < ENOUGH_SECONDS:
        times.append(seconds(job(data), 1))
    # Unlike getrusage's peak, this one does not start from the parent process's.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(encoding="ascii"))
    print(min(times), int(peak[0]) / 1024)
