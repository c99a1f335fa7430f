"""What makes tables quick must not change what they give."""

from dataclasses import replace

import independent as ind
import numpy as np
import pandas as pd
import pytest
from studies_on_disk import repeated_study

import mixdisc as md
from mixdisc.engine.integrate.settling import carried, settle
from mixdisc.engine.integrate.summaries import summarise
from mixdisc.engine.integrate.tables.grids import DEEPEST, exp_in_place
from mixdisc.fitting.starts import starting_values
from mixdisc.inference.pinning import CoefficientPin, Top
from mixdisc.models.design.design import Design

CHOOSERS = ({"log_k": -5, "log_sensitivity": 2.3}, {"log_k": 1.5, "log_sensitivity": 0.7}, -0.6)
NESTED = "log_k ~ session + (1 | subject/session)"


def choices(sessions="a", money=1.0):
    rng = np.random.default_rng(3)
    truth = ind.people(rng, 10, *CHOOSERS)
    tables = [ind.choice_table(rng, truth, ind.mcq_trials()).assign(session=s) for s in sessions]
    table = pd.concat(tables, ignore_index=True).drop(columns="item")
    table[["smaller_amount", "larger_amount"]] *= money
    return ind.read_choices(table, **({"condition": "session"} if len(sessions) > 1 else {}))


def points(sessions):
    rng = np.random.default_rng(3)
    truth = ind.people(rng, 10, {"log_k": -4, "log_s": 0}, {"log_k": 1.2, "log_s": 0.3})
    tables = [ind.value_table(rng, truth, "hyperboloid").assign(session=s) for s in sessions]
    return ind.read_values(pd.concat(tables, ignore_index=True), condition="session")


def at_the_start(model, data):
    design = Design(model, data)
    return design.problem, design.problem.values(starting_values(design)[0])


def test_the_quick_exponential_keeps_its_precision_over_the_whole_range():
    exponents = np.linspace(DEEPEST, 0, 20_001)
    errors = exp_in_place(exponents.copy()) / np.exp(exponents) - 1
    assert (np.abs(errors) < 1e-6 + 1e-7 * -exponents).all()


@pytest.mark.parametrize(
    ("model", "money"),
    [
        (md.Model("hyperbolic", magnitude=True), 1),
        (md.Model("ebert_prelec", "log_s ~ 1"), 1),
        (md.Model("exponential", "log_sensitivity ~ 1", rule="relative"), 1),
        (md.Model("hyperbolic", rule="difference"), 1),
        (md.Model("hyperbolic", rule="difference"), 1e6),
    ],
)
def test_hinged_terms_give_the_plain_binomial_integrals(model, money):
    problem, values = at_the_start(model, choices(money=money))
    assert problem.density_on_grids != problem.density
    rule = settle(problem, values).integrator
    plain = type(rule).from_layout(
        replace(problem, density_on_grids=problem.density), rule.layout()
    )
    with np.errstate(all="ignore"):
        found, expected = rule.derivatives(values), plain.derivatives(values)
    assert found.unit_log_lik == pytest.approx(expected.unit_log_lik, abs=5e-6)
    assert found.scores == pytest.approx(expected.scores, abs=2e-5)
    assert found.hessian == pytest.approx(expected.hessian, abs=1e-3)


@pytest.mark.parametrize(
    ("formulas", "study"),
    [
        ((), lambda: choices()),
        (("log_sensitivity ~ 1", "log_s ~ group"), lambda: choices()),
        ((NESTED, "log_s ~ session"), lambda: choices("ab")),
        ((NESTED,), lambda: points("ab")),
    ],
)
def test_grids_on_a_slant_give_what_fine_upright_ones_do(formulas, study):
    problem, values = at_the_start(md.Model("hyperboloid", *formulas), study())
    assert problem.slant
    values[: len(problem.coordinate_of)] += 0.2
    size, everyone = problem.n_coordinates, np.arange(problem.n_units)
    maps = np.broadcast_to(np.eye(size)[:, None], (problem.n_cells, size, 1, size))
    results = []
    with np.errstate(all="ignore"):
        for each in (problem, replace(problem, slant=None)):
            rule = settle(each, values).integrator
            for _ in range(3):
                rule = rule.refined(values, everyone)[0]
            summary = summarise(rule, values, lambda x: x[0], maps)
            results.append((*vars(rule.derivatives(values)).values(), *vars(summary).values()))
    for found, expected in zip(*results, strict=True):
        assert found == pytest.approx(expected, rel=0.01, abs=0.005)


@pytest.mark.parametrize("change", [1e-4, -0.01, 0.07, 0.3])
def test_the_nodes_of_a_units_grid_do_not_jump_when_its_frame_turns(change):
    # A jump would turn the rule's error round, after its correction was measured.
    problem, values = at_the_start(md.Model("hyperbolic", NESTED), choices("ab"))
    for block in settle(problem, values).integrator.blocks:
        old, new = block.grid, block.grid_in(replace(block.frame, slope=block.frame.slope + change))
        sheared = old.low - [0, change * old.axes[0].mean()]
        steps = (new.low - sheared) / old.step
        assert new.step == pytest.approx(old.step)
        assert steps == pytest.approx(np.round(steps), abs=1e-6)


def with_shared_exponent(n_subjects, sessions, sensitivity, seed):
    means = {"log_k": -5, "log_sensitivity": sensitivity, "log_s": -0.3}
    sds, formulas = {"log_k": 2, "log_sensitivity": 0.9}, []
    if sessions:
        formulas = ["log_k ~ 1 + (1 | subject/session)"]
        sds |= {"log_k | subject:session": 0.6, "log_sensitivity | subject:session": 0.3}
    model = md.Model("modified_rachlin", *formulas)
    design = {"conditions": {"session": list(sessions)}} if sessions else {}
    stated = {"coefficients": means, "sd": sds, "correlation": -0.6, "seed": seed}
    return md.fit(model, md.simulate(model, "mcq27", n_subjects=n_subjects, **stated, **design))


@pytest.mark.parametrize(("n_subjects", "sessions", "seed"), [(150, "", 5), (60, "ab", 5)])
def test_a_shared_exponent_has_the_errors_of_far_finer_grids(n_subjects, sessions, seed):
    fit = with_shared_exponent(n_subjects, sessions, 2.8, seed)
    rule, values, basis = fit.estimate.integrator, fit.estimate.values, fit.design.problem.basis
    with np.errstate(all="ignore"):
        for _ in range(2):
            rule = rule.refined(values, np.arange(rule.problem.n_units))[0]
        hessian = basis.T @ rule.derivatives(values).hessian @ basis
    expected = np.sqrt(np.diag(basis @ np.linalg.inv(-hessian) @ basis.T))[:3]
    assert np.sqrt(np.diag(fit.covariance))[:3] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("n_subjects", "seed"), [(30, 73), (60, 231)], ids=["rules never agree", "rules agree by luck"]
)
def test_a_shared_exponent_has_the_error_that_its_profile_shows(n_subjects, seed):
    fit = with_shared_exponent(n_subjects, "ab", 3.5, seed)
    assert fit.converged
    pin = CoefficientPin(Top.of(fit.estimate), fit.estimate, 2)
    fall = np.mean([pin.deviance(pin.best + step) for step in (-0.3, 0.3)])
    assert np.sqrt(np.diag(fit.covariance))[2] == pytest.approx(0.3 / np.sqrt(fall), rel=0.05)


def test_a_stride_leaves_smooth_curvatures_of_correlated_coefficients_as_they_are(shared):
    study = repeated_study(shared, "kable_delay.tsv.gz")
    frame = study.frame
    few = study.subset((frame["subject"].cat.codes < 10) & (frame["session"] == "scan1"))
    fit = md.fit(md.Model("modified_rachlin", magnitude=True), few)
    basis = fit.design.problem.basis
    with np.errstate(all="ignore"):
        hessian = basis.T @ fit.estimate.integrator.derivatives(fit.estimate.values).hessian @ basis
    expected = np.sqrt(np.diag(basis @ np.linalg.inv(-hessian) @ basis.T))[:4]
    assert np.sqrt(np.diag(fit.covariance))[:4] == pytest.approx(expected, rel=0.03)


def test_tables_are_not_carried_to_data_whose_terms_are_centred_elsewhere():
    problem, values = at_the_start(md.Model("logistic"), choices())
    rule, everyone = settle(problem, values), np.arange(problem.n_units)
    moved = replace(problem, loadings=problem.loadings + np.array([0.0, 1e-3]))
    expected = type(rule.integrator).from_layout(moved, rule.integrator.layout())
    found = carried(rule, moved, everyone).integrator.log_lik(values, everyone)
    assert found == pytest.approx(expected.log_lik(values, everyone), abs=1e-9)
    assert np.abs(found - rule.integrator.log_lik(values, everyone)).max() > 1e-4


def test_tables_are_not_carried_if_only_a_random_slope_is_centred_elsewhere():
    model = md.Model("hyperbolic", "log_k ~ 1 + (1 + log_amount | subject)", "log_sensitivity ~ 1")
    problem, values = at_the_start(model, choices())
    rule, everyone = settle(problem, values), np.arange(problem.n_units)
    moved = replace(problem, loadings=problem.loadings + np.array([0.0, 0.3, 0.0]))
    expected = type(rule.integrator).from_layout(moved, rule.integrator.layout())
    found = carried(rule, moved, everyone).integrator.log_lik(values, everyone)
    assert found == pytest.approx(expected.log_lik(values, everyone), abs=1e-9)


@pytest.mark.parametrize("seed", [2, 3, 22, 58])
def test_careless_people_twice_with_no_spread_between_their_sessions(seed):
    rng = np.random.default_rng(seed)
    means, sds = {"log_k": -5, "log_sensitivity": 2.7}, {"log_k": 1.5, "log_sensitivity": 0.3}
    truth = ind.people(rng, 20, means, sds)
    tables = [ind.choice_table(rng, truth, ind.mcq_trials()).assign(session=s) for s in "ab"]
    table = pd.concat(tables, ignore_index=True).drop(columns="item")
    at_random, is_reversed = table["subject"].isin(["s0", "s1", "s2"]), table["subject"] == "s3"
    table.loc[at_random, "choice"] = rng.integers(0, 2, at_random.sum())
    table.loc[is_reversed, "choice"] = 1 - table.loc[is_reversed, "choice"]
    model = md.Model("hyperbolic", NESTED, careless=True)
    fit = md.fit(model, ind.read_choices(table, condition="session"))
    assert fit.converged
    rule, values, everyone = fit.estimate.integrator, fit.estimate.values, np.arange(20)
    with np.errstate(all="ignore"):
        for _ in range(3):
            rule = rule.refined(values, everyone)[0]
            assert rule.log_lik(values, everyone).sum() == pytest.approx(fit.log_lik, abs=0.05)
