"""Posterior summaries of any function of a cell's coordinates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from mixdisc.engine.arrays import Array, distinct_rows
from mixdisc.engine.integrate.interface import Integrator, MovingNodes, Nodes
from mixdisc.engine.integrate.sampling import rules
from mixdisc.engine.kernel.problem import Problem

Function = Callable[[Sequence[Array]], Array]

# A quantity that is undefined over more of the posterior than this has no mean.
MAX_UNDEFINED = 0.01
# Of a forward difference, in inputs whose notable change is about 1.
STEP = 1e-6
# A smaller chance that a cell is careless moves none of its summaries.
LEAST_CHANCE = 1e-7
# The population's few summaries take a rule of this level, on this many cells at a time.
POPULATION_LEVEL, RUN = 2, 500


@dataclass(frozen=True)
class Summary:
    """Each array is [cell, target]."""

    mean: Array
    variance: Array
    third_moment: Array
    sensitivity: Array  # [cell, target, value]: the derivative of the mean, or 0 if not asked for
    careless: Array  # [cell]: the chance of that class


def _evaluated(nodes: Nodes, function: Function, maps: Array) -> tuple[Array, Array]:
    """Values [group, cell, node] and slopes [group, cell, direction, node].

    `maps` is [group, cell, input, coordinate], with a length of 1 where all are alike.
    """
    size = nodes.random.shape[1]
    run = 1 if maps[..., 1:size].any() else nodes.run
    inputs = maps[..., :size] @ nodes.random[:, None, :, ::run]
    points = list(np.moveaxis(inputs + maps[..., size:] @ nodes.fixed[:, None, :, None], 2, 0))
    values = function(points)
    moves = maps @ nodes.directions if isinstance(nodes, MovingNodes) else maps[..., :0]
    slopes = np.zeros((*values.shape[:2], moves.shape[3], values.shape[2]))
    for number in np.flatnonzero(moves.any(axis=(0, 1, 3))):
        moved = function([x + STEP if i == number else x for i, x in enumerate(points)])
        slope = np.nan_to_num((moved - values) / STEP, posinf=0.0, neginf=0.0)
        slopes += moves[:, :, number, :, None] * slope[:, :, None]
    return np.repeat(values, run, axis=-1), np.repeat(slopes, run, axis=-1)


def _summarised(
    posteriors: Iterable[Nodes], n_values: int, function: Function, maps: Array
) -> Summary:
    mean, variance, third = np.zeros((3, *maps.shape[:2]))
    sensitivity, careless = np.zeros((*maps.shape[:2], n_values)), np.zeros(len(maps))
    for nodes in posteriors:
        careless[nodes.cells] = np.clip(1 - nodes.attentive, 0.0, 1.0)
        cells, groups = nodes.cells, nodes.weights.shape[:2]
        for target, own in enumerate(maps[cells].swapaxes(0, 1)):
            is_alike = np.abs(own - own[0]).max() < 1e-12
            own = own[None, :1] if is_alike else own.reshape(*groups, *own.shape[1:])
            outcomes, slopes = _evaluated(nodes, function, own)
            defined = np.isfinite(outcomes)
            outcomes = np.where(defined, outcomes, 0.0)
            share = 1.0 if defined.all() else nodes.average(defined)
            centre = nodes.average(outcomes) / share
            deviations = outcomes - centre.reshape(*groups, 1)
            if not defined.all():
                deviations *= defined
            squares = deviations * deviations
            mean[cells, target] = np.where(share > 1 - MAX_UNDEFINED, centre, np.nan)
            variance[cells, target] = np.maximum(nodes.average(squares), 0.0)
            third[cells, target] = nodes.average(squares * deviations)
            if isinstance(nodes, MovingNodes):
                sensitivity[cells, target] = nodes.sensitivity(deviations, slopes)
    return Summary(mean, variance, third, sensitivity, careless)


def _moved_with_means(
    problem: Problem, cells: Array, weights: Array, _: Array, slopes: Array
) -> Array:
    slopes = np.vecdot(slopes[:, 0], weights)
    moved = np.zeros((len(cells), len(problem.origin)))
    by_coefficient = slopes[:, problem.coordinate_of] * problem.covariates[cells]
    moved[:, : len(problem.coordinate_of)] = by_coefficient
    return moved


def _population(problem: Problem, values: Array, cells: Array) -> Iterator[MovingNodes]:
    """What is known of some cells' coordinates if their answers say nothing."""
    coefficients, factor = problem.split(values)
    size, means = problem.n_random, problem.means(coefficients)
    spread = (np.arange(size)[:, None] == problem.hierarchy.coordinate_of) @ factor
    offsets, shares = np.zeros((0, 1)), np.ones(1)
    if size:
        variances, axes = np.linalg.eigh(spread @ spread.T)
        rule = rules.quasi_random(size, 0, POPULATION_LEVEL, 0)
        offsets = axes * np.sqrt(np.maximum(variances, 0.0)) @ rule.nodes
        shares = special.softmax(rule.log_weights - (rule.nodes**2).sum(axis=0) / 2)
    for run in (cells[start : start + RUN] for start in range(0, len(cells), RUN)):
        yield MovingNodes(
            cells=run,
            random=means[run, :size, None] + offsets,
            fixed=means[run, size:],
            weights=np.broadcast_to(shares, (len(run), 1, len(shares))),
            run=1,
            attentive=np.zeros(len(run)),
            directions=np.eye(problem.n_coordinates),
            sensitivity=partial(_moved_with_means, problem, run, shares),
        )


def _in_population(
    problem: Problem, values: Array, function: Function, maps: Array, cells: Array
) -> Summary:
    """Of these cells, which are summarised once where they are alike. It is 0 for the others."""
    columns = np.hstack([problem.covariates[cells], maps.reshape(len(maps), -1)[cells]])
    kinds, examples = distinct_rows(columns.T[(columns != columns[:1]).any(axis=0)], len(cells))
    found = _summarised(_population(problem, values, cells[examples]), len(values), function, maps)
    for part in vars(found).values():
        part[cells] = part[cells[examples][kinds]]
    return found


def summarise(
    integrator: Integrator, values: Array, function: Function, maps: Array, *, moving: bool = True
) -> Summary:
    """Summarise `function(maps @ coordinates)`, with maps [cell, target, input, coordinate].

    As far as a cell may be careless, it is known only as well as the population is.
    Only if `moving` are the sensitivities found, which takes most of the time.
    """
    posteriors = integrator.moving_posteriors if moving else integrator.posteriors
    own = _summarised(posteriors(values), len(values), function, maps)
    if not integrator.problem.careless:
        return own
    doubted = own.careless > LEAST_CHANCE
    other = _in_population(integrator.problem, values, function, maps, np.flatnonzero(doubted))
    chance = (own.careless * doubted)[:, None]
    mean = own.mean + chance * (other.mean - own.mean)
    variance, third, sensitivity = map(np.zeros_like, (mean, mean, own.sensitivity))
    for share, each in ((1 - chance, own), (chance, other)):
        gap = each.mean - mean
        variance += share * (each.variance + gap**2)
        third += share * (each.third_moment + 3 * each.variance * gap + gap**3)
        sensitivity += share[..., None] * each.sensitivity
    return Summary(mean, variance, third, sensitivity, own.careless)
