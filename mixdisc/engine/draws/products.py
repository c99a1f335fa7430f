"""The likelihood of people of one cell each: their tables times the weights of many normals.

The tables are those of an anchor. In the shared coordinates each person's marginal log-likelihood
is expanded to second order around it, at each draw's own means and covariance.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from mixdisc.engine.arrays import Array, distinct_rows, members, stacked
from mixdisc.engine.draws.regions import are_narrow, widening
from mixdisc.engine.integrate.tables.grids import Grid, exp_in_place
from mixdisc.engine.integrate.tables.integrator import Tables
from mixdisc.engine.integrate.tables.likelihoods import table_of
from mixdisc.engine.integrate.tables.normal import (
    LEAST_SD,
    N_TERMS,
    STEEPEST,
    GridNormal,
    hermite_series,
)
from mixdisc.engine.kernel.problem import Problem

# The numbers in one batch of weights: enough for a quick product, and few enough for the cache.
BATCH, LEAST_IN_BATCH = 60_000, 8
# A node is passed over if it has no more of anyone's posterior, even under the widest draw.
NEGLIGIBLE = 1e-10
# The sums that are held at one time, which bounds memory.
MOST_SUMS = 400_000
# A draw in which anyone's second-order term is larger than this is too far from the anchor.
MOST_BEND = 0.3


@dataclass(frozen=True)
class _Alike:
    """Cells that have one grid and the same means on its axes, and so share their weights."""

    cells: Array
    tables: Array  # [cell, the table and each of its derivatives, node]
    tops: Array
    grid: Grid
    nodes: Array  # those of the grid that the tables hold


def _normal(terms: Array, lines: Array, variances: Array, step: float) -> tuple[Array, Array]:
    """Weights [draw, node] on one axis, less a factor [draw] that comes too.

    A node's distance from a draw's mean is linear: `lines` [draw, term] by `terms` [term, node].
    """
    sds = np.maximum(np.sqrt(variances), LEAST_SD * step)
    exponents = (lines / sds[:, None]) @ terms
    np.square(exponents, out=exponents)
    series = None
    if (sds <= LEAST_SD * step).any():
        excess = np.minimum(variances / sds**2 - 1, 0.0)[:, None] / 2
        powers = (hermite_series(0, N_TERMS)[0] @ (excess ** np.arange(N_TERMS + 1)).T)[..., None]
        series = powers[-1] * exponents
        for power in powers[-2:0:-1]:
            series += power
            series *= exponents
        series += powers[0]
    weights = exp_in_place(exponents, -0.5)
    if series is not None:
        weights *= series
    return weights, step / np.sqrt(2 * np.pi) / sds


def _weights(
    grid: Grid, nodes: Array, means: Array, covariances: Array, lead: int
) -> Iterator[tuple[Array, Array]]:
    """Batches of draws, with weights: the `lead` axis's normal, times the other's given it."""
    other, first, ones = 1 - lead, covariances[:, lead, lead], np.ones(len(means))
    slopes = covariances[:, 0, 1] / np.maximum(first, 1e-300)
    rest = np.maximum(covariances[:, other, other] - slopes * covariances[:, 0, 1], 0.0)
    of_lead = np.column_stack([-means[:, lead], ones])
    of_other = np.column_stack([slopes * means[:, lead] - means[:, other], -slopes, ones])
    lines = np.unravel_index(nodes, grid.shape)[lead]
    terms = np.vstack([np.ones(len(nodes)), grid.nodes()[[lead, other]][:, nodes]])
    of_lines = np.stack([np.ones(grid.shape[lead]), grid.axes[lead]])
    along, factors = _normal(of_lines, of_lead, first, grid.step[lead])
    along *= factors[:, None]
    # Narrow normals take more work, so they share their batches.
    order, size = np.argsort(rest), max(BATCH // len(nodes), LEAST_IN_BATCH)
    for some in (order[start : start + size] for start in range(0, len(order), size)):
        if not grid.step[other]:
            yield some, along[some].take(lines, axis=1)
            continue
        across, factors = _normal(terms, of_other[some], rest[some], grid.step[other])
        across *= (along[some] * factors[:, None]).take(lines, axis=1)
        yield some, across


def _sums(alike: _Alike, means: Array, covariances: Array) -> Array:
    """[draw, table]: of the tables against each draw's normal."""
    grid, tables = alike.grid, stacked(alike.tables)
    first, second = covariances[:, 0, 0], covariances[:, 1, 1]
    is_steep = np.abs(covariances[:, 0, 1]) * grid.step[0] > STEEPEST * first * grid.step[1]
    leads = is_steep & (second * grid.step[0] ** 2 > first * grid.step[1] ** 2)
    sums = np.empty((len(means), len(tables)))
    for draws in members(leads):
        lead = int(leads[draws[0]])
        for some, weights in _weights(grid, alike.nodes, means[draws], covariances[draws], lead):
            sums[draws[some]] = weights @ tables.T
    return sums


def _within_reach(tables: Array, grid: Grid, mean: Array, factor: Array) -> Array:
    """The nodes at which any table has some posterior, under this normal."""
    joint = tables * GridNormal(grid, mean[None], factor, 0, smoothed=True).density
    return np.flatnonzero(~(joint < NEGLIGIBLE * joint.sum(axis=1, keepdims=True)).all(axis=0))


def _means(problem: Problem, values: Array, cells: Array, coordinates: Array) -> Array:
    """[draw, cell, coordinate]"""
    acts = problem.coordinate_of[:, None] == coordinates
    columns = problem.covariates[cells, :, None] * acts
    return np.tensordot(values[:, : len(acts)], columns, (1, 1))


def _expanded(sums: Array, moves: Array) -> Array:
    """[order, draw, cell]: the log of sums [draw, cell, table] to first and to second order.

    The moves are [draw, cell, shared coordinate].
    """
    # Interpolation can end under 0 where a likelihood is negligible.
    is_positive, size = sums[..., 0] > 0, moves.shape[2]
    totals = np.where(is_positive, sums[..., 0], np.inf)
    ratios = sums[..., 1:] / totals[..., None]
    first = np.vecdot(ratios[..., :size], moves)
    change = first - first**2 / 2
    for number, (a, b) in enumerate(combinations_with_replacement(range(size), 2), size):
        change += ratios[..., number] * moves[..., a] * moves[..., b] * (0.5 if a == b else 1.0)
    return np.asarray(np.log(np.abs(sums[..., 0]) + 1e-300) + np.stack([first, change]))


def _of_cells(rule: Tables, anchor: Array, values: Array, alike: _Alike) -> Array:
    """[order, draw, cell]"""
    problem, cells = rule.problem, alike.cells
    factors = values[:, len(problem.coordinate_of) :].reshape(len(values), problem.n_effects, -1)
    factors = rule.structure.unit_effects @ factors
    means = _means(problem, values, cells[:1], np.arange(problem.n_coordinates))[:, 0]
    means = means @ rule.structure.to_axes.T
    sums = _sums(alike, means, factors @ factors.swapaxes(1, 2))
    moves = _means(problem, values - anchor, cells, problem.shared)
    log_lik = alike.tops + _expanded(sums.reshape(*moves.shape[:2], -1), moves)
    if careless := problem.careless:
        odds = _means(problem, values, cells, np.array([careless.coordinate]))[..., 0] ** 2
        log_lik = np.logaddexp(log_lik, np.log(odds) + careless.log_lik[cells]) - np.log1p(odds)
    return np.asarray(log_lik)


def by_products(rule: Tables, anchor: Array, values: Array) -> tuple[Array, Array, Array]:
    """The log-likelihood [draw] on the anchor's rule, and two measures of doubt in it.

    They are the size of the terms that it omits, and the most by which anyone's log-likelihood has
    fallen from the anchor's. It is NaN too far from the anchor.
    """
    problem, prior = rule.problem, rule.structure.prior(anchor)
    on_axes = problem.covariates[:, rule.structure.between]
    kinds = distinct_rows(on_axes.T, problem.n_cells)[0]
    widest = prior.unit_factor * np.exp(widening(problem, anchor, values).max())
    # Narrow normals are interpolated, and that reaches further than they do.
    is_narrow = are_narrow(problem, anchor[None]).all()
    total, omitted, falls = np.zeros((3, len(values)))
    for panel in (panel for block in rule.blocks for panel in block.panels):
        table = table_of(rule.structure, panel, prior, derivatives=len(problem.shared) > 0)
        a, b = np.triu_indices(table.first.shape[1])
        second = table.second + table.first[:, a] * table.first[:, b]
        tables = np.concatenate([np.ones_like(table.values[:, None]), table.first, second], 1)
        tables *= table.values[:, None]
        for rows in members(kinds[panel.cells]):
            cells, size = panel.cells[rows], max(MOST_SUMS // (len(rows) * tables.shape[1]), 1)
            mean, nodes = prior.unit_means[cells[0]], np.arange(panel.grid.size)
            if not is_narrow:
                nodes = _within_reach(table.values[rows], panel.grid, mean, widest)
            own = _Alike(cells, tables[rows][..., nodes], table.tops[rows], panel.grid, nodes)
            at_anchor = _of_cells(rule, anchor, anchor[None], own)[1]
            for draws in (slice(start, start + size) for start in range(0, len(values), size)):
                first, second = _of_cells(rule, anchor, values[draws], own)
                bends = np.abs(second - first)
                is_far = bends.max(axis=1) > MOST_BEND
                total[draws] += np.where(is_far, np.nan, second @ problem.counts[cells])
                omitted[draws] += (bends * np.sqrt(bends)) @ problem.counts[cells]
                falls[draws] = np.maximum(falls[draws], (at_anchor - second).max(axis=1))
    return total, omitted, falls
