"""A second class of cells, whose answers have a likelihood that no parameter moves.

With odds r^2 on that class, a cell's likelihood is (L + K) / (1 + r^2), where K is r^2 times the
class's own. An integrator takes the part of a unit's likelihood in which some cell attends. The
rest, the product of the Ks, needs no integral, and is added here.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.interface import Derivatives
from mixdisc.engine.kernel.problem import Careless, Problem

# Derivatives divide by the root of the odds, so it stays this far from 0.
LEAST_ROOT = 1e-7


class OneClass:
    """Every cell attends."""

    def shares(self, units: Array, log_lik: Array) -> Array:
        """The chance that some cell of each unit attends, from the integrator's part."""
        return np.ones(len(units))

    def log_lik(self, units: Array, log_lik: Array) -> Array:
        return log_lik

    def derivatives(self, found: Derivatives) -> Derivatives:
        """`found.hessian` has each unit weighted by its share already."""
        return found


class TwoClasses(OneClass):
    def __init__(self, problem: Problem, careless: Careless, values: Array) -> None:
        self._problem, self._firsts = problem, problem.hierarchy.first_cells
        self._own = np.flatnonzero(problem.coordinate_of == careless.coordinate)
        roots = problem.covariates[:, self._own] @ values[self._own]
        self.roots = np.copysign(np.maximum(np.abs(roots), LEAST_ROOT), roots)
        self.by_root = 2 / self.roots  # the slope of the log of each cell's K
        self.log_weights = np.log(self.roots**2) + careless.log_lik  # of each cell's K
        self.all_careless = np.add.reduceat(self.log_weights, self._firsts)
        self._log_totals = np.add.reduceat(np.log1p(self.roots**2), self._firsts)

    def shares(self, units: Array, log_lik: Array) -> Array:
        return np.asarray(special.expit(log_lik - self.all_careless[units]))

    def log_lik(self, units: Array, log_lik: Array) -> Array:
        mixed = np.logaddexp(log_lik, self.all_careless[units])
        return np.asarray(mixed - self._log_totals[units])

    def derivatives(self, found: Derivatives) -> Derivatives:
        problem, own, roots = self._problem, self._own, self.roots
        units, columns = np.arange(problem.n_units), problem.covariates[:, own]
        shares = self.shares(units, found.unit_log_lik)
        others = self.shares(units, 2 * self.all_careless - found.unit_log_lik)
        of_careless = np.add.reduceat(columns * self.by_root[:, None], self._firsts)
        of_totals = np.add.reduceat(columns * (2 * roots / (1 + roots**2))[:, None], self._firsts)
        scores, gaps = found.scores * shares[:, None], found.scores.copy()
        scores[:, own] += others[:, None] * of_careless - of_totals
        gaps[:, own] -= of_careless
        hessian = found.hessian + gaps.T * (problem.counts * shares * others) @ gaps
        bends = others[problem.hierarchy.unit_of_cell] / roots**2
        bends += (1 - roots**2) / (1 + roots**2) ** 2
        hessian[np.ix_(own, own)] -= 2 * columns.T * (problem.cell_counts * bends) @ columns
        return Derivatives(self.log_lik(units, found.unit_log_lik), hessian, scores)


def classes_at(problem: Problem, values: Array) -> OneClass:
    return TwoClasses(problem, problem.careless, values) if problem.careless else OneClass()
