"""Groups of draws that are alike enough for one rule of integration to serve them all."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.interface import Integrator
from mixdisc.engine.integrate.settling import settle
from mixdisc.engine.integrate.tables.integrator import Tables
from mixdisc.engine.kernel.problem import Problem

# SDs under this part of a notable change all need the same grids.
LEAST_SD = 0.25
# The root mean square radius of a region. One with fewer draws than this may be wider.
RADIUS, SMALL = 0.6, 30
# One with more than this many sets its narrowest apart, which spares the rest their fine grids.
LARGE, NARROW_SHARE = 1000, 0.03
# A region's rule is laid for a population this much wider than that of its average draw.
MARGIN = 1.1
# It is refined, up to this many times, for the narrowest of its draws.
MOST_REFINEMENTS = 4
# At those, no unit's log-likelihood may still move by this many times the usual error.
LEEWAY = 4.0
# Every draw of a nested model pays for fine grids, so this share is left to the checks of the rims.
NESTED_SPARED = 0.05


def _factors(problem: Problem, values: Array) -> Array:
    size = problem.n_effects
    return values[:, len(problem.coordinate_of) :].reshape(len(values), size, size)


def _covariances(problem: Problem, values: Array) -> Array:
    factors = _factors(problem, values)
    return np.asarray(factors @ factors.swapaxes(1, 2))


def _whitened(columns: Array) -> Array:
    """On axes that do not depend on the columns' units, with a variance of 1 in all."""
    centred = columns - columns.mean(axis=0)
    left, sizes, _ = np.linalg.svd(centred / (centred.std(axis=0) + 1e-300), full_matrices=False)
    left = left[:, sizes > 1e-6 * np.sqrt(len(columns))]
    return np.asarray(left * np.sqrt(len(left) / max(left.shape[1], 1)))


def places(problem: Problem, values: Array) -> tuple[Array, Array]:
    """Two sets of points [draw, axis]: near draws need like grids, and like tables."""
    covariances = _covariances(problem, values)
    least = LEAST_SD * problem.scales[problem.hierarchy.coordinate_of]
    sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2) + least**2)
    a, b = np.triu_indices(problem.n_effects, 1)
    spreads = np.hstack([np.log(sds), np.arctanh(covariances[:, a, b] / sds[:, a] / sds[:, b]) / 2])
    shared = values[:, np.flatnonzero(problem.acts_on_shared)]
    return spreads, _whitened(shared) if shared.size else shared


def halves(points: Array, rows: Array) -> list[Array]:
    """Some rows, cut across their longest axis; or anyhow, if they are all at one point."""
    centred = points[rows] - points[rows].mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -1:]
    is_past = (centred @ axes).sum(axis=1) > 0
    if is_past.all() or not is_past.any():
        return np.array_split(rows, 2)
    return [rows[is_past], rows[~is_past]]


def regions(points: Array) -> Iterator[Array]:
    pending = [np.arange(len(points))]
    while pending:
        rows = pending.pop()
        if len(rows) * points[rows].var(axis=0).sum() <= max(len(rows), SMALL) * RADIUS**2:
            yield rows
        else:
            pending += halves(points, rows)


def anchor(problem: Problem, values: Array) -> Array:
    """Values at which people are spread as they are over all these draws together."""
    n_fixed, acts_on = len(problem.coordinate_of), problem.hierarchy.coordinate_of
    covariance = MARGIN**2 * _covariances(problem, values).mean(axis=0)
    coefficients = values[:, :n_fixed].mean(axis=0)
    for coordinate, effect in zip(*np.unique(acts_on, return_index=True), strict=True):
        own = np.flatnonzero(problem.coordinate_of == coordinate)
        columns, apart = problem.covariates[:, own], values[:, own] - coefficients[own]
        # The mean that is least certain, such as a separated group's, must stay on its grid.
        variances = np.vecdot(columns @ (apart.T @ apart), columns) / len(values)
        covariance[effect, effect] += variances.max()
    covariance += np.diag(1e-12 * (covariance.diagonal() + problem.scales[acts_on] ** 2))
    return np.append(coefficients, np.linalg.cholesky(covariance))


def with_shared_of(problem: Problem, centre: Array, values: Array) -> Array:
    """The centre's population, with the mean of some values' other coordinates."""
    moved, held = centre.copy(), np.flatnonzero(problem.coordinate_of >= problem.n_random)
    moved[held] = values[:, held].mean(axis=0)
    return moved


def _precisions(problem: Problem, values: Array) -> Array:
    """[draw, effect]: how little spread each effect has of its own."""
    sizes = problem.scales[problem.hierarchy.coordinate_of]
    precisions = np.linalg.inv(_covariances(problem, values) + np.diag((0.01 * sizes) ** 2))
    return np.asarray(precisions.diagonal(axis1=1, axis2=2))


def are_narrow(problem: Problem, values: Array, sd: float = LEAST_SD) -> Array:
    """[draw]: whether some effect has so little spread that grids interpolate its normal."""
    least = sd * problem.scales[problem.hierarchy.coordinate_of]
    return np.asarray((_precisions(problem, values) * least**2 > 1).any(axis=1))


def _moves(problem: Problem, centre: Array, values: Array) -> Array:
    """[draw, random coordinate]: how far the cells' means are from the anchor's, as an RMS."""
    moves = np.empty((len(values), problem.n_random))
    for coordinate in range(problem.n_random):
        own = np.flatnonzero(problem.coordinate_of == coordinate)
        columns, apart = problem.covariates[:, own], values[:, own] - centre[own]
        moves[:, coordinate] = np.vecdot(apart @ (columns.T @ columns), apart) / len(columns)
    return np.sqrt(np.abs(moves))


def widening(problem: Problem, centre: Array, values: Array) -> Array:
    """[draw]: the log of the most by which people are more spread than at the anchor, or 0."""
    ratios = np.linalg.inv(_factors(problem, centre[None])) @ _factors(problem, values)
    variances = np.linalg.eigvalsh(ratios @ ratios.swapaxes(1, 2))
    return np.asarray(np.log(variances.max(axis=1, initial=1.0)) / 2)


def by_width(problem: Problem, values: Array, rows: Array) -> list[Array]:
    """A region of draws, whole or with its narrowest apart."""
    if len(rows) <= LARGE:
        return [rows]
    precisions = _precisions(problem, values[rows])
    is_narrow = (precisions > np.quantile(precisions, 1 - NARROW_SHARE, axis=0)).any(axis=1)
    return [rows[~is_narrow], rows[is_narrow]]


def rule_for(problem: Problem, centre: Array, values: Array) -> Integrator:
    """A rule that is wide enough for the anchor, and fine enough for the narrowest of the draws.

    A normal narrower than the steps is interpolated, which overrates someone far in its tail.
    """
    rule, units = settle(problem, centre).integrator, np.arange(problem.n_units)
    if not isinstance(rule, Tables):
        return rule
    precisions, moves = _precisions(problem, values), _moves(problem, centre, values)
    strains = precisions * moves[:, problem.hierarchy.coordinate_of] ** 2
    spared = int(NESTED_SPARED * len(values)) if rule.structure.is_nested else 0
    extremes = np.unique(np.argsort(np.hstack([precisions, strains]), axis=0)[-1 - spared])
    # With the anchor's shared coordinates, they need no tables of their own.
    probes = [with_shared_of(problem, values[row], centre[None]) for row in extremes]
    found = np.array([rule.log_lik(probe, units) for probe in probes])
    for _ in range(MOST_REFINEMENTS):
        finer, with_room = rule.refined(centre, units)
        better = np.array([finer.log_lik(probe, units) for probe in probes])
        moves = np.abs(better - found).max(axis=0) * problem.counts[units]
        is_rough = ~(moves <= LEEWAY * rule.accuracy)
        if is_rough.any():
            rule = rule.taking(finer, units[is_rough])
        is_rough &= np.isin(units, with_room)
        units, found = units[is_rough], better[:, is_rough]
        if not len(units):
            break
    return rule
