"""Starting values, taken from the data in ways that do not depend on their units."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real

import numpy as np
from scipy import special

from mixdisc.checks import require_one_of
from mixdisc.engine.arrays import Array
from mixdisc.errors import ModelError
from mixdisc.models.design.design import Design
from mixdisc.models.design.scaling import free_entries
from mixdisc.models.design.sharpness import log_rates, log_sensitivity
from mixdisc.models.parameters import RATE, SENSITIVITY, SHAPE, Parameter

Guess = dict[str, tuple[float, float]]  # a typical value, and its SD between subjects

DISPERSION_SPREAD = 0.3
# A unit of log rate moves a typical person's logit by about this.
SLOPE = 1.8
# Least squares understates logits that saturate: by about this share, if it explains everything.
SATURATION = 0.8


def _defaults(design: Design) -> Guess:
    return {name: design.response.describe(name).start for name in design.response.parameters}


def _dispersions(design: Design, sd: float) -> Guess:
    family = design.response.distribution
    starts = zip(family.parameters, family.starts(sd), strict=True)
    return {name: (value, DISPERSION_SPREAD) for name, value in starts}


def _theta(design: Design, guess: Guess) -> Array:
    """Each parameter at its typical value on every row, or as near as its terms allow."""
    n_fixed = len(design.fixed)
    of = _defaults(design) | guess
    levels = [of[e.parameter][0] / design.scales[e.parameter] ** 2 for e in design.fixed]
    coefficients = design.crossproducts.x_by_statistic[0] @ design.problem.basis[:n_fixed, :n_fixed]
    spreads = []
    for row, column in free_entries(design.random):
        effect = design.random[row]
        spread = of[effect.parameter][1] / design.scales[effect.parameter]
        # The levels share the spread that the cells show.
        spread /= np.sqrt(sum(other.name == effect.name for other in design.random))
        spreads.append(0.0 if row != column else spread / 2.5 if effect.parts else spread)
    return np.concatenate([coefficients * levels, spreads])


def _cell_means(design: Design, values: Array) -> Array:
    return np.bincount(design.cells.of_row, values) / np.bincount(design.cells.of_row)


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
    within = max(total - between - slopes @ slopes, 0.1 * total, 1e-6)
    if design.response.is_choice:
        within /= 1 + SATURATION * max(1 - within / max(total, 1e-6), 0.0)
        spread = np.clip(np.sqrt(between) / within, 0.5, 4.0)
        theta = _theta(design, {main: (0.0, spread)})
        centre = np.clip((mean - 0.5) / within, -3, 3)
        theta[:n_main] = centre * ones + slopes / max(within, 0.05)
        return theta
    guess = {main: (0.0, np.sqrt(between + 0.01 * total))}
    theta = _theta(design, guess | _dispersions(design, np.sqrt(within)))
    theta[:n_main] = fitted / scale
    return theta


def _choice_guess(design: Design) -> tuple[Guess, Array]:
    """Place each person within the rates that they were asked, by their share of waiting."""
    response, types = design.response, design.types
    assert response.curve is not None
    by_row = log_rates(response, types)[design.type_of_row]
    centres = _cell_means(design, by_row)
    widths = np.sqrt(np.maximum(_cell_means(design, by_row**2) - centres**2, 0.0))
    crude = centres + np.sqrt(3) * widths * (1 - 2 * _cell_means(design, design.as_gains))
    rate = response.curve.parameters[0]
    guess = {rate: (float(crude.mean()), max(float(crude.std()), 0.5))} if rate == RATE else {}

    typical = {name: (_defaults(design) | guess)[name][0] for name in response.curve.parameters}
    return guess | {SENSITIVITY: (log_sensitivity(response, types, typical, SLOPE), 0.6)}, crude


def _value_guess(design: Design) -> tuple[Guess, Array]:
    """Give each person the hyperbola that passes through the middle of their points."""
    delays, values = design.columns[design.data.cost], design.outcome
    means = _cell_means(design, values)
    middle = np.log(delays[delays > 0]).mean() if delays.any() else 0.0
    crude = -1.3 * special.logit(np.clip(means, 0.02, 0.98)) - middle
    is_flat = not design.response.has_rate
    fitted = (
        means[design.cells.of_row]
        if is_flat
        else 1 / (1 + np.exp(crude)[design.cells.of_row] * delays)
    )
    sigma = max(float(np.std(values - fitted)), 0.05 * float(values.std()))
    guess = {
        RATE: (float(crude.mean()), max(float(crude.std()), 0.5)),
        "y0": (
            float(means.mean()) if is_flat else 0.95,
            max(float(means.std()), sigma / 2) / (1 if is_flat else 3),
        ),
        "slope": (0.0, design.scales.get("slope", 1.0) / 3),
    }
    if is_flat:
        guess["logit_y0"] = (float(special.logit(np.clip(means.mean(), 0.02, 0.98))), 1.0)
    return guess | _dispersions(design, sigma), crude


def _reshaped(design: Design, guess: Guess, log_s: float) -> Guess:
    """Another shape of curve, with a rate that keeps about the same half-life."""
    log_k, spread = guess[RATE]
    curve = design.response.curve
    assert curve is not None
    return guess | {SHAPE: (log_s, 0.5), RATE: (curve.rate_like(log_k, {SHAPE: log_s}), spread)}


def starting_values(design: Design, stated: Mapping[str, float] | None = None) -> list[Array]:
    """One start, or several for curves with a shape; a stated start is tried as well."""
    response = design.response
    guess: Guess = {}
    if response.curve is None:
        starts = [_regression_start(design)]
    else:
        guess, rates = _choice_guess(design) if response.is_choice else _value_guess(design)
        has_shape = response.curve.has_shape
        shapes = (
            [_reshaped(design, guess, log_s) for log_s in (0.0, -1.0)] if has_shape else [guess]
        )
        starts = [_with_cell_rates(design, _theta(design, each), rates) for each in shapes]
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
