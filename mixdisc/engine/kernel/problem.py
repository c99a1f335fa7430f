"""What the engine is asked to maximise.

A row has a few *parameters*, such as a logit or a log rate. Within a *cell* each is a sum of
*coordinates* times their loadings on the row's trial type. A cell's coordinates are

    c = (covariates * coefficients, summed per coordinate) + its random effects,

and the effects act on the first `n_random` of them. A *unit* is a person, and has one cell or
several. Each effect belongs to a *level*, which divides a unit's cells into groups that share its
value. The effects are L u, with u standard normal, and L links only effects of one level.

A row's log density is a sum of *statistics* of its outcome times *terms* that depend on its
parameters. So equal trials add up, and people who are alike in everything are one counted unit.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixdisc.engine.arrays import Array, distinct_rows, runs_of
from mixdisc.engine.kernel.jets import Value
from mixdisc.engine.kernel.trials import SharedTrials, Trials

Terms = Callable[[Sequence[Value], Mapping[str, Array]], Sequence[Value]]
# (a cell's sums, its number of rows, the parameters) -> its log-likelihood
Pooling = Callable[[Sequence[Value], Array, Sequence[Value]], Value]


@dataclass(frozen=True)
class Density:
    terms: Terms
    # With this, `terms` gives the terms of several sums, one sum after the other.
    pooling: Pooling | None = None


@dataclass(frozen=True, eq=False)
class Careless:
    """A second class of cells; see `mixdisc.engine.integrate.careless`."""

    coordinate: int  # the root of the odds on it
    log_lik: Array  # [cell]: of its answers in that class


@dataclass(frozen=True)
class Ceiling:
    """A search does not take any cell's mean of this coordinate past the height."""

    coordinate: int
    height: float
    unit: float  # a notable change there


@dataclass(frozen=True)
class Slant:
    """Likelihoods change little along about this line, so grids follow it."""

    coordinate: int  # the only one of its parameter
    slope: float  # of that coordinate on the first, which is random


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Which cells share which random effects."""

    unit_of_cell: Array  # in rising order
    groups: Array  # [level, cell]: the cell's group, numbered from 0 within its unit
    level_of: Array  # [effect]
    coordinate_of: Array  # [effect]

    @cached_property
    def sizes(self) -> Array:
        """Each unit's number of cells."""
        return np.bincount(self.unit_of_cell)

    @cached_property
    def first_cells(self) -> Array:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    @cached_property
    def place_of_cell(self) -> Array:
        """Each cell's number within its unit."""
        return np.asarray(np.arange(len(self.unit_of_cell)) - self.first_cells[self.unit_of_cell])

    def cells_of(self, units: Array) -> Array:
        return runs_of(self.first_cells[units], self.sizes[units])


@dataclass(frozen=True, eq=False)
class Problem:
    density: Density
    density_on_grids: Density  # the same to 1e-7 a trial, and quicker at many nodes
    constants: Mapping[str, Array]  # [type], handed to their terms
    loadings: Array  # [type, coordinate]
    parameter_of: Array  # [coordinate]
    n_parameters: int
    trials: Trials
    hierarchy: Hierarchy
    counts: Array  # [unit]
    covariates: Array  # [cell, coefficient]
    coordinate_of: Array  # [coefficient]
    scales: Array  # [random coordinate]: the size of a notable change in it
    # The optimiser's vector theta is well scaled. The *values*, which are the coefficients and then
    # the rows of L, are origin + basis @ theta. A column left out of the basis pins that direction.
    origin: Array
    basis: Array
    careless: Careless | None = None
    ceiling: Ceiling | None = None
    normal_posterior: bool = False
    one_peak: bool = False  # whether every posterior is known to have only one
    has_ridges: bool = False  # curved ones, along the last random coordinate
    slant: Slant | None = None
    has_cliffs: bool = False  # near-vertical ones, across the first random coordinate
    # A shared coordinate that acts through its square, as an SD does.
    spread_like: int | None = None

    @property
    def n_units(self) -> int:
        return len(self.counts)

    @property
    def n_cells(self) -> int:
        return len(self.covariates)

    @property
    def is_nested(self) -> bool:
        return self.n_cells > self.n_units

    @property
    def n_coordinates(self) -> int:
        return len(self.parameter_of)

    @property
    def n_random(self) -> int:
        return len(self.scales)

    @property
    def n_effects(self) -> int:
        return len(self.hierarchy.level_of)

    @cached_property
    def shared(self) -> Array:
        """The coordinates, other than the random ones, on which a cell's likelihood depends."""
        unused = self.careless.coordinate if self.careless else -1
        others = np.arange(self.n_random, self.n_coordinates)
        return np.asarray(others[others != unused])

    @cached_property
    def acts_on_shared(self) -> Array:
        """[coefficient]"""
        return np.asarray((self.coordinate_of[:, None] == self.shared).any(axis=1))

    @cached_property
    def shared_basis(self) -> Array:
        """[coefficient of a shared coordinate, theta]"""
        return np.asarray(self.basis[: len(self.acts_on_shared)][self.acts_on_shared])

    @cached_property
    def is_intercept(self) -> Array:
        return np.asarray((self.loadings == 1).all(axis=0))

    @cached_property
    def coordinates_by_parameter(self) -> list[Array]:
        numbers = range(self.n_parameters)
        return [np.flatnonzero(self.parameter_of == number) for number in numbers]

    def values(self, theta: Array) -> Array:
        return np.asarray(self.origin + self.basis @ theta)

    def split(self, values: Array) -> tuple[Array, Array]:
        """The coefficients and the factor L."""
        n_fixed = len(self.coordinate_of)
        return values[:n_fixed], values[n_fixed:].reshape(self.n_effects, self.n_effects)

    @cached_property
    def cell_counts(self) -> Array:
        return np.asarray(self.counts[self.hierarchy.unit_of_cell])

    def past_ceiling(self, values: Array) -> tuple[Array, Array]:
        """How far the cells' means exceed it, where they do, and those means' slopes."""
        if self.ceiling is None:
            return np.empty(0), np.empty((0, len(values)))
        own = np.flatnonzero(self.coordinate_of == self.ceiling.coordinate)
        excess = (self.covariates[:, own] @ values[own] - self.ceiling.height) / self.ceiling.unit
        past = np.flatnonzero(excess > 0)
        slopes = np.zeros((len(past), len(values)))
        slopes[:, own] = self.covariates[np.ix_(past, own)] / self.ceiling.unit
        return excess[past], slopes

    def means(self, coefficients: Array) -> Array:
        """Each cell's mean coordinates [cell, coordinate]."""
        spread = np.zeros((len(coefficients), self.n_coordinates))
        spread[np.arange(len(coefficients)), self.coordinate_of] = coefficients
        return np.asarray(self.covariates @ spread)


def merged(trials: Trials, covariates: Array) -> tuple[Trials, Array, Array]:
    """For people of one cell each, make those who are alike one unit.

    Returns the units' trials, each person's unit, and one person of each unit.
    """
    if not isinstance(trials, SharedTrials):
        return trials, np.arange(len(covariates)), np.arange(len(covariates))
    rows = np.ascontiguousarray(trials.statistics).reshape(len(covariates), -1)
    answers = rows.view(f"V{rows[0].nbytes}").ravel().astype(object)
    unit_of, examples = distinct_rows([answers, *covariates.T], len(covariates))
    return SharedTrials(trials.statistics[examples]), unit_of, examples
