"""Crude estimates from each cell's answers, in ways that do not depend on their units."""

from __future__ import annotations

import numpy as np
from scipy import special

from mixdisc.engine.arrays import Array
from mixdisc.models.design.design import Design
from mixdisc.models.design.sharpness import log_rates, log_sensitivity
from mixdisc.models.parameters import RATE, SENSITIVITY

Guess = dict[str, tuple[float, float]]  # a typical value, and its SD between subjects

DISPERSION_SPREAD = 0.3
# Least squares understates logits that saturate: by about this share, if it explains everything.
SATURATION = 0.8
# A unit of log rate moves a typical person's logit by something within these. Least squares finds
# less in an adaptive task, whose offers are those where a choice is hardest to predict.
LEAST_SLOPE, MOST_SLOPE = 0.8, 4.0
# A cell's crude exponent is held within these.
SHAPES = (0.3, 3.0)


def defaults(design: Design) -> Guess:
    return {name: design.response.describe(name).start for name in design.response.parameters}


def dispersions(design: Design, sd: float) -> Guess:
    family = design.response.distribution
    starts = zip(family.parameters, family.starts(sd), strict=True)
    return {name: (value, DISPERSION_SPREAD) for name, value in starts}


def _cell_means(design: Design, *columns: Array) -> list[Array]:
    cells = design.cells.of_row.astype(np.intp)
    sizes = np.bincount(cells)
    return [np.bincount(cells, column) / sizes for column in columns]


def within_cells(total: float, between: float, explained: float, is_choice: bool) -> float:
    """The variance that is left; for choices, what turns least squares into logits."""
    within = max(total - between - explained, 0.1 * total, 1e-6)
    return within / (1 + is_choice * SATURATION * max(1 - within / max(total, 1e-6), 0.0))


def choice_guess(design: Design) -> tuple[Guess, Array]:
    """Place each person within the rates that they were asked, by their share of waiting."""
    response, types = design.response, design.types
    assert response.curve is not None
    by_row = log_rates(response, types)[design.type_of_row]
    waits = design.as_gains
    centres, squares, shares = _cell_means(design, by_row, by_row**2, waits)
    widths = np.sqrt(np.maximum(squares - centres**2, 0.0))
    crude = centres + np.sqrt(3) * widths * (1 - 2 * shares)
    covariance = np.mean((by_row - by_row.mean()) * waits)
    slope = covariance / max(by_row.var(), 1e-12)
    slope /= within_cells(waits.var(), shares.var(), slope * covariance, True)
    slope = np.clip(slope, LEAST_SLOPE, MOST_SLOPE)
    rate = response.curve.parameters[0]
    guess = {rate: (float(crude.mean()), max(float(crude.std()), 0.5))} if rate == RATE else {}

    typical = {name: (defaults(design) | guess)[name][0] for name in response.curve.parameters}
    return guess | {SENSITIVITY: (log_sensitivity(response, types, typical, slope), 0.6)}, crude


def _logit(shares: Array) -> Array:
    return np.asarray(special.logit(np.clip(shares, 0.02, 0.98)))


def _log_delays(design: Design) -> Array:
    """No delay counts as the shortest one."""
    delays = np.asarray(design.columns[design.data.cost], dtype=float)
    shortest = delays[delays > 0].min() if delays.any() else 1.0
    return np.asarray(np.log(np.maximum(delays, shortest)))


def cell_shapes(design: Design) -> tuple[Array, Array]:
    """Each cell's log s, from how its points' logits fall with log delay, and a weight for it."""
    logs = _log_delays(design)
    means, centres = _cell_means(design, design.outcome, logs)
    logs -= centres[design.cells.of_row]
    rises, squares = _cell_means(design, logs * _logit(design.outcome), logs**2)
    slopes, means = -rises / np.maximum(squares, 1e-9), means.clip(0.02, 0.98)
    return np.log(np.clip(slopes, *SHAPES)), (means * (1 - means)) ** 2


def value_guess(design: Design) -> tuple[Guess, Array]:
    """Give each person the hyperbola that passes through the middle of their points."""
    delays, values = design.columns[design.data.cost], design.outcome
    means, centres = _cell_means(design, values, _log_delays(design))
    crude = -1.3 * _logit(means) - centres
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
        guess["logit_y0"] = (float(_logit(means.mean())), 1.0)
    return guess | dispersions(design, sigma), crude
