"""The engine against a slow, plain grid."""

from dataclasses import replace

import independent as ind
import numpy as np
import pandas as pd
import pytest
from scipy import special

import mixdisc as md
from mixdisc.engine.integrate.sampling import rules
from mixdisc.engine.integrate.sampling.integrator import Sampling
from mixdisc.engine.integrate.settling import refine, settle
from mixdisc.engine.integrate.tables.integrator import Tables
from mixdisc.engine.optimise.maximise import evaluate
from mixdisc.fitting.starts import starting_values
from mixdisc.models.design.design import Design

# Fine across the cliffs, which lie in the rate.
STEPS = (0.015, 0.4)
CHOOSERS = ({"log_k": -5, "log_sensitivity": 2.3}, {"log_k": 1.8, "log_sensitivity": 0.9}, -0.8)


def with_one_sided_people(trials, n=16):
    rng = np.random.default_rng(1)
    table = ind.choice_table(rng, ind.people(rng, n, *CHOOSERS), trials)
    table.loc[table["subject"].isin(["s0", "s1", "s2"]), "choice"] = 1
    table.loc[table["subject"].isin(["s3", "s4"]), "choice"] = 0
    return table


def own_trials(table):
    """Nobody shares a trial, so nobody can share a table's terms."""
    jitter = np.random.default_rng(2).uniform(0.8, 1.25, len(table))
    return table.drop(columns="item").assign(delay=table["delay"] * jitter)


@pytest.mark.parametrize("layout", [lambda table: table, own_trials], ids=["shared", "own"])
@pytest.mark.parametrize(
    "model",
    [
        md.Model("logistic"),
        md.Model("hyperbolic"),
        md.Model("exponential", "log_k ~ group + age + (1 | subject)"),
        md.Model("hyperbolic", "log_sensitivity ~ age"),
    ],
    ids=repr,
)
def test_log_lik_with_people_who_always_choose_one_side(model, layout):
    fit = md.fit(model, ind.read_choices(layout(with_one_sided_people(ind.mcq_trials()))))
    assert fit.converged
    assert fit.log_lik == pytest.approx(ind.dense_log_lik(fit, step=(0.02, 0.1)), abs=0.02)


def test_estimates_and_errors_are_those_of_the_plain_grid():
    fit = md.fit(md.Model("hyperbolic"), ind.read_choices(with_one_sided_people(ind.mcq_trials())))
    # Along each principal axis, one standard error away is a curvature of 1, and the slope is 0.
    variances, axes = np.linalg.eigh(fit.covariance)
    top = ind.dense_log_lik(fit, step=STEPS)
    for direction in (axes * np.sqrt(np.abs(variances))).T[-fit.n_params :]:
        up, down = (
            ind.dense_log_lik(fit, fit.estimates + side * direction, STEPS)
            for side in (0.05, -0.05)
        )
        assert (up - down) / 0.1 == pytest.approx(0, abs=0.03)
        assert (up + down - 2 * top) / 0.05**2 == pytest.approx(-1, abs=0.05)


def test_posterior_summaries_are_those_of_the_plain_grid():
    model = md.Model("hyperbolic", "log_k ~ age + (1 | subject)")
    fit = md.fit(model, ind.read_choices(with_one_sided_people(ind.mcq_trials())))

    def moments(estimates):
        rows = []
        for joint, parameters in ind.dense_grid(fit, estimates, STEPS):
            weights, log_k = special.softmax(joint), parameters["log_k"]
            rows.append([weights @ log_k, weights @ (log_k - weights @ log_k) ** 2])
        return np.transpose(rows)

    mean, variance = moments(fit.estimates)
    variances, axes = np.linalg.eigh(fit.covariance)
    moved = [
        (moments(fit.estimates + 0.01 * direction)[0] - mean) / 0.01
        for direction in (axes * np.sqrt(np.abs(variances))).T[-fit.n_params :]
    ]
    table = fit.posterior("log_k")
    assert table["estimate"].tolist() == pytest.approx(mean, abs=0.005)
    assert table["posterior_sd"].tolist() == pytest.approx(np.sqrt(variance), rel=0.01)
    total = variance + fit.estimate.small_sample_factor * np.square(moved).sum(axis=0)
    assert table["std_error"].tolist() == pytest.approx(np.sqrt(total), rel=0.02)


def in_sessions(n, sessions="ab"):
    rng = np.random.default_rng(5)
    truth = ind.people(rng, n, *CHOOSERS)
    tables = [
        ind.choice_table(
            rng, truth.assign(log_k=truth["log_k"] + rng.normal(0, 0.7, n)), ind.mcq_trials()
        ).assign(session=session)
        for session in sessions
    ]
    tables[0].loc[:26, "choice"] = rng.integers(0, 2, 27)
    return ind.read_choices(pd.concat(tables), condition="session")


def points_in_sessions(n):
    rng = np.random.default_rng(5)
    truth = ind.people(rng, n, {"log_k": -4, "log_s": 0}, {"log_k": 1.2, "log_s": 0.3})
    table = pd.concat(
        [ind.value_table(rng, truth, "modified_rachlin").assign(session=each) for each in "ab"],
        ignore_index=True,
    )
    table.loc[:11, "value"] = rng.random(12)
    return ind.read_values(table, condition="session")


BY_GROUP, NESTED = "log_k ~ group + (1 | subject)", "log_k ~ session + (1 | subject/session)"
ROBUST = {"family": "robust", "careless": True}


@pytest.mark.parametrize(
    ("model", "integrator"),
    [
        (md.Model("hyperbolic", BY_GROUP, magnitude=True), Tables),
        (md.Model("hyperbolic", BY_GROUP, magnitude=True), Sampling),
        (md.Model("hyperbolic", NESTED, magnitude=True), Tables),
        (md.Model("hyperbolic", NESTED, magnitude=True), Sampling),
        (md.Model("hyperbolic", NESTED, "careless ~ group", magnitude=True, careless=True), Tables),
        (md.Model("modified_rachlin", BY_GROUP, "careless ~ group", **ROBUST), Tables),
        (md.Model("hyperbolic", BY_GROUP, "noise_scale ~ group", **ROBUST), Sampling),
        (md.Model("modified_rachlin", NESTED, "noise_scale ~ session", **ROBUST), Tables),
        (md.Model("hyperboloid", NESTED, "log_s ~ session", careless=True), Tables),
        (md.Model("hyperboloid", NESTED, **ROBUST), Tables),
    ],
)
def test_derivatives_under_the_integral(model, integrator):
    design = Design(model, points_in_sessions(6) if model.family else in_sessions(6))
    problem, rng = design.problem, np.random.default_rng(0)
    theta = starting_values(design)[0] + rng.normal(0, 0.05, problem.basis.shape[1])
    values, everyone = problem.values(theta), np.arange(problem.n_units)
    rule = Tables.first(problem, values) if integrator is Tables else Sampling.first(problem)
    rule = refine(rule.adapted(values), values).integrator
    for _ in range(2 if integrator is Tables else 7):
        rule = rule.refined(values, everyone)[0]
    here = evaluate(problem, rule, theta, theta)
    for step in 1e-3 * np.copysign(rng.normal(size=(2, len(theta))), here.gradient):
        up, down = (evaluate(problem, rule, theta + side, theta) for side in (step, -step))
        curved = here.hessian @ step
        assert (up.value - down.value) / 2 == pytest.approx(here.gradient @ step, rel=2e-3)
        assert (
            np.abs((up.gradient - down.gradient) / 2 - curved).max() < 0.01 * np.abs(curved).max()
        )


@pytest.mark.parametrize("size", [3, 5, 8])
def test_quasi_random_rules_agree_with_the_exact_one_on_a_linear_model(size):
    rng = np.random.default_rng(size)
    names = [f"x{number}" for number in range(1, size)]
    table = pd.DataFrame(rng.normal(size=(12 * 30, size - 1)), columns=names)
    table = table.assign(subject=np.repeat(np.arange(12), 30), delay=np.tile(np.arange(30), 12))
    slopes = rng.normal(0, 0.02, (12, size))[table["subject"]]
    noise = rng.normal(0, 0.02, len(table))
    table["value"] = 0.5 + slopes[:, 0] + (slopes[:, 1:] * table[names]).sum(axis=1) + noise
    terms = " + ".join(names)
    model = md.Model("linear", f"value ~ {terms} + (1 + {terms} || subject)")
    fit = md.fit(model, ind.read_values(table))
    assert fit.converged
    general = replace(fit.design.unscaled, normal_posterior=False)
    by_unit = settle(general, fit.estimates).unit_log_lik
    assert general.counts @ by_unit == pytest.approx(fit.log_lik, abs=0.05)


def test_each_prime_has_its_primitive_root():
    for prime, root in rules.PRIMES:
        assert len({pow(root, exponent, prime) for exponent in range(prime - 1)}) == prime - 1


def test_three_effects_with_people_who_always_choose_one_side():
    table = with_one_sided_people(ind.mcq_trials(), 40)
    rng = np.random.default_rng(5)
    truth = ind.people(np.random.default_rng(1), 40, *CHOOSERS)
    truth["log_k"] += rng.normal(0.5, 1, 40)
    later = ind.choice_table(rng, truth, ind.mcq_trials())
    both = pd.concat([table.assign(session="first"), later.assign(session="second")])
    model = md.Model("hyperbolic", "log_k ~ session + (1 + session | subject)")
    fit = md.fit(model, ind.read_choices(both, condition="session"))
    assert fit.converged
    assert fit.log_lik == pytest.approx(ind.by_cells(fit, "session", step=0.1), abs=0.05)


def test_no_far_node_swamps_a_sampled_integral():
    formulas = (
        "log_k ~ session + (1 + session | subject) + (1 | subject:session)",
        "log_sensitivity ~ 1",
    )
    design = Design(md.Model("hyperbolic", *formulas), in_sessions(20, "abcd"))
    values = design.problem.values(starting_values(design)[0])
    values[len(design.fixed) :] *= 2.5
    rough = Sampling.first(design.problem).adapted(values).log_lik(values, np.arange(20))
    assert rough == pytest.approx(settle(design.problem, values).unit_log_lik, abs=0.5)
