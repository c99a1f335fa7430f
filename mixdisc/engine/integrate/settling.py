"""The choice of an integrator, and its refinement until a finer rule agrees with it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.interface import Integrator
from mixdisc.engine.integrate.sampling.integrator import Sampling
from mixdisc.engine.integrate.tables.integrator import Tables
from mixdisc.engine.integrate.tables.structure import suits_tables
from mixdisc.engine.kernel.problem import Problem

# A linear model has an exact rule, but its nodes grow with the square of a unit's cells.
MOST_EXACT_CELLS = 12
# The error is measured on the rule before last, so this share of the promise leaves ample room.
BUDGET = 0.9
# Two rules can agree by luck, and an error seldom falls by more than this in one refinement.
FASTEST_FALL = 8.0
# Each refinement about doubles a unit's nodes, so these outlast the bounds on its rule.
MOST_REFINEMENTS = 10


@dataclass(frozen=True, eq=False)
class Settled:
    """A rule that is accurate at some values."""

    integrator: Integrator
    values: Array
    unit_log_lik: Array  # on the finest rule that was tried
    unit_errors: Array  # each one's last change under refinement
    corrections: Array  # what that finest rule adds to this one's
    scores: Array | None = None  # [unit, value]: from where a search took its Hessian

    @property
    def error(self) -> float:
        """Of the sum over people."""
        return _total_error(self.unit_errors, self.integrator.problem.counts)


def _takes_tables(problem: Problem) -> bool:
    is_exact = problem.normal_posterior and problem.hierarchy.sizes.max() <= MOST_EXACT_CELLS
    return suits_tables(problem) and not is_exact


def rough_rule(problem: Problem, values: Array) -> Integrator:
    if _takes_tables(problem):
        return Tables.first(problem, values).adapted(values)
    return Sampling.first(problem).adapted(values)


def _total_error(errors: Array, counts: Array) -> float:
    """Errors of both signs may cancel by luck, so take at least their root sum of squares."""
    weighted = errors * counts
    return float(np.maximum(abs(weighted.sum()), np.sqrt(weighted @ weighted)))


def _too_rough(errors: Array, counts: Array, budget: float, cap: float) -> Array:
    """The fewest units that must improve for the rest to be within the budget and the cap."""
    threshold = cap
    while True:
        rough = ~(np.abs(errors) <= threshold)
        if _total_error(np.where(rough, 0.0, errors), counts) <= budget:
            return rough
        threshold /= 2


def refine(
    integrator: Integrator,
    values: Array,
    unit_log_lik: Array | None = None,
    *,
    keep_finer: bool = False,
) -> Settled:
    """Refine every unit once, and then those whose integrals still change.

    `unit_log_lik` is what the integrator gives as it is, if that is known. With `keep_finer`, even
    the units that were accurate enough take the finer rule.
    """
    counts, units = integrator.problem.counts, np.arange(integrator.problem.n_units)
    log_lik = integrator.log_lik(values, units) if unit_log_lik is None else unit_log_lik.copy()
    own, errors, has_room = log_lik.copy(), np.zeros(len(units)), np.ones(len(units), dtype=bool)
    for _ in range(MOST_REFINEMENTS if integrator.unit_accuracy else 0):
        finer, with_room = integrator.refined(values, units)
        has_room[np.setdiff1d(units, with_room, assume_unique=True)] = False
        present, log_lik[units] = log_lik[units], finer.log_lik(values, units)
        change = log_lik[units] - present
        least = np.nan_to_num(np.abs(errors[units])) / np.where(has_room[units], FASTEST_FALL, 1)
        errors[units] = np.copysign(np.maximum(np.abs(change), least), change)
        rough = _too_rough(errors, counts, BUDGET * integrator.accuracy, integrator.unit_accuracy)
        taken = units if keep_finer or integrator.keeps_finer else units[rough[units]]
        if len(taken):
            integrator, own[taken] = integrator.taking(finer, taken), log_lik[taken]
        if not len(units := np.flatnonzero(rough & has_room)):
            break
    return Settled(integrator, values, log_lik, errors, log_lik - own)


def settle(problem: Problem, values: Array) -> Settled:
    """An accurate rule at given values, which depends on nothing else."""
    with np.errstate(all="ignore"):
        return refine(rough_rule(problem, values), values)


def carried(rule: Settled, problem: Problem, units: Array) -> Settled | None:
    """The rule for another problem, if that one's units have the very answers of these."""
    old = rule.integrator.problem
    totals = old.trials.totals[old.hierarchy.cells_of(units)]
    is_alike = np.array_equal(old.hierarchy.sizes[units], problem.hierarchy.sizes)
    if not is_alike or not np.allclose(totals, problem.trials.totals, rtol=1e-12, atol=0):
        return None
    integrator = rule.integrator.carried_to(problem, units, rule.values)
    if integrator is None:
        return None
    by_unit = (rule.unit_log_lik, rule.unit_errors, rule.corrections)
    return Settled(integrator, rule.values, *(part[units] for part in by_unit))


def layout_of(rule: Settled) -> dict[str, Array]:
    """Plain arrays from which `restored` makes the same rule."""
    by_unit = np.stack([rule.unit_log_lik, rule.unit_errors, rule.corrections])
    scores = {} if rule.scores is None else {"scores": rule.scores}
    return {**rule.integrator.layout(), "by_unit": by_unit, **scores}


def restored(problem: Problem, values: Array, layout: Mapping[str, Array]) -> Settled:
    integrator = (Tables if _takes_tables(problem) else Sampling).from_layout(problem, layout)
    log_lik, errors, corrections = layout["by_unit"]
    return Settled(integrator, values, log_lik, errors, corrections, layout.get("scores"))
