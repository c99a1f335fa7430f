"""A problem seen as two levels: an effect for each unit, and one for each of its cells.

The *axes* of the grids are the two random coordinates, unless the problem has a slant. Between
those two, a slant shears the grids, which saves nodes. With a shared coordinate, it moves them.
Otherwise that coordinate would drag each peak across the nodes, and get very rough derivatives.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixdisc.engine.arrays import Array, distinct_rows
from mixdisc.engine.integrate.careless import OneClass, classes_at
from mixdisc.engine.kernel.problem import Problem

# Each distinct offset of a cell's mean from its unit's needs weights of its own. With more than
# this many for each cell of a unit, as a continuous covariate gives, the tables move instead.
MOST_OFFSETS = 4


@dataclass(frozen=True)
class Prior:
    """Vectors are on the two axes, and each covariance is `factor @ factor.T`."""

    unit_means: Array  # [unit, 2]
    offsets: Array  # [cell, 2]: of a cell's mean from its unit's, as far as the weights carry it
    shifts: Array  # [cell, 2]: the rest of that, by which the cell's table is moved
    shared: Array  # [cell, shared coordinate]
    unit_factor: Array  # [2, effect]
    cell_factor: Array
    classes: OneClass
    # Shared coordinates at which the tables are made, and from which they are then extrapolated.
    around: Array | None = None

    @cached_property
    def inputs(self) -> Array:
        """[cell, shift and shared coordinate]: all that a cell's table depends on."""
        return np.hstack([self.shifts, self.shared])


def suits_tables(problem: Problem) -> bool:
    hierarchy = problem.hierarchy
    by_unit = ~hierarchy.groups.any(axis=1)
    by_cell = (hierarchy.groups == hierarchy.place_of_cell).all(axis=1)
    return 1 <= problem.n_random <= 2 and bool((by_unit | by_cell).all())


def _to_axes(problem: Problem) -> Array:
    """[axis, coordinate]"""
    matrix, slant = np.eye(2, problem.n_coordinates), problem.slant
    matrix[problem.n_random :] = 0.0
    if slant and slant.coordinate < problem.n_random:
        matrix[1, 0] = -slant.slope
    elif slant:
        matrix[0, slant.coordinate] = -1 / slant.slope
    return matrix


class Structure:
    def __init__(self, problem: Problem) -> None:
        self.problem, hierarchy = problem, problem.hierarchy
        self.is_nested = problem.is_nested
        self.scales = np.append(problem.scales, 0.0)[:2]
        self.shared = problem.shared
        self._last: tuple[bytes, Prior | None] = b"", None
        self.to_axes = _to_axes(problem)
        # [coordinate, axis or other coordinate]
        others = np.eye(problem.n_coordinates)[problem.n_random :]
        self.from_axes = np.linalg.inv(np.vstack([self.to_axes[: problem.n_random], others]))
        acts = self.to_axes[:, hierarchy.coordinate_of]
        by_cell = hierarchy.groups[hierarchy.level_of].any(axis=1)
        # [2, effect]: how each effect of a level acts on the axes.
        self.unit_effects, self.cell_effects = acts * ~by_cell, acts * by_cell
        firsts = problem.covariates[hierarchy.first_cells[hierarchy.unit_of_cell]]
        is_on_axes = self.to_axes[:, problem.coordinate_of].any(axis=0)
        self.between = is_on_axes & (problem.covariates == firsts).all(axis=0)
        self.within = is_on_axes & ~self.between
        kinds, examples = distinct_rows(problem.covariates[:, self.within].T, problem.n_cells)
        self.moves_tables = len(examples) > MOST_OFFSETS * hierarchy.sizes.max()
        self.kind_of_cell = 0 * kinds if self.moves_tables else kinds

    @cached_property
    def has_common_terms(self) -> bool:
        """Whether the shared coordinates have so few values that cells can share their terms."""
        problem = self.problem
        columns = problem.covariates[:, problem.acts_on_shared]
        n_sets = len(distinct_rows(columns.T, problem.n_cells)[1])
        return not self.moves_tables and n_sets <= max(problem.n_cells // 8, 1)

    def prior(self, values: Array) -> Prior:
        """A rule's several passes at one point share it."""
        last, prior = self._last
        if prior is None or last != values.tobytes():
            self._last = _, prior = values.tobytes(), self._prior(values.copy())
        return prior

    def _prior(self, values: Array) -> Prior:
        problem, size = self.problem, self.problem.n_random
        coefficients, factor = problem.split(values)
        between = problem.means(coefficients * self.between)[problem.hierarchy.first_cells]
        apart = problem.means(coefficients * self.within) @ self.to_axes.T
        return Prior(
            unit_means=between @ self.to_axes.T,
            offsets=apart * (not self.moves_tables),
            shifts=apart * self.moves_tables,
            shared=problem.means(coefficients * problem.acts_on_shared)[:, size:],
            unit_factor=self.unit_effects @ factor,
            cell_factor=self.cell_effects @ factor,
            classes=classes_at(problem, values),
        )
