"""Time each feature as users call it, on awkward inputs, and check how time and memory grow.

Run: python benchmarks/interfaces.py [features] [growth] [commands]
It exits with 1 if a target is missed. Peak memory is measured on Linux and macOS only.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import mixdisc as md

MOST_GROWTH = 12
MOST_BYTES = 2e9
TRUTH = {
    "coefficients": {"log_k": -4.6, "log_sensitivity": 2.0},
    "sd": {"log_k": 1.4, "log_sensitivity": 0.7},
    "correlation": -0.7,
}
PLAIN = md.Model("hyperbolic")
BY_AGE = md.Model("hyperbolic", "log_k ~ age + (1 | subject)")
COLUMNS = {"subject": "subject", "choice": "choice", "larger": 1}
FREE = {"smaller_amount": "smaller_amount", "larger_amount": 100, "larger_delay": "delay"}


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    result = job()
    return result, time.process_time() - start


def questionnaire(people: int, missing: float = 0.0) -> pd.DataFrame:
    rng = np.random.default_rng(people)
    ages = {"age": rng.uniform(18, 80, people)}
    frame = md.simulate(BY_AGE, "mcq27", n_subjects=people, covariates=ages, seed=11, **TRUTH).frame
    return frame.loc[rng.random(len(frame)) >= missing, ["subject", "age", "item", "choice"]]


def adaptive(people: int, trials: int) -> pd.DataFrame:
    """Offers near each person's own indifference point, so that no two trials are alike."""
    rng = np.random.default_rng(trials)
    subject = np.repeat(np.arange(people), trials)
    k, sensitivity = np.exp(rng.normal([[-4.6], [2.0]], [[1.2], [0.5]], (2, people)))[:, subject]
    delay = np.exp(rng.uniform(0, 6.5, len(subject)))
    value = 100 / (1 + k * delay)
    offer = np.minimum(value * np.exp(rng.normal(0, 0.3, len(subject))), rng.uniform(97, 99))
    choice = rng.logistic(size=len(subject)) < sensitivity * np.log(value / offer)
    return pd.DataFrame(
        {"subject": subject, "smaller_amount": offer, "delay": delay, "choice": 1 * choice}
    )


def read(table: pd.DataFrame) -> md.ChoiceData:
    layout = {"instrument": "mcq27", "item": "item"} if "item" in table else FREE
    return md.read_choices(table, **COLUMNS, **layout)


def steps(table: pd.DataFrame, model: md.Model) -> Iterator[tuple[str, float]]:
    data, spent = timed(lambda: read(table))
    yield "read", spent
    fit, spent = timed(lambda: md.fit(model, data))
    yield "fit", spent if fit.converged else np.nan
    yield "subjects", timed(fit.subjects)[1]
    yield "predict", timed(fit.augment)[1]
    yield "profile", timed(lambda: fit.profile("log_k"))[1]
    study, spent = timed(lambda: md.analyze(data, covariates=["age"] * (model is BY_AGE)))
    yield "analyze", spent
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "saved.json"
        yield "report", timed(lambda: md.write_report(study, folder))[1]
        yield "save", timed(lambda: md.save(study, saved))[1]
        yield "load", timed(lambda: md.load(saved))[1]


def features() -> bool:
    cases = {
        "MCQ, 30": (questionnaire(30), PLAIN),
        "MCQ, 400": (questionnaire(400), PLAIN),
        "MCQ, 400, 5% missing": (questionnaire(400, 0.05), PLAIN),
        "MCQ, 400, by age": (questionnaire(400), BY_AGE),
        "adaptive, 100 x 50": (adaptive(100, 50), PLAIN),
        "adaptive, 8 x 2,000": (adaptive(8, 2000), PLAIN),
    }
    # The first pass loads the libraries, which a session does once.
    list(steps(questionnaire(20), PLAIN))
    table = {name: dict(steps(*case)) for name, case in cases.items()}
    print(pd.DataFrame(table).T.to_string(float_format="{:.2f}".format))
    return bool(pd.DataFrame(table).notna().all(axis=None))


def growth() -> bool:
    pairs = {
        "people, MCQ, 1,000 to 10,000": (PLAIN, questionnaire(1000), questionnaire(10_000)),
        "people, MCQ by age, 1,000 to 10,000": (BY_AGE, questionnaire(1000), questionnaire(10_000)),
        "people, adaptive, 50 to 500": (PLAIN, adaptive(50, 50), adaptive(500, 50)),
        "trials, adaptive, 200 to 2,000": (PLAIN, adaptive(8, 200), adaptive(8, 2000)),
    }
    met = True
    for name, (model, *tables) in pairs.items():
        small, large = (
            timed(lambda table=table, model=model: md.fit(model, read(table)).subjects())[1]
            for table in tables
        )
        met &= large / small <= MOST_GROWTH
        print(f"Ten times the {name}: {small:.2f} s to {large:.2f} s, {large / small:.1f} times")
    return met


def _wall(*arguments: str, repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def commands() -> bool:
    ratio = _wall("-m", "mixdisc", "--help", repeats=9) / _wall("-c", "import click", repeats=9)
    print(f"mixdisc --help: {ratio:.2f} times the import of click")
    options = ["--subject", "subject", "--instrument", "mcq27", "--items", "MCQ"]
    with tempfile.TemporaryDirectory() as name:
        for people in (400, 10_000, 100_000):
            path, out = Path(name) / f"{people}.csv", str(Path(name) / f"out{people}")
            wide = questionnaire(people).pivot(index="subject", columns="item", values="choice")
            wide.add_prefix("MCQ").to_csv(path)
            spent = _wall("-m", "mixdisc", "run", str(path), *options, "--out", out)
            print(f"mixdisc run, {people:,} people: {spent:.1f} s of wall time")
            if people == 400:
                plan = str(path.with_suffix(".toml"))
                _wall("-m", "mixdisc", "init", str(path), *options, "--out", plan)
                spent = _wall("-m", "mixdisc", "run", plan, "--out", out)
                print(f"mixdisc run, the same from a study file: {spent:.1f} s of wall time")
    if sys.platform == "win32":
        return ratio < 2
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print(f"Peak memory of the largest run, report included: {peak / 1e9:.2f} GB")
    return ratio < 2 and peak < MOST_BYTES


if __name__ == "__main__":
    parts = {"commands": commands, "features": features, "growth": growth}
    with threadpool_limits(1):
        sys.exit(0 if all([parts[name]() for name in sys.argv[1:] or parts]) else 1)  # noqa: C419
