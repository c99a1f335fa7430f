"""Starting values: crude estimates, spread over a model's terms and random effects."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real

import numpy as np

from mixdisc.checks import require_one_of
from mixdisc.engine.arrays import Array
from mixdisc.errors import ModelError
from mixdisc.fitting.guesses import (
    LEAST_SLOPE,
    MOST_SLOPE,
    Guess,
    cell_shapes,
    choice_guess,
    defaults,
    dispersions,
    value_guess,
    within_cells,
)
from mixdisc.models.design.design import Design
from mixdisc.models.design.layout import Effect
from mixdisc.models.design.scaling import free_entries
from mixdisc.models.formula.parsing import BY_SUBJECT
from mixdisc.models.parameters import RATE, SENSITIVITY, SHAPE, Parameter

# Steep discounters' values fall further for a unit of log rate, so they need less sensitivity.
WITH_SENSITIVITY = -0.5
# Where a rate and a shape trade off, people spread far along that ridge.
RIDGE_SPREAD, ON_RIDGE = 1.5, -0.75
# People differ more than their conditions do: a nested level's variance is this part of theirs.
NESTED_PART = 0.4


def _part(effect: Effect) -> float:
    return 1.0 if effect.grouping == BY_SUBJECT else NESTED_PART


def _theta(design: Design, guess: Guess) -> Array:
    """Each parameter at its typical value on every row, or as near as its terms allow."""
    n_fixed = len(design.fixed)
    of = defaults(design) | guess
    levels = [of[e.parameter][0] / design.scales[e.parameter] ** 2 for e in design.fixed]
    coefficients = design.crossproducts.x_by_statistic[0] @ design.problem.basis[:n_fixed, :n_fixed]
    spreads = []
    for row, column in free_entries(design.random):
        effect = design.random[row]
        spread = of[effect.parameter][1] / design.scales[effect.parameter]
        # The levels share the spread that the cells show.
        spread *= np.sqrt(
            _part(effect) / sum(_part(x) for x in design.random if x.name == effect.name)
        )
        spreads.append(0.0 if row != column else spread / 2.5 if effect.parts else spread)
    return np.concatenate([coefficients * levels, spreads])


def _with_cell_rates(design: Design, theta: Array, rates: Array) -> Array:
    """The start, with the rate's terms and spreads taken from a crude rate for each cell."""
    problem, hierarchy = design.problem, design.problem.hierarchy
    if (
        not design.is_nested
        or design.coordinates[0].parts
        or design.coordinates[0].parameter != RATE
    ):
        return theta
    values, own = problem.values(theta), np.flatnonzero(problem.coordinate_of == 0)
    columns, rates = problem.covariates[:, own], rates - rates.mean()
    change = np.linalg.lstsq(columns, rates)[0]
    values[own] += change
    left = rates - columns @ change
    means = np.bincount(hierarchy.unit_of_cell, left) / hierarchy.sizes
    within = left - means[hierarchy.unit_of_cell]
    by_cell = within @ within / max(problem.n_cells - problem.n_units, 1)
    by_person = means.var() - by_cell * (1 / hierarchy.sizes).mean()
    factor = problem.split(values)[1]
    for effect in np.flatnonzero(hierarchy.coordinate_of == 0):
        variance = by_cell if hierarchy.groups[hierarchy.level_of[effect]].any() else by_person
        factor[effect, effect] = np.sqrt(max(variance, 0.1))
    return design.theta_of(values)


def _with_cell_shapes(design: Design, theta: Array, shapes: Array, weights: Array) -> Array:
    """Likewise for the shape's terms. Its crude values are too noisy to give its spreads."""
    problem, names = design.problem, [each.name for each in design.coordinates]
    if not design.is_nested or SHAPE not in names:
        return theta
    values, own = problem.values(theta), np.flatnonzero(problem.coordinate_of == names.index(SHAPE))
    roots, apart = np.sqrt(weights), shapes - np.average(shapes, weights=weights)
    values[own] += np.linalg.lstsq(problem.covariates[:, own] * roots[:, None], apart * roots)[0]
    return design.theta_of(values)


def _correlated(design: Design, theta: Array) -> Array:
    """The start, with the rate and the parameter that trades off with it no longer independent."""
    curve = design.response.curve
    assert curve is not None
    is_ridge = bool(curve.slant) and not design.response.is_choice
    other, correlation = (SHAPE, ON_RIDGE) if is_ridge else (SENSITIVITY, WITH_SENSITIVITY)
    values, apart = design.problem.values(theta), np.sqrt(1 - correlation**2)
    factor, random = design.problem.split(values)[1], design.random
    pairs = [
        (i, j) for i, j in free_entries(random) if (random[i].name, random[j].name) == (other, RATE)
    ]
    for row, column in pairs:
        factor[row, [column, row]] = factor[row, row] * np.array([correlation, apart])
        if is_ridge:
            # The crude rates measure the spread across the ridge.
            factor[column, column] /= apart
    return design.theta_of(values) if pairs else theta


def _steep_enough(design: Design, theta: Array) -> Array:
    """A logistic model's start, with its logits scaled up if they follow the rate too weakly."""
    problem, names = design.problem, [each.name for each in design.coordinates]
    if "log_rate" not in names or not design.random:
        return theta
    coefficients = problem.split(problem.values(theta))[0]
    slope = problem.means(coefficients)[:, names.index("log_rate")].mean()
    of_logit = [effect.parameter == design.response.parameters[0] for effect in design.fixed]
    scaled = np.append(of_logit, np.ones(len(theta) - len(of_logit), dtype=bool))
    return np.where(scaled, np.clip(LEAST_SLOPE / max(slope, 1e-6), 1.0, MOST_SLOPE), 1.0) * theta


def _regression_start(design: Design) -> Array:
    """Least squares; for choices, rescaled to logits as in discriminant analysis."""
    sums, problem = design.crossproducts, design.problem
    counts, totals = problem.cell_counts, problem.trials.totals
    main = design.response.parameters[0]
    n_main, scale = sum(effect.parameter == main for effect in design.fixed), design.scales[main]
    ones, fitted = sums.x_by_statistic[:2, :n_main] @ problem.basis[:n_main, :n_main] / scale
    mean, total = design.as_gains.mean(), design.as_gains.var()
    between = counts @ (totals[:, 1] / totals[:, 0] - mean) ** 2 / counts.sum()
    slopes = fitted - mean * ones
    within = within_cells(total, between, slopes @ slopes, design.response.is_choice)
    if design.response.is_choice:
        spread = np.clip(np.sqrt(between) / within, 0.5, 4.0)
        theta = _theta(design, {main: (0.0, spread)})
        centre = np.clip((mean - 0.5) / within, -3, 3)
        theta[:n_main] = centre * ones + slopes / max(within, 0.05)
        return _steep_enough(design, theta)
    guess = {main: (0.0, np.sqrt(between + 0.01 * total))}
    theta = _theta(design, guess | dispersions(design, np.sqrt(within)))
    theta[:n_main] = fitted / scale
    return theta


def _reshaped(design: Design, guess: Guess, log_s: float) -> Guess:
    """Another shape of curve, with a rate that keeps about the same half-life."""
    log_k, spread = guess[RATE]
    curve = design.response.curve
    assert curve is not None
    shape = log_s, RIDGE_SPREAD if curve.slant and not design.response.is_choice else 0.5
    return guess | {SHAPE: shape, RATE: (curve.rate_like(log_k, {SHAPE: log_s}), spread)}


def _shaped(design: Design, guess: Guess) -> list[Array]:
    """A start at the shape that the answers suggest, and one at a flatter shape."""
    if design.response.is_choice:
        return [_theta(design, _reshaped(design, guess, log_s)) for log_s in (0.0, -1.0)]
    shapes, weights = cell_shapes(design)
    typical = float(np.average(shapes, weights=weights))
    starts = (_theta(design, _reshaped(design, guess, log_s)) for log_s in (typical, typical - 1))
    return [_with_cell_shapes(design, start, shapes, weights) for start in starts]


def starting_values(design: Design, stated: Mapping[str, float] | None = None) -> list[Array]:
    """One start, or several for curves with a shape; a stated start is tried as well."""
    response = design.response
    guess: Guess = {}
    if response.curve is None:
        starts = [_regression_start(design)]
    else:
        guess, rates = choice_guess(design) if response.is_choice else value_guess(design)
        starts = _shaped(design, guess) if response.curve.has_shape else [_theta(design, guess)]
        starts = [_correlated(design, _with_cell_rates(design, each, rates)) for each in starts]
    if not isinstance(stated, Mapping | None) or not all(
        isinstance(value, Real) and np.isfinite(value) for value in (stated or {}).values()
    ):
        raise ModelError("start= takes a fit, or finite numbers by name, as in {'log_k': -4}.")
    if stated:
        for name in stated:
            require_one_of("parameter to start called", name, response.parameters)
        chosen = {
            name: (value, guess.get(name, Parameter(name).start)[1])
            for name, value in stated.items()
        }
        starts.append(_theta(design, guess | chosen))
    return starts
