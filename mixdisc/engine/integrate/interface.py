"""What every way of integrating offers. *Values* are the coefficients and then the rows of L."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.kernel.problem import Problem


@dataclass(frozen=True)
class Derivatives:
    """Of the marginal log-likelihood, by the values."""

    unit_log_lik: Array
    hessian: Array
    scores: Array  # [unit, value]: the gradient for one person of each unit


def joined(problem: Problem, parts: Iterable[tuple[Array, Derivatives]]) -> Derivatives:
    """From the derivatives of some units each."""
    size = len(problem.origin)
    log_lik, scores = np.empty(problem.n_units), np.empty((problem.n_units, size))
    hessian = np.zeros((size, size))
    for units, part in parts:
        log_lik[units], scores[units] = part.unit_log_lik, part.scores
        hessian += part.hessian
    return Derivatives(log_lik, (hessian + hessian.T) / 2, scores)


@dataclass(frozen=True)
class Nodes:
    """Some cells' posteriors, as weights on nodes that the cells of a group share."""

    cells: Array  # [group * cell]
    random: Array  # [group, coordinate, node]
    fixed: Array  # [group, coordinate]
    weights: Array  # [group, cell, node]; they sum to 1, and some may be under 0
    run: int  # how many nodes in a row share their first coordinate
    attentive: Array  # [group * cell]: the chance that it attends, as these posteriors suppose

    def average(self, values: Array) -> Array:
        """Posterior means [group * cell] of values [group, cell, node]."""
        return np.asarray(np.vecdot(self.weights, values).ravel())


@dataclass(frozen=True)
class MovingNodes(Nodes):
    """Posteriors that can also say how they move with the values.

    `sensitivity` takes a function's deviations from its posterior means [group, cell, node], and
    its slopes [group, cell, direction, node] along the `directions`. It gives the
    derivatives of those means [group * cell, value].
    """

    directions: Array  # [coordinate, direction]
    sensitivity: Callable[[Array, Array], Array]


class Integrator(Protocol):
    """A rule for each unit's integral over its random effects. It never changes."""

    @property
    def problem(self) -> Problem: ...

    @property
    def accuracy(self) -> float:
        """The most that the log-likelihood may be off, once the rule is refined."""

    @property
    def unit_accuracy(self) -> float:
        """The same for any one unit; 0 if the rule is exact."""

    @property
    def keeps_finer(self) -> bool:
        """Whether a finer rule, once made, serves even the units that did not need it."""

    def log_lik(self, values: Array, units: Array) -> Array:
        """For one person of each of these units."""

    def derivatives(self, values: Array) -> Derivatives: ...

    def posteriors(self, values: Array) -> Iterator[Nodes]: ...

    def moving_posteriors(self, values: Array) -> Iterator[MovingNodes]: ...

    def adapted(self, values: Array) -> Self:
        """A rough rule that suits the posteriors at these values; this one, if it still does."""

    def serves(self, values: Array) -> bool:
        """Whether a rule that was refined near these values is as accurate at them."""

    def has_turned(self, before: Array, after: Array) -> bool:
        """Whether its nodes have so moved that an error measured before says little after."""

    def widened(self, values: Array, unit_log_lik: Array) -> Self:
        """The rule, with any peak of a posterior that has risen out of its sight; or this one.

        `unit_log_lik` is what it gives as it is.
        """

    def refined(self, values: Array, units: Array) -> tuple[Self, Array]:
        """The rule with about twice the nodes for these units, and those for whom it has room."""

    def taking(self, finer: Self, units: Array) -> Self:
        """The rule with a finer one's nodes for these units."""

    def carried_to(self, problem: Problem, units: Array, values: Array) -> Self | None:
        """The rule, made for these values, for a problem of copies of these units, if possible."""

    def layout(self) -> Mapping[str, Array]:
        """All that is needed to make this very rule again."""
