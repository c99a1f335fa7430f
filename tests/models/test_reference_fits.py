"""Fits of real studies, against results computed by other means."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from independent import by_cells, dense_log_lik
from scipy import stats
from studies_on_disk import CAREGIVER_DELAYS, real_study, repeated_study

import mixdisc as md

pytestmark = pytest.mark.slow

N_EXACT, N_PEER = 29, 5
NAMES = {"slope": "log_rate"}


def reference(shared, file, number, count):
    entries = json.loads((shared / "reference" / file).read_text(encoding="utf-8"))
    assert len(entries) == count
    return entries[number]


def spreads(fit):
    covariance = fit.factor @ fit.factor.T
    sds = np.sqrt(np.diag(covariance))
    return sds, covariance[0, -1] / (sds[0] * sds[-1])


@pytest.mark.parametrize("number", range(N_EXACT))
def test_exact_fits(shared, number):
    expected = reference(shared, "exact_fits.json", number, N_EXACT)
    formulas = []
    if len(expected["sd"]) == 1 and expected["model"] == "logistic":
        formulas = ["choice ~ log_rate + (1 | subject)"]
    elif len(expected["sd"]) == 1 and "rule" in expected:
        formulas = ["log_sensitivity ~ 1"]
    model = md.Model(expected["model"], *formulas, rule=expected.get("rule", "ratio"))
    fit = md.fit(model, real_study(shared, expected["data"]))

    assert fit.converged
    for count in ("n_obs", "n_subjects", "n_params"):
        assert getattr(fit, count) == expected[count]
    assert fit.log_lik == pytest.approx(expected["log_lik"], abs=0.05)
    assert fit.integration_error < 0.05
    if expected["model"] == "hyperboloid":
        return
    table = fit.tidy(df="normal").set_index("term")
    for name, value in expected["fixed"].items():
        row = table.loc[NAMES.get(name, name)]
        assert row["estimate"] == pytest.approx(value, abs=0.05 * row["std_error"])
    sds, correlation = spreads(fit)
    assert sds == pytest.approx(list(expected["sd"].values()), rel=0.005)
    assert correlation == pytest.approx(expected.get("correlation", 1), abs=0.005)


@pytest.mark.parametrize("number", range(N_PEER))
def test_peer_fits(shared, number):
    expected = reference(shared, "peer_fits.json", number, N_PEER)
    if "25 nodes" in expected["by"]:
        # The listed errors treat the variance as known. These are lme4's from its full Hessian,
        # by glmerControl(calc.derivs = TRUE), as glmmTMB's are.
        expected["std_error"] = [0.15746, 0.04289]
    fit = md.fit(
        md.Model("linear" if "sigma" in expected else "logistic", expected["formula"]),
        real_study(shared, expected["data"]),
        method="laplace" if "Laplace" in expected["by"] else "exact",
        reml="REML" in expected["by"],
    )
    table = fit.tidy(df="normal")
    sds, correlation = spreads(fit)
    assert fit.converged
    assert fit.log_lik == pytest.approx(expected["log_lik"], abs=0.01)
    assert table["estimate"][:2].tolist() == pytest.approx(expected["fixed"], rel=0.01)
    assert table["std_error"][:2].tolist() == pytest.approx(expected["std_error"], rel=0.01)
    assert sds == pytest.approx(np.ravel(expected["sd"]), rel=0.01)
    assert correlation == pytest.approx(expected.get("correlation", 1), rel=0.01)
    if "sigma" in expected:
        assert np.exp(fit.coefficients[-1]) == pytest.approx(expected["sigma"], rel=0.01)


def test_hyperboloid_on_the_mcq_runs_to_a_limit(shared):
    fit = md.fit(md.Model("hyperboloid"), real_study(shared, "veillard_mcq27.csv"))
    assert fit.converged
    assert fit.log_lik >= -2604.3
    assert fit.at_limit
    assert "limit" in str(fit)
    errors = fit.tidy().set_index("term")["std_error"]
    assert errors.index[errors.isna()].tolist() == ["log_k", "log_s"]
    assert np.isfinite(fit.subjects()[["estimate", "std_error"]]).all(axis=None)


def test_a_peak_that_rises_as_the_population_widens_is_found(shared):
    # Grids that only follow each posterior from the start end at a log-likelihood under -1101.
    fit = md.fit(md.Model("hyperbolic"), real_study(shared, "cohen_adaptive.tsv"))
    assert fit.converged
    assert fit.log_lik > -1091.1
    assert fit.log_lik == pytest.approx(dense_log_lik(fit, step=(0.005, 0.2)), abs=0.05)


def test_a_climb_that_stalls_on_a_ripple_goes_on_with_a_finer_rule(shared):
    # With these people's sessions swapped at random, the likelihood has a level ridge.
    rng = np.random.default_rng(np.random.SeedSequence(20007, spawn_key=(776,)))
    study = repeated_study(shared, "kable_delay.tsv.gz")
    ids = rng.choice(study.frame["subject"].cat.categories, 20, replace=False)
    few = study.subset(study.frame["subject"].isin(ids))
    session, person = few.frame["session"], few.frame["subject"].cat.codes
    codes = session.cat.codes ^ rng.integers(2, size=20)[person]
    swapped = pd.Categorical.from_codes(codes, dtype=session.dtype)
    data = replace(few, frame=few.frame.assign(session=swapped))
    (model,) = md.candidates(data, curves="hyperbolic", magnitude=False)
    fit = md.fit(model, data)
    assert fit.converged
    assert fit.log_lik == pytest.approx(-1115.657, abs=0.05)


def test_four_random_effects(shared):
    model = md.Model("hyperbolic", "log_k ~ commodity + state + (1 + commodity | subject)")
    fit = md.fit(model, real_study(shared, "skrynka_within.csv"))
    assert fit.converged
    assert len(fit.design.random) == 4
    assert fit.log_lik == pytest.approx(by_cells(fit, "commodity", step=0.2), abs=0.05)
    contrasts = fit.contrasts("commodity")
    assert len(contrasts) == 3
    assert np.isfinite(contrasts[["estimate", "std_error", "p_value"]]).all(axis=None)
    assert len(fit.subjects()) == 50 * 6


def test_condition_by_session_with_an_empty_cell(shared):
    model = md.Model("hyperbolic", "log_k ~ condition * session + (1 + session | subject)")
    fit = md.fit(model, real_study(shared, "kable_delay.tsv.gz"))
    assert fit.converged
    assert fit.log_lik == pytest.approx(by_cells(fit, "session", step=0.12), abs=0.166)
    assert "log_k:condition[Unknown]:session[scan2]" in fit.left_out[0]


def test_three_effects_along_curved_ridges(shared):
    prefixes = {"money": "SSR.Value.Money.", "behaviour": "SSR.Value."}
    columns = {
        task: {f"{prefix}{n}": delay for n, delay in enumerate(CAREGIVER_DELAYS, 1)}
        for task, prefix in prefixes.items()
    }
    path = shared / "data" / "caregiver indifference points.csv"
    data = md.read_indifference(path, subject="ResponseID", amount=100, columns=columns)
    fit = md.fit(md.Model("hyperboloid", "log_k ~ condition + (1 + condition | subject)"), data)
    assert fit.converged

    # A plain grid in each condition's log k, and in log s.
    rate, rate_shift, shape, shape_shift, log_sigma = fit.coefficients
    to_cells = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1]])
    covariance = to_cells @ fit.factor @ fit.factor.T @ to_cells.T
    rates, shapes = np.arange(-35, 35, 0.25), np.arange(-8, 8, 0.08)
    grid = np.stack(np.meshgrid(shapes, rates, rates, indexing="ij"), axis=-1)[..., [1, 2, 0]]
    prior = stats.multivariate_normal(cov=covariance).pdf(grid) * 0.25**2 * 0.08
    tables = []
    for shift, (_, rows) in enumerate(data.frame.groupby("condition", observed=True)):
        values = rows.pivot(index="subject", columns="delay", values="value")
        k, s = (
            np.exp(rate + shift * rate_shift + rates),
            np.exp(shape + shift * shape_shift + shapes),
        )
        means = np.exp(-s[:, None, None] * np.log1p(k[:, None] * values.columns.to_numpy()))
        densities = [stats.norm.logpdf(row, means, np.exp(log_sigma)) for row in values.to_numpy()]
        tables.append(np.exp(np.stack([density.sum(axis=-1) for density in densities], axis=1)))
    expected = np.log(((tables[0] @ prior) * tables[1]).sum(axis=(0, 2))).sum()
    assert fit.log_lik == pytest.approx(expected, abs=0.104)
