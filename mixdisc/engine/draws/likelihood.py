"""Each region of the draws gets a rule of its own, and some draws are integrated again alone.

Those are the ones at each region's rim, where its rule is worst, and any that outweigh the rest.
A draw's log weight is its log-likelihood plus an *offset*, which the caller knows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import special

from mixdisc.engine.arrays import Array, members
from mixdisc.engine.draws.products import by_products
from mixdisc.engine.draws.regions import (
    anchor,
    are_narrow,
    by_width,
    halves,
    places,
    regions,
    rule_for,
    widening,
    with_shared_of,
)
from mixdisc.engine.integrate.interface import Integrator
from mixdisc.engine.integrate.settling import settle
from mixdisc.engine.integrate.tables.integrator import Tables
from mixdisc.engine.kernel.problem import Problem

# So few draws cost less alone than a rule that serves them all.
FEW = 3
# A draw with this many times the mean weight is integrated again.
HEAVY = 15.0
# A draw at a rim may be off by this many times what a fit may be.
AT_RIM = 3.0
# One that is within this share of that is seldom so by luck, and needs no others to confirm it.
BEYOND_LUCK = 0.02
# If one is off by too much, the draws beyond this share of its distance get new regions.
PEELED = 0.7
# Tables with derivatives cost as much as plain ones for this many draws.
LEAST_SHARING = 6
# A nested model's draws share tables within slices of its one shared coefficient, of this many SDs.
SLICE = 0.3
# Pilot draws only shape the proposal, so their tables may be off by this many times as much.
PILOT_LEEWAY = 5.0
# A rule is laid where people are likely. A draw that lowers anyone's log-likelihood by this much
# has them in a steep tail, or off their grid.
STEEP_FALL = 2.5
# Past this fall, errors come and go from draw to draw, so checking a few vouches for no others.
# That begins sooner where a normal is narrow.
DEEP_FALL, DEEP_IF_NARROW = 6.0, 3.5
# A draw that spreads people this much wider, in logs, may move someone past their grid's edge.
MUCH_WIDER = 0.3
# Two rules may make the same error on a normal with an SD under this part of a notable change.
VERY_NARROW = 0.125
# None of that matters in a draw whose weight is this far under the mean, in logs.
LIGHT = -4.0
# One that would be this far under even without its fall is no part of a rim.
WEIGHTLESS = -12.0
# The error is measured at this many draws, chosen by their weights. After each failure it takes
# that many more, so that trying again does not end in a pass by luck.
N_MEASURED = 4
# Only absurd values overflow on a rule of their own, and they are ruled out.
IMPOSSIBLE = -1e100


class Likelihoods:
    """Of some draws' values [draw, value]. `progress` is told of each number of draws done."""

    def __init__(
        self,
        problem: Problem,
        values: Array,
        offsets: Array,
        progress: Callable[[int], object],
        *,
        is_pilot: bool = False,
    ) -> None:
        self._problem, self._values, self._offsets = problem, values, offsets
        self._progress, self._accuracy = progress, 0.0
        self._leeway = PILOT_LEEWAY if is_pilot else 1.0
        self.log_lik, self._is_alone = np.zeros(len(values)), np.zeros(len(values), dtype=bool)
        self._spreads, self._shared = places(problem, values)
        self._points = np.hstack([self._spreads, self._shared])
        self._falls, self._widening = np.zeros((2, len(values)))
        self._deep = np.where(are_narrow(problem, values), DEEP_IF_NARROW, DEEP_FALL)
        self._changes: dict[int, float] = {}
        self._unchecked: list[Array] = []
        self._region_of = np.zeros(len(values), dtype=np.intp)
        for region in regions(self._spreads):
            for rows in by_width(problem, values, region):
                self._evaluate(rows)
        self._redo_heavy()

    @np.errstate(all="ignore")
    def _redo(self, row: int) -> float:
        """Integrate one draw alone. Returns how far off its region's rule was."""
        if self._is_alone[row]:
            return self._changes[row]
        rule, before = settle(self._problem, self._values[row]), self.log_lik[row]
        found = rule.unit_log_lik @ self._problem.counts
        self.log_lik[row] = found if np.isfinite(found) else IMPOSSIBLE
        self._is_alone[row], self._accuracy = True, rule.integrator.accuracy
        self._changes[row] = float(self.log_lik[row] - before)
        return self._changes[row]

    @np.errstate(all="ignore")
    def _on_one_rule(self, rows: Array) -> None:
        problem, values = self._problem, self._values[rows]
        centre, everyone = anchor(problem, values), np.arange(problem.n_units)
        rule = rule_for(problem, centre, values)
        self._widening[rows] = widening(problem, centre, values)
        at_anchor = cache(partial(rule.log_lik, centre, everyone))

        def one_by_one(rule: Integrator, rows: Array) -> None:
            for row in rows:
                own = rule.log_lik(self._values[row], everyone)
                self.log_lik[row] = own @ problem.counts
                self._falls[row] = (at_anchor() - own).max()
                self._progress(1)

        if isinstance(rule, Tables) and not rule.structure.is_nested:
            for part in regions(self._shared[rows]):
                one_by_one(rule, self._by_products(rule, centre, rows[part]))
        elif isinstance(rule, Tables) and self._shared.shape[1] == 1:
            for part in members(self._shared[rows, 0] // SLICE):
                one_by_one(self._extrapolating(rule, rows[part]), rows[part])
        else:
            one_by_one(rule, rows)

    def _by_products(self, rule: Tables, centre: Array, rows: Array) -> Array:
        """With tables at these draws' mean shared coordinates. Returns those too far from it."""
        values = self._values[rows]
        if len(rows) <= LEAST_SHARING:
            return rows
        found = by_products(rule, with_shared_of(self._problem, centre, values), values)
        self.log_lik[rows], omitted, self._falls[rows] = found
        is_far = ~(omitted <= self._leeway * AT_RIM * rule.accuracy) | np.isnan(found[0])
        self._progress(int(np.count_nonzero(~is_far)))
        return np.asarray(rows[is_far])

    def _extrapolating(self, rule: Tables, rows: Array) -> Tables:
        """The rule with one set of tables for these draws, if that is right for the farthest."""
        if len(rows) <= LEAST_SHARING:
            return rule
        shared, everyone = self._shared[rows, 0], np.arange(self._problem.n_units)
        near = replace(rule, around=self._values[rows].mean(axis=0))
        farthest = self._values[rows[np.abs(shared - shared.mean()).argmax()]]
        errors = rule.log_lik(farthest, everyone) - near.log_lik(farthest, everyone)
        error = abs(errors @ self._problem.counts)
        return near if error < self._leeway * AT_RIM * rule.accuracy else rule

    def _evaluate(self, rows: Array) -> None:
        """As one region, from which any draws that it cannot serve are cut."""
        rows = rows[~self._is_alone[rows]]
        if len(rows) <= FEW:
            for row in rows:
                self._redo(row)
            return
        before = np.where(self._region_of[rows] > 0, self.log_lik[rows], np.nan)
        self._on_one_rule(rows)
        self._region_of[rows] = self._region_of.max() + 1
        is_served = np.isfinite(self.log_lik[rows])
        # Two rules that agree have checked each other, unless both may end short of a wide normal.
        is_plain = ~are_narrow(self._problem, self._values[rows], VERY_NARROW)
        is_plain &= self._widening[rows] < MUCH_WIDER
        is_open = is_served & ~(is_plain & (np.abs(self.log_lik[rows] - before) < self._accuracy))
        if is_open.any():
            self._unchecked.append(rows[is_open])
        self._cut(rows[~is_served])

    @property
    def _log_ratios(self) -> Array:
        """Of each weight to their mean."""
        return np.asarray(
            special.log_softmax(self.log_lik + self._offsets) + np.log(len(self._values))
        )

    def _redo_heavy(self) -> None:
        while len(rows := np.flatnonzero((self._log_ratios > np.log(HEAVY)) & ~self._is_alone)):
            self._redo(int(rows[self._log_ratios[rows].argmax()]))

    def _doubted(self, rows: Array, distances: Array, wanted: int) -> Array:
        """Which of a region's draws lie about as far out as one that its rule gets wrong.

        They are checked from the rim inward, until the `wanted` number in a row are right.
        """
        reach, n_right = np.inf, 0
        for place in np.argsort(-distances):
            if n_right == wanted:
                break
            if distances[place] >= reach:
                continue
            change = self._redo(rows[place])
            if abs(change) <= BEYOND_LUCK * AT_RIM * self._accuracy:
                break
            n_right = n_right + 1 if abs(change) <= AT_RIM * self._accuracy else 0
            # An error says little if the draw is light, whether it is corrected or not.
            weight = np.exp(min(self._log_ratios[rows[place]] + max(-change, 0.0), 0.0))
            if not n_right and weight * min(abs(change), 1.0) > self._accuracy:
                reach = PEELED * distances[place]
        return np.asarray(distances >= reach)

    def _check_rims(self) -> None:
        while self._unchecked:
            rows = self._unchecked.pop()
            spreads = self._spreads[rows] - self._spreads[rows].mean(axis=0)
            has_weight = (self._log_ratios + self._falls)[rows] > WEIGHTLESS
            rows, distances = rows[has_weight], np.linalg.norm(spreads[has_weight], axis=1)
            doubted = self._doubted(rows, distances, 1)
            # Such a draw may look light only because it is off by its whole fall.
            doubted |= ((self._falls > self._deep) & (self._log_ratios + self._falls > LIGHT))[rows]
            for strains, most in ((self._falls, STEEP_FALL), (self._widening, MUCH_WIDER)):
                at_risk = ~doubted & (strains[rows] > most) & (self._log_ratios[rows] > LIGHT)
                doubted[at_risk] = self._doubted(rows[at_risk], strains[rows[at_risk]], 3)
            self._cut(rows[doubted])

    def _cut(self, rows: Array) -> None:
        for part in halves(self._points, rows) if len(rows) else ():
            self._evaluate(part)

    def check(self, rng: np.random.Generator) -> float:
        """Mend what is wrong. Returns the root mean square error at some likely draws."""
        size = N_MEASURED
        while True:
            self._check_rims()
            self._redo_heavy()
            rows = rng.choice(len(self._values), size, p=special.softmax(self._log_ratios))
            errors = np.abs([0.0 if self._is_alone[row] else self._redo(row) for row in rows])
            is_wrong = errors > AT_RIM * self._accuracy
            if not is_wrong.any():
                return float(np.sqrt(np.mean(errors**2)))
            for region in np.unique(self._region_of[rows[is_wrong]]):
                self._cut(np.flatnonzero(self._region_of == region))
            size += N_MEASURED
