"""Tables: the likelihood of some cells at every node of a grid.

A table depends on the shared coordinates alone. So it is kept, and serves every step in the means
and the covariances, and every summary afterwards.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mixdisc.engine.arrays import Array, distinct_rows, members, stacked
from mixdisc.engine.integrate.tables.grids import DEEPEST, Grid, exp_in_place
from mixdisc.engine.integrate.tables.structure import Prior, Structure
from mixdisc.engine.kernel.conditional import NOTHING, Conditional
from mixdisc.engine.kernel.jets import Value
from mixdisc.engine.kernel.problem import Density, Problem
from mixdisc.engine.kernel.trials import runs

# One cell's part in a matrix product costs this share of evaluating the terms in it.
PRODUCT_COST = 1 / 50
# The terms that are evaluated at one time: enough to outweigh the calls that they take.
CHUNK = 400_000
# The numbers that are kept in tables, over all fits. Those used longest ago go first.
MOST_KEPT = 16_000_000


@dataclass(frozen=True, eq=False)
class Panel:
    """Cells that share a grid, and an offset from their units' means."""

    cells: Array
    grid: Grid


@dataclass(frozen=True)
class Table:
    """Arrays are [cell, ..., node]. The derivatives are by the shared coordinates."""

    inputs: Array  # [cell, shift and shared coordinate]
    tops: Array  # [cell]: the log-likelihood at a value of 1
    values: Array
    first: Array  # of the log-likelihood
    second: Array  # likewise, for each pair of the upper triangle

    @property
    def size(self) -> int:
        return self.values.size + self.first.size + self.second.size

    def with_slopes(self, n_slopes: int) -> Array:
        """[cell, 1 + slope, node]: the values, and then all their first derivatives or none."""
        if not n_slopes:
            return self.values[:, None]
        tables = np.empty((len(self.values), 1 + n_slopes, self.values.shape[1]))
        tables[:, 0] = self.values
        np.multiply(self.first, self.values[:, None], out=tables[:, 1:])
        return tables

    def __getitem__(self, rows: Array) -> Table:
        return Table(*(part[rows] for part in vars(self).values()))


class _Store(threading.local):
    def __init__(self) -> None:
        self.tables: WeakKeyDictionary[Panel, Table] = WeakKeyDictionary()
        self._size = 0  # an upper bound, since a table goes with its panel

    def keep(self, panel: Panel, table: Table) -> None:
        self.tables[panel] = table
        self._size += table.size
        if self._size > MOST_KEPT:
            self._size = sum(kept.size for kept in self.tables.values())
            for oldest in list(self.tables):
                if self._size > 0.8 * MOST_KEPT:
                    self._size -= self.tables.pop(oldest).size


_STORE = _Store()


def _parameters(
    structure: Structure, types: Array, axes: list[Array], inputs: Array
) -> list[Array]:
    """Each parameter [group, trial, line, node], in the smallest shape that broadcasts."""
    problem = structure.problem
    if (inputs == inputs[0]).all():
        inputs = inputs[:1]
    by_group = inputs.T[:, :, None, None, None]
    random = [by_group[0] + axes[0][:, None], by_group[1] + axes[1]]
    if problem.n_random == 2 and (shear := structure.from_axes[1, 0]):
        random[1] = random[1] + shear * random[0]
    coordinates = [*random[: problem.n_random], *by_group[2:]]

    def part(number: int) -> Array:
        if problem.is_intercept[number]:
            return np.asarray(coordinates[number])
        return np.asarray(problem.loadings[types[..., None, None], number] * coordinates[number])

    # The smallest parts are added first.
    by_parameter = (list(map(part, own[::-1])) for own in problem.coordinates_by_parameter)
    return [sum(own[1:], own[0]) if own else np.zeros((1, 1, 1, 1)) for own in by_parameter]


def _density(structure: Structure) -> Density:
    """For grids that move with a shared coordinate, its derivatives follow the nodes."""
    problem = structure.problem
    density, slant = problem.density_on_grids, problem.slant
    if slant is None or slant.coordinate < problem.n_random:
        return density
    first, shared = problem.parameter_of[[0, slant.coordinate]]

    def terms(parameters: Sequence[Value], constants: Mapping[str, Array]) -> Sequence[Value]:
        moved = list(parameters)
        moved[first] = (
            parameters[first] + parameters[shared] * structure.from_axes[0, slant.coordinate]
        )
        return density.terms(moved, constants)

    return replace(density, terms=terms)


def _groups(
    problem: Problem, cells: Array, inputs: Array, n_nodes: int
) -> Iterator[tuple[Array | slice, Array, Array, Array]]:
    """Rows, with their types, their statistics by group and their groups' inputs."""
    own, apart = problem.trials.compact, np.ones(len(cells), dtype=bool)
    alike: list[Any] = [slice(None)]
    if (inputs != inputs[0]).any():
        alike = members(distinct_rows(inputs.T, len(cells))[0])
    for rows in alike:
        if len(some := cells[rows]) > 1:
            met = problem.trials.met(some)
            if len(met) * (1 + PRODUCT_COST * len(some)) < own.lengths[some].sum():
                apart[rows] = False
                yield rows, met[None], problem.trials.common(some, met)[None], inputs[rows][:1]
    for run in runs(own, cells[apart], n_nodes, CHUNK) if apart.any() else ():
        rows = np.flatnonzero(apart)[run]
        types, statistics = own.own(cells[rows])
        yield rows, types, statistics[:, None], inputs[rows]


def _tabulated(structure: Structure, panel: Panel, inputs: Array, varied: Array) -> Table:
    (lines, across), size, n_cells = panel.grid.axes, len(varied), len(panel.cells)
    problem, density = structure.problem, _density(structure)
    pairs = list(combinations_with_replacement(range(size), 2))
    values = np.empty((n_cells, *panel.grid.shape))
    first, second = (np.empty((n_cells, n, *panel.grid.shape)) for n in (size, len(pairs)))
    for rows, types, statistics, own in _groups(problem, panel.cells, inputs, panel.grid.size):
        width = max(1, CHUNK // (len(own) * types.shape[1] * len(across)))
        for some in (slice(start, start + width) for start in range(0, len(lines), width)):
            parameters = _parameters(structure, types, [lines[some], across], own)
            conditional = Conditional(problem, density, types, parameters, varied)
            found = conditional.log_lik(statistics)
            values[rows, some] = stacked(found.value)
            # A coordinate that the likelihood does not read has no slope.
            for a in range(size):
                first[rows, a, some] = stacked(found.first[a]) if a in found.first else 0.0
            for number, ab in enumerate(pairs):
                second[rows, number, some] = stacked(found.second[ab]) if ab in found.second else 0
    values, first, second = (
        x.reshape(*x.shape[:-2], panel.grid.size) for x in (values, first, second)
    )
    tops = values.max(axis=1)
    values -= tops[:, None]
    return Table(inputs, tops, exp_in_place(values), first, second)


def _extrapolated(problem: Problem, table: Table, inputs: Array) -> Table:
    """At nearby shared coordinates, by the second-order series of each node's log-likelihood."""
    moves = (inputs - table.inputs)[:, 2 + problem.shared - problem.n_random]
    a, b = np.triu_indices(moves.shape[1])
    pairs = moves[:, a] * moves[:, b] * np.where(a == b, 0.5, 1.0)
    change = (moves[:, None] @ table.first + pairs[:, None] @ table.second)[:, 0]
    # A node at the floor has the slopes of a far deeper one, which must not lift it into sight.
    np.exp(np.clip(change, DEEPEST / 2, -DEEPEST / 2, out=change), out=change)
    change *= table.values
    return Table(inputs, table.tops, change, table.first[:, :0], table.second[:, :0])


def table_of(structure: Structure, panel: Panel, prior: Prior, *, derivatives: bool) -> Table:
    inputs = prior.inputs[panel.cells]
    if prior.around is not None and not derivatives:
        near = replace(prior, shared=prior.around, around=None)
        made = table_of(structure, panel, near, derivatives=True)
        return _extrapolated(structure.problem, made, inputs)
    varied = structure.problem.shared if derivatives else NOTHING
    table = _STORE.tables.pop(panel, None)
    if table is None or table.first.shape[1] < len(varied) or (table.inputs != inputs).any():
        table = _tabulated(structure, panel, inputs, varied)
    _STORE.keep(panel, table)
    return table


def part_of(panel: Panel, rows: Array, cells: Array, *, with_table: bool) -> Panel:
    """A panel whose `cells` copy some rows of another."""
    part = Panel(cells, panel.grid)
    if with_table and (whole := _STORE.tables.get(panel)) is not None:
        _STORE.keep(part, whole[rows])
    return part
