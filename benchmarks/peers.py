"""Time mixdisc beside glmm, glmmTMB, lme4 and nlme, on the same data in one run.

Run: python benchmarks/peers.py
It needs the `bench` extra, and Rscript on the PATH with lme4, glmmTMB and nlme. Set MIXDISC_SHARED
to add the real studies. It exits with 1 if a target is missed.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import glmm
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import in_r, seconds

import mixdisc as md

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from studies_on_disk import real_study

SHARED = os.environ.get("MIXDISC_SHARED")
LOGISTIC = "choice ~ log_rate + (1 + log_rate | subject)"
NLME = (
    "nlme::nlme(value ~ 1 / (1 + exp(log_k) * delay), d, fixed = log_k ~ 1, "
    "random = log_k ~ 1 | subject, start = -5, method = 'ML')"
)
# What beezdiscounting 0.4.0 took, as multiples of glmm's Laplace fit of 385 MCQ respondents.
BEEZ_CHOICES, BEEZ_TWO_EFFECTS = 4.3 / 0.065, 8 / 0.065

Row = tuple[str, str, float, float, float | None]  # job, peer, its time, ours, the target ratio


def in_glmm(data: md.ChoiceData, nodes: int = 1) -> float:
    frame = data.frame[["choice", "log_rate", "subject"]].astype({"choice": float, "subject": str})
    job = partial(glmm.fit, frame, LOGISTIC, "binomial", nagq=nodes)
    return seconds(job, 3 if nodes == 1 else 1)


def ours(model: md.Model, data: md.ChoiceData | md.IndifferenceData, repeats: int = 5) -> float:
    return seconds(lambda: md.fit(model, data), repeats)


def questionnaires() -> Iterator[tuple[str, md.ChoiceData]]:
    for people in (100, 400, 1300, 10_000):
        yield (
            f"{people:,} simulated",
            md.simulate(
                md.Model("hyperbolic"),
                "mcq27",
                n_subjects=people,
                coefficients={"log_k": -5.1, "log_sensitivity": 2.3},
                sd={"log_k": 1.8, "log_sensitivity": 0.95},
                correlation=-0.85,
                seed=people,
            ),
        )
    for name in ("veillard_mcq27.csv", "qualtrics_mcq27.csv") * bool(SHARED):
        data = real_study(Path(SHARED), name)
        yield f"{data.n_subjects} real", data


def choice_rows() -> Iterator[Row]:
    for label, data in questionnaires():
        people, job = data.n_subjects, f"Logistic, {label}"
        exact, laplace = ours(md.Model("logistic"), data), in_glmm(data)
        yield (
            job,
            "glmm, Laplace",
            laplace,
            exact,
            20 if people > 5000 else 3 * (people > 300) or None,
        )
        if not 300 < people < 5000:
            continue
        lme4 = in_r(f"lme4::glmer({LOGISTIC}, d, binomial)", data, 1)
        yield job, "glmm, 11 nodes", in_glmm(data, 11), exact, 30
        yield job, "glmmTMB", in_r(f"glmmTMB::glmmTMB({LOGISTIC}, d, binomial)", data), exact, 20
        yield job, "lme4", lme4, exact, 100
        one_effect = ours(md.Model("hyperbolic", "log_sensitivity ~ 1"), data)
        job = f"Hyperbolic, random log_k, {label}"
        yield job, "beezdiscounting*", BEEZ_CHOICES * laplace, one_effect, 50
        if people < 500:
            whole = seconds(lambda data=data: md.analyze(data).subjects(), 2)
            yield f"analyze, {label}", "lme4, one logistic fit", lme4, whole, 3


def real_rows(shared: Path) -> Iterator[Row]:
    baseline = BEEZ_TWO_EFFECTS * in_glmm(real_study(shared, "veillard_mcq27.csv"))
    for name in ("caregiver indifference points.csv", "wan_age_income.xlsx"):
        data = real_study(shared, name)
        job = f"points, {data.n_subjects} real"
        # Both are so quick that one slow spell of the machine could cover a whole turn.
        turns = [(in_r(NLME, data, 10), ours(md.Model("hyperbolic"), data, 10)) for _ in range(5)]
        theirs, own = map(min, zip(*turns, strict=True))
        yield f"Hyperbolic {job}", "nlme", theirs, own, 5
        for curve in ("hyperboloid", "rachlin"):
            two_effects = ours(md.Model(curve), data, 2)
            yield f"{curve.capitalize()} {job}", "beezdiscounting*", baseline, two_effects, 10
    data = real_study(shared, "skrynka_within.csv")
    four = md.Model("hyperbolic", "log_k ~ commodity + state + (1 + commodity | subject)")
    formula = "choice ~ log_rate + commodity + state + (1 + log_rate + commodity | subject)"
    peer = in_r(f"glmmTMB::glmmTMB({formula}, d, binomial)", data)
    yield "Four random effects, 50 real", "glmmTMB, logistic", peer, ours(four, data, 2), 1


def main() -> int:
    with threadpool_limits(1):
        rows = [*choice_rows(), *(real_rows(Path(SHARED)) if SHARED else ())]
    table = pd.DataFrame(rows, columns=["job", "peer", "theirs", "ours", "target"])
    table.insert(4, "ratio", table["theirs"] / table["ours"])
    print(table.to_string(index=False, float_format="{:.3g}".format, na_rep=""))
    print("* Not run: its recorded time, as a multiple of glmm's, times glmm's time in this run.")
    return int((table["ratio"] < table["target"]).any())


if __name__ == "__main__":
    sys.exit(main())
