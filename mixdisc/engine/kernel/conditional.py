"""The log-likelihood of cells given their coordinates, at many nodes at once.

Arrays run over [group, cell, ..., node]. The cells of a group share its nodes and trial types,
so their sums over trials are one matrix product. A cell with its own nodes is a group of one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.kernel.jets import Jet, Value
from mixdisc.engine.kernel.problem import Density, Problem
from mixdisc.engine.kernel.trials import BLOCK, runs

NOTHING = np.empty(0, dtype=np.intp)


def parameters_at(problem: Problem, loadings: Array, random: Array, fixed: Array) -> list[Array]:
    """Each parameter [group, trial, node], for loadings [group, trial, coordinate].

    The leading coordinates are `random` [group, coordinate, node], and the others are `fixed`
    [group, coordinate]. A parameter keeps the smallest shape that broadcasts.
    """
    n_random, parameters = random.shape[1], []
    for own in problem.coordinates_by_parameter:
        parts = []
        for values, columns, skipped in (
            (random, own[own < n_random], 0),
            (fixed[..., None], own[own >= n_random], n_random),
        ):
            if len(columns) == 1 and problem.is_intercept[columns[0]]:
                parts.append(values[:, columns - skipped])
            elif len(columns):
                parts.append(loadings[..., columns] @ values[:, columns - skipped])
        parameters.append(sum(parts[1:], parts[0]) if parts else np.zeros((1, 1, 1)))
    return parameters


def _plain(array: Array) -> Value:
    """A lone number as such, since arithmetic on arrays takes ten times as long."""
    return array.flat[0] if array.size == 1 else array


@lru_cache(maxsize=1024)
def _broadcast(shape: tuple[int, ...], others: frozenset[tuple[int, ...]]) -> tuple[int, ...]:
    return np.broadcast_shapes(shape, *others)


class _Terms:
    """One term [group, trial, *nodes] for each statistic, or None where it is zero."""

    def __init__(self, parts: Sequence[Value], shape: tuple[int, ...]) -> None:
        """`shape` is that of the trials. Sums vary over only the nodes that the terms do."""
        self._parts = {number: part for number, part in enumerate(parts) if part is not None}
        shapes = frozenset([getattr(part, "shape", ()) for part in self._parts.values()])
        self._shape = _broadcast(shape, shapes)
        self._is_whole = shapes == {self._shape}

    def _stacked(self) -> Array:
        stacked = np.empty((self._shape[0], len(self._parts), *self._shape[1:]))
        for number, part in enumerate(self._parts.values()):
            stacked[:, number] = part
        return stacked.reshape(len(stacked), len(self._parts) * self._shape[1], -1)

    def sums(self, weights: Array) -> Array:
        """[group, row, *nodes], for weights [group, row, statistic, trial]."""
        (n_groups, n_trials, *nodes), rows = self._shape, weights.shape[:2]
        if not self._parts:
            return np.zeros((*rows, *nodes))
        if not self._is_whole or (len(self._parts) > 1 and rows[1] > n_trials):
            if len(self._parts) < weights.shape[2]:
                weights = weights[:, :, list(self._parts)]
            return np.asarray((weights.reshape(*rows, -1) @ self._stacked()).reshape(*rows, *nodes))
        # With few rows, copying the terms into one matrix would cost more than it saves.
        # So would widening single terms, whose own rounding is as large as their sum's.
        first, *others = (
            weights[:, :, number].astype(np.result_type(part, np.float32), copy=False)
            @ part.reshape(n_groups, n_trials, -1)
            for number, part in self._parts.items()
        )
        return np.asarray(sum(others, first).reshape(*rows, *nodes), dtype=float)


class _Sum:
    """A sum over trials of statistics times terms, with its derivatives by some coordinates."""

    def __init__(
        self,
        terms: Sequence[Value],
        shape: tuple[int, ...],
        owners: list[int],
        loadings: Array | None,
    ) -> None:
        """`owners` and `loadings` [group, varied, trial] are those of the varied coordinates.

        Intercepts need no loadings.
        """
        jets = [term if isinstance(term, Jet) else Jet(term, {}, {}) for term in terms]
        self._loadings = loadings
        inputs = {j for jet in jets for j in jet.first}
        self._positions = {j: [a for a, own in enumerate(owners) if own == j] for j in inputs}
        self._value = _Terms([jet.value for jet in jets], shape)
        self._first = {
            j: _Terms([jet.first.get(j) for jet in jets], shape) for j in self._positions
        }
        self._second = {
            pair: _Terms([jet.second.get(pair) for jet in jets], shape)
            for pair in {pair for jet in jets for pair in jet.second}
        }

    def _contract(
        self, statistics: Array, terms: _Terms, sets: Sequence[tuple[int, ...]]
    ) -> list[Array]:
        """Sums over trials, weighted by the product of each set of coordinates' loadings."""
        if self._loadings is None:
            return [terms.sums(statistics)] * len(sets)
        weighted = statistics[:, :, None] * self._loadings[:, sets].prod(axis=2)[:, None, :, None]
        n_groups, n_cells, n_sums = weighted.shape[:3]
        sums = terms.sums(weighted.reshape(n_groups, n_cells * n_sums, *weighted.shape[3:]))
        return [sums[:, number::n_sums] for number in range(n_sums)]

    def over(self, statistics: Array) -> Jet:
        """Its parts are [group, cell, *nodes], and its inputs are the varied coordinates."""
        first: dict[int, Value] = {}
        second: dict[tuple[int, int], Value] = {}
        for j, terms in self._first.items():
            own = self._positions[j]
            sums = self._contract(statistics, terms, [(a,) for a in own])
            first.update(zip(own, sums, strict=True))
        for (i, j), terms in self._second.items():
            both = product(self._positions[i], self._positions[j])
            pairs = sorted({(min(pair), max(pair)) for pair in both})
            sums = self._contract(statistics, terms, pairs)
            second.update(zip(pairs, sums, strict=True))
        return Jet(self._value.sums(statistics), first, second)


class Conditional:
    """The terms of some trial types at some nodes, ready to meet any cell's statistics."""

    def __init__(
        self,
        problem: Problem,
        density: Density,
        types: Array,
        parameters: Sequence[Array],
        varied: Array,
    ) -> None:
        """`types` is [group, trial], and `parameters` broadcast to [group, trial, *nodes].

        `varied` lists the coordinates by which derivatives are taken.
        """
        self._pooling, self._parameters = density.pooling, parameters
        self._owners = problem.parameter_of[varied].tolist()
        by_trial = types[(..., *[None] * (parameters[0].ndim - 2))]
        inputs = [
            Jet.input(x, j) if j in self._owners else x
            for j, x in enumerate(map(_plain, parameters))
        ]
        constants = {name: values[by_trial] for name, values in problem.constants.items()}
        terms, size = density.terms(inputs, constants), problem.trials.totals.shape[1]
        loadings = None
        if not problem.is_intercept[varied].all():
            loadings = problem.loadings[types[:, None], varied[:, None]]
        self._sums = [
            _Sum(terms[start : start + size], by_trial.shape, self._owners, loadings)
            for start in range(0, len(terms), size)
        ]

    @classmethod
    def at(
        cls, problem: Problem, types: Array, random: Array, fixed: Array, varied: Array
    ) -> Conditional:
        """At coordinates as `parameters_at` takes them."""
        parameters = parameters_at(problem, problem.loadings[types], random, fixed)
        return cls(problem, problem.density, types, parameters, varied)

    def _of_cells(self, number: int) -> Value:
        """A parameter [group, 1, *nodes], supposing that it is the same on all a cell's trials."""
        value = _plain(self._parameters[number][:, :1])
        return Jet.input(value, self._owners.index(number)) if number in self._owners else value

    def log_lik(self, statistics: Array) -> Jet:
        """Parts broadcast to [group, cell, *nodes], from [group, cell, statistic, trial]."""
        sums = [each.over(statistics) for each in self._sums]
        if self._pooling is None:
            return sums[0]
        parameters = [self._of_cells(number) for number in range(len(self._parameters))]
        n_rows = statistics[:, :, 0].sum(axis=2)[(..., *[None] * (self._parameters[0].ndim - 2))]
        is_even = (n_rows == n_rows.flat[0]).all()
        pooled: Jet = self._pooling(sums, n_rows.flat[0] if is_even else n_rows, parameters)
        return pooled


def at_own_nodes(
    problem: Problem, cells: Array, random: Array, fixed: Array, varied: Array
) -> tuple[Array, Array, Array]:
    """Each cell's log-likelihood, gradient and Hessian [cell, ..., node] at nodes of its own."""
    size, n_nodes = len(varied), random.shape[2]
    value, gradient = np.empty((len(cells), n_nodes)), np.zeros((len(cells), size, n_nodes))
    hessian = np.zeros((len(cells), size, size, n_nodes))
    trials = problem.trials.compact
    for rows in runs(trials, cells, n_nodes):
        types, statistics = trials.own(cells[rows])
        width = max(1, BLOCK // types.shape[1])
        for nodes in (slice(start, start + width) for start in range(0, n_nodes, width)):
            conditional = Conditional.at(
                problem, types, random[rows, :, nodes], fixed[rows], varied
            )
            found = conditional.log_lik(statistics[:, None])
            value[rows, nodes] = found.value[:, 0]
            for a, slope in found.first.items():
                gradient[rows, a, nodes] = slope[:, 0]
            for (a, b), bend in found.second.items():
                hessian[rows, a, b, nodes] = hessian[rows, b, a, nodes] = bend[:, 0]
    return value, gradient, hessian


def at_points(
    problem: Problem, cells: Array, coordinates: Array, varied: Array
) -> tuple[Array, Array, Array]:
    """Each cell's log-likelihood, gradient and Hessian at one point [cell, coordinate] each."""
    no_nodes = np.empty((len(cells), 0, 1))
    value, gradient, hessian = at_own_nodes(problem, cells, no_nodes, coordinates, varied)
    return value[:, 0], gradient[..., 0], hessian[..., 0]
