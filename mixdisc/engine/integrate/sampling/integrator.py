"""The integrator on nodes around each unit's mode. Each unit climbs its own ladder of rules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mixdisc.engine.arrays import Array, members
from mixdisc.engine.integrate.careless import classes_at
from mixdisc.engine.integrate.interface import Derivatives, MovingNodes, Nodes, joined
from mixdisc.engine.integrate.sampling import rules
from mixdisc.engine.integrate.sampling.bending import bent
from mixdisc.engine.integrate.sampling.derivatives import Changes, Scores
from mixdisc.engine.integrate.sampling.joint import Joint, Pattern, patterns_of
from mixdisc.engine.integrate.sampling.placement import (
    Layout,
    Placement,
    by_curvature,
    natural_axes,
    with_skew,
)
from mixdisc.engine.integrate.sampling.two_peaks import TwoPeaks, highest_two
from mixdisc.engine.kernel.conditional import NOTHING
from mixdisc.engine.kernel.problem import Problem

# A mode is found to this in log density: roughly to lay a rule on, and fully for an exact rule.
ROUGHLY, FULLY = 1e-3, 1e-14
# On a ridge the lowest levels can miss the same thin tail, and so agree.
FIRST_LEVEL_ON_RIDGES = 2
# A unit's nodes times its trials, and times its derivatives, stay under these. They bound the time
# and the memory that any pattern of answers can take.
MOST_EVALUATIONS, MOST_DERIVATIVES = 4e7, 6e6
# Units are taken in runs whose arrays hold about this many numbers.
RUN = 400_000


@dataclass(frozen=True)
class _Sample:
    """Some units of one pattern on their nodes."""

    joint: Joint
    rows: Array
    nodes: Array  # [unit, entry, node]
    weights: Array  # [unit, node]
    log_lik: Array  # if they attend
    shares: Array  # the chance of that
    gradient: Array
    hessian: Array

    @property
    def units(self) -> Array:
        return np.asarray(self.joint.pattern.units[self.rows])

    def by_cell(self) -> Nodes:
        cells = self.joint.pattern.cells[self.rows]
        weights = np.repeat(self.weights, cells.shape[1], axis=0)[:, None]
        coordinates = self.joint.coordinates(self.rows, self.nodes)
        return Nodes(cells.ravel(), *coordinates, weights, 1, self.shares.repeat(cells.shape[1]))


@dataclass(frozen=True, eq=False)
class Sampling:
    problem: Problem
    patterns: list[Pattern]
    starts: Array  # [peak, unit, entry]: where the search for each begins; NaN without a second
    levels: Array  # [unit]
    # The layouts at the values last asked for, which rules with the same starts share.
    _placed: dict[bytes, list[tuple[Joint, Layout, Array]]] = field(default_factory=dict)

    keeps_finer = True

    @classmethod
    def first(cls, problem: Problem) -> Sampling:
        patterns = patterns_of(problem)
        starts = np.zeros((2, problem.n_units, max(pattern.size for pattern in patterns)))
        starts[1] = np.nan
        levels = np.full(problem.n_units, FIRST_LEVEL_ON_RIDGES * problem.has_ridges)
        return cls(problem, patterns, starts, levels)

    @classmethod
    def from_layout(cls, problem: Problem, layout: Mapping[str, Array]) -> Sampling:
        return cls(problem, patterns_of(problem), layout["starts"], layout["levels"])

    @property
    def _is_exact(self) -> bool:
        return self.problem.normal_posterior or not self.problem.n_random

    @property
    def accuracy(self) -> float:
        return max(0.05, 1e-3 * float(self.problem.counts.sum()))

    @property
    def unit_accuracy(self) -> float:
        return 0.0 if self._is_exact else 2e-2

    @cached_property
    def _variants(self) -> Array:
        """A variant of the rule for each unit, so that their errors do not add up.

        It follows from the unit's own outcomes, and so not from the order of the rows.
        """
        totals = np.bincount(self.problem.hierarchy.unit_of_cell, self.problem.trials.totals[:, 1])
        return np.asarray(np.rint(1009.37 * totals) % rules.N_VARIANTS, dtype=np.intp)

    def _at_modes(self, joint: Joint, starts: Array) -> Placement:
        if not joint.pattern.size:
            return Placement(starts, np.empty((len(starts), 0, 0)), None)
        peaks = joint.modes(starts, FULLY if self._is_exact else ROUGHLY)
        return by_curvature(peaks.points, peaks.hessians)

    def _layouts(self, values: Array) -> Iterator[tuple[Joint, Layout, Array]]:
        """Each with the rows of its pattern that it serves."""
        for pattern in self.patterns:
            joint, rows = Joint(self.problem, pattern, values), np.arange(len(pattern.units))
            first, second = self.starts[:, pattern.units, : pattern.size]
            plain = self._at_modes(joint, first)
            is_alone = pattern.cells.shape[1] == 1 and pattern.rank == pattern.size
            if self._is_exact:
                yield joint, plain, rows
            elif self.problem.has_ridges and is_alone:
                # SciPy's splines are slow to import, and few fits need them.
                from mixdisc.engine.integrate.sampling.ridges import follow_ridge

                yield joint, follow_ridge(joint, plain), rows
            else:
                has_two = np.isfinite(second[:, 0])
                highest = self._shaped(joint, rows, plain)
                yield joint, highest, rows[~has_two]
                if has_two.any():
                    other = self._at_modes(joint, np.where(has_two[:, None], second, first))
                    layouts = highest, self._shaped(joint, rows[has_two], other)
                    yield joint, TwoPeaks((plain, other), layouts), rows[has_two]

    def _shaped(self, joint: Joint, rows: Array, modes: Placement) -> Layout:
        natural = natural_axes(self.problem, joint.pattern)
        if joint.pattern.views is not None:
            return bent(joint, rows, modes, natural)
        return with_skew(joint, modes, natural)

    def _rules(self, pattern: Pattern, rows: Array) -> Iterator[tuple[Array, rules.Rule]]:
        if self._is_exact:
            yield rows, rules.of_degree_five(pattern.size)
            return
        kinds = (self.levels * rules.N_VARIANTS + self._variants)[pattern.units[rows]]
        family = rules.quasi_random if pattern.views is None else rules.nearly_normal
        for own in members(kinds):
            level, variant = divmod(int(kinds[own[0]]), rules.N_VARIANTS)
            yield rows[own], family(pattern.rank, pattern.size - pattern.rank, level, variant)

    def _samples(
        self, values: Array, varied: Array, units: Array | None = None
    ) -> Iterator[_Sample]:
        placed, classes = self._placed.get(values.tobytes()), classes_at(self.problem, values)
        if placed is None:
            placed = list(self._layouts(values))
            self._placed.clear()
            self._placed[values.tobytes()] = placed
        for joint, layout, served in placed:
            pattern = joint.pattern
            wanted = served if units is None else served[np.isin(pattern.units[served], units)]
            width = pattern.cells.shape[1] * (1 + len(varied)) ** 2 + pattern.size
            for rows, rule in self._rules(pattern, wanted) if len(wanted) else ():
                size = max(1, RUN // (width * (len(rule.log_weights) + pattern.size**2)))
                for run in (rows[start : start + size] for start in range(0, len(rows), size)):
                    nodes, log_weights = layout.lay(rule, run)
                    density, gradient, hessian = joint.at(run, nodes, varied)
                    density += log_weights - pattern.size * np.log(2 * np.pi) / 2
                    tops = density.max(axis=1, keepdims=True)
                    # exp is slow where it underflows, and so small a weight is as good as none.
                    weights = rule.signs * np.exp(np.maximum(density - tops, -600.0))
                    totals = weights.sum(axis=1, keepdims=True)
                    log_lik = (tops + np.log(totals))[:, 0]
                    shares, weights = classes.shares(pattern.units[run], log_lik), weights / totals
                    yield _Sample(joint, run, nodes, weights, log_lik, shares, gradient, hessian)

    def _scored(self, values: Array) -> Iterator[tuple[_Sample, Scores]]:
        changes = None
        for sample in self._samples(values, np.arange(self.problem.n_coordinates)):
            if changes is None or changes.joint is not sample.joint:
                changes = Changes(sample.joint)
            yield (
                sample,
                Scores(changes, sample.rows, sample.nodes, sample.weights, sample.gradient),
            )

    def log_lik(self, values: Array, units: Array) -> Array:
        log_lik = np.empty(self.problem.n_units)
        for sample in self._samples(values, NOTHING, units):
            log_lik[sample.units] = sample.log_lik
        return classes_at(self.problem, values).log_lik(units, log_lik[units])

    def derivatives(self, values: Array) -> Derivatives:
        parts = (
            (sample.units, scores.derivatives(sample.log_lik, sample.hessian, sample.shares))
            for sample, scores in self._scored(values)
        )
        return classes_at(self.problem, values).derivatives(joined(self.problem, parts))

    def _for_moments(self, values: Array) -> Sampling:
        """A posterior's spread rests on its tails, and needs more nodes than its mass does."""
        return self if self._is_exact else self.refined(values, np.arange(self.problem.n_units))[0]

    def posteriors(self, values: Array) -> Iterator[Nodes]:
        samples = self._for_moments(values)._samples(values, NOTHING)
        return (sample.by_cell() for sample in samples)

    def moving_posteriors(self, values: Array) -> Iterator[MovingNodes]:
        directions = np.eye(self.problem.n_coordinates)
        for sample, scores in self._for_moments(values)._scored(values):
            yield MovingNodes(
                **vars(sample.by_cell()), directions=directions, sensitivity=scores.sensitivity
            )

    def adapted(self, values: Array) -> Sampling:
        starts = self.starts.copy()
        for pattern in self.patterns:
            joint, own = Joint(self.problem, pattern, values), (pattern.units, slice(pattern.size))
            if pattern.cells.shape[1] > 1 and not self.problem.one_peak:
                starts[:, *own] = highest_two(joint, starts[:, *own], ROUGHLY)
            else:
                starts[0, *own] = np.nan_to_num(self._at_modes(joint, starts[0, *own]).centres)
        levels = np.full_like(self.levels, FIRST_LEVEL_ON_RIDGES * self.problem.has_ridges)
        return Sampling(self.problem, self.patterns, starts, levels)

    def serves(self, values: Array) -> bool:
        # The nodes are laid afresh around the modes at any values.
        return True

    def has_turned(self, before: Array, after: Array) -> bool:
        return False

    def widened(self, values: Array, unit_log_lik: Array) -> Sampling:
        return self

    def refined(self, values: Array, units: Array) -> tuple[Sampling, Array]:
        problem, has_room = self.problem, np.zeros(self.problem.n_units, dtype=bool)
        for pattern in self.patterns:
            n_nodes = rules.n_nodes(pattern.rank, self.levels[pattern.units] + 1)
            n_trials = problem.trials.compact.lengths[pattern.cells].sum(axis=1)
            width = pattern.cells.shape[1] * problem.n_coordinates**2 + pattern.together.sum()
            fits = (n_nodes * n_trials < MOST_EVALUATIONS) & (n_nodes * width < MOST_DERIVATIVES)
            # Every unit gets one refinement, without which its error would be unknown.
            has_room[pattern.units] = fits | (
                self.levels[pattern.units] <= FIRST_LEVEL_ON_RIDGES * problem.has_ridges
            )
        levels, units = self.levels.copy(), units[has_room[units]]
        levels[units] += 1
        return replace(self, levels=levels), units

    def taking(self, finer: Sampling, units: Array) -> Sampling:
        levels = self.levels.copy()
        levels[units] = finer.levels[units]
        return replace(self, levels=levels)

    def carried_to(self, problem: Problem, units: Array, values: Array) -> Sampling:
        patterns = patterns_of(problem)
        size = max(pattern.size for pattern in patterns)
        return Sampling(problem, patterns, self.starts[:, units, :size], self.levels[units])

    def layout(self) -> Mapping[str, Array]:
        return {"starts": self.starts, "levels": self.levels}
