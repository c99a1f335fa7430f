"""Every person's own maximum of the likelihood, found for all of them at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mixdisc.engine.arrays import Array, distinct_rows
from mixdisc.engine.kernel.conditional import NOTHING, at_points
from mixdisc.engine.kernel.peaks import climb
from mixdisc.engine.kernel.trials import runs
from mixdisc.fitting.unpooled.squares import squares_at
from mixdisc.fitting.unpooled.starts import scanned_starts
from mixdisc.models.design.design import Design
from mixdisc.models.families import PERFECT
from mixdisc.models.parameters import RATE, SHAPE

MAX_STEPS, MAX_ROUNDS = 80, 6
# The gain at which a search stops: in log-likelihood, and in half the sum of squares.
TOLERANCE, SQUARES_TOLERANCE = 1e-10, 1e-13
# Where a search runs off to a limit, the curvature dies away with the gain.
FLAT = 1e5
# On the way to some limits the gain dies away too slowly for that. Such a search has settled
# once a whole round of steps adds less than this to the log-likelihood.
SETTLED = 1e-3
WAYPOINTS = (0.1, 0.5)
# A start is not tried if its sum of squares is this many times that of the best start.
WORSE = 2.5
# Past this residual SD, or this share of their variance, a person gets a second, finer search.
ERRATIC, UNEXPLAINED = 0.09, 0.25


@dataclass(frozen=True)
class Optima:
    """Arrays with a row for each unit."""

    coordinates: Array  # [unit, coordinate]
    log_lik: Array  # for least squares, at a residual SD of `outcome_spread`
    converged: Array
    is_perfect: Array  # its dispersion ran to zero
    axes: Array  # [unit, coordinate, axis]: unit steps that are uncorrelated
    # [unit, axis]: infinite along a limit; NaN where the person's trials do not define the axis.
    variances: Array


def outcome_spread(design: Design) -> float:
    """The outcome's natural size: 1 for a proportion."""
    return 1.0 if design.response.curve is not None else float(design.outcome.std()) or 1.0


def is_least_squares(design: Design, free: Array) -> bool:
    """Whether one residual SD serves a person's rows, so that it can be left out of the search."""
    effects = [design.coordinates[number] for number in free]
    noise = [effect.parts for effect in effects if effect.parameter in design.response.dispersions]
    return design.response.distribution.is_normal and noise == [()]


def _bases(design: Design, varied: Array) -> tuple[Array, Array]:
    """Each unit's map from well-scaled steps to coordinates, and a projector on its idle steps."""
    problem = design.unscaled
    gram = np.empty((problem.n_units, len(varied), len(varied)))
    for units in runs(problem.trials, np.arange(problem.n_units), 1):
        types, statistics = problem.trials.own(units)
        loadings = problem.loadings[:, varied][types]
        shares = statistics[:, :1] / statistics[:, :1].sum(axis=2, keepdims=True)
        gram[units] = (loadings.swapaxes(1, 2) * shares) @ loadings
    # Most people met the same trials as others did.
    kinds, examples = distinct_rows(gram.reshape(len(gram), -1).T, len(gram))
    gram, owners = gram[examples], problem.parameter_of[varied]
    lengths = np.sqrt(np.einsum("uaa->ua", gram))
    lengths[lengths == 0] = 1.0
    gram *= (owners[:, None] == owners) / (lengths[:, :, None] * lengths[:, None])
    sizes, axes = np.linalg.eigh(gram)
    idle = sizes < 1e-13
    root = (axes / np.sqrt(np.where(idle, 1.0, sizes))[:, None]) @ axes.swapaxes(1, 2)
    scales = np.ones(problem.n_parameters)
    if design.response.curve is None and not design.response.is_choice:
        scales[0] = outcome_spread(design)
    elif "slope" in design.response.named:
        longest = design.types[design.data.cost].max() or 1.0
        scales[design.response.parameters.index("slope")] = 1 / longest
    projector = (axes * idle[:, None]) @ axes.swapaxes(1, 2)
    return (root * (scales[owners] / lengths)[..., None])[kinds], projector[kinds]


def _extremes(design: Design) -> Array:
    """The dispersion's loadings [row, coordinate] on the trials where each is least and most."""
    acts = design.coordinates_on(design.response.dispersions[:1])
    loadings = design.unscaled.loadings * acts
    rows = np.concatenate([loadings[:, acts].argmin(axis=0), loadings[:, acts].argmax(axis=0)])
    return np.asarray(loadings[np.unique(rows)])


def _special_case(design: Design, free: Array) -> Array:
    """The coordinates of a curve with s = 1, no bias and no terms such as the magnitude effect."""
    response, effects = design.response, [design.coordinates[number] for number in free]
    kept = [
        effect.parameter in response.dispersions
        or not (effect.parts or response.describe(effect.parameter).absent_at == "zero")
        for effect in effects
    ]
    has_rate = response.has_rate and any(e.parameter == RATE and not e.parts for e in effects)
    return free[kept] if has_rate else free


class _Search:
    """Newton's method from each unit's starts, in steps that are well scaled for that unit."""

    def __init__(self, design: Design, free: Array) -> None:
        self.design, self.free, self.squares = design, free, is_least_squares(design, free)
        searched = ~design.coordinates_on(design.response.dispersions)[free] | (not self.squares)
        self.varied = free[searched]
        self.spread = outcome_spread(design)
        self.tolerance = SQUARES_TOLERANCE if self.squares else TOLERANCE
        self.bases, self.idle = _bases(design, self.varied)
        self.extremes = _extremes(design)
        # The best point so far of each unit is a step from the start that led to it.
        n_units = design.unscaled.n_units
        self.origins = np.zeros((n_units, len(design.coordinates)))
        self.steps = np.zeros((n_units, len(self.varied)))
        self.values = np.full(n_units, -np.inf)
        self.converged = np.zeros(n_units, dtype=bool)

    def placed(self, units: Array, origins: Array, steps: Array) -> Array:
        coordinates = origins.copy()
        coordinates[:, self.varied] += np.einsum("uab,ub->ua", self.bases[units], steps)
        return coordinates

    def room(self, coordinates: Array) -> Array:
        """How far, in logs, the tightest row's dispersion is from that of a perfect fit."""
        rooms = self.design.response.distribution.room(coordinates @ self.extremes.T, self.spread)
        return np.asarray(rooms.min(axis=1, initial=np.inf))

    def _at(
        self, units: Array, coordinates: Array, varied: Array, expected: bool = False
    ) -> tuple[Array, Array, Array]:
        if self.squares:
            spread = self.spread
            return squares_at(self.design, spread, units, coordinates, varied, expected=expected)
        return at_points(self.design.unscaled, units, coordinates, varied)

    def derivatives(
        self, units: Array, coordinates: Array, *, expected: bool = False
    ) -> tuple[Array, Array, Array]:
        """By the steps. Least squares gives J'J for the `expected` Hessian."""
        value, gradient, hessian = self._at(units, coordinates, self.varied, expected)
        basis = self.bases[units]
        hessian = basis.swapaxes(1, 2) @ hessian @ basis
        return value, np.einsum("ua,uab->ub", gradient, basis), hessian

    def _climb(self, units: Array, origins: Array, steps: Array) -> None:
        """Search from these points, and keep what beats each unit's best."""

        def surfaces(which: Array, points: Array) -> tuple[Array, Array, Array]:
            coordinates = self.placed(units[which], origins[which], points)
            value, gradient, hessian = self.derivatives(units[which], coordinates)
            hessian -= self.idle[units[which]]
            # The likelihood has no bound as a dispersion vanishes, so the search stops short.
            usable = np.isfinite(value + hessian.sum(axis=(1, 2))) & (self.room(coordinates) > 0)
            return np.where(usable, value, np.nan), gradient, hessian

        peaks = climb(
            surfaces,
            steps,
            tolerance=self.tolerance,
            least_curvature=self.tolerance / 10,
            max_steps=MAX_STEPS,
        )
        better = peaks.values > self.values[units] + 1e3 * self.tolerance
        won = units[better]
        self.origins[won], self.steps[won] = origins[better], peaks.points[better]
        self.values[won], self.converged[won] = peaks.values[better], peaks.converged[better]

    def _variance(self, units: Array, values: Array) -> Array:
        """The mean squared residual, over the outcome's size, that least squares has reached."""
        n_obs = self.design.unscaled.trials.totals[units, 0]
        constant = np.log(2 * np.pi * self.spread**2)
        return np.asarray(np.maximum(-2 * values / n_obs - constant, PERFECT**2))

    def _log_lik(self, units: Array) -> Array:
        """Up to a constant; for least squares, at the best residual SD."""
        if not self.squares:
            return np.asarray(self.values[units])
        n_obs = self.design.unscaled.trials.totals[units, 0]
        return np.asarray(-n_obs / 2 * np.log(self._variance(units, self.values[units])))

    def _is_apart(self, units: Array, origins: Array, heights: Array) -> Array:
        """Whether the way from a start to the unit's best point falls anywhere."""
        best = self.placed(units, self.origins[units], self.steps[units])
        on_way = [self._at(units, origins + s * (best - origins), NOTHING)[0] for s in WAYPOINTS]
        rises = np.diff([heights, *on_way, self.values[units]], axis=0)
        return np.asarray(~(rises >= 0).all(axis=0))

    def _try_starts(self, units: Array, *, fine: bool) -> None:
        origins, heights = scanned_starts(self.design, self.free, self.spread, units, fine=fine)
        promising = heights > -np.inf
        if self.squares and not fine:
            variances = self._variance(units[:, None], heights)
            promising &= variances <= WORSE * variances[:, :1]
        # A start on the slope of the peak already found would only climb it again. A curve that
        # can turn into a step has ledges too narrow for that check.
        has_ledges = fine and self.design.coordinates_on([SHAPE])[self.free].any()
        for rank, tried in enumerate(promising.T):
            if self.squares and (fine or rank) and not has_ledges:
                tried[tried] = self._is_apart(
                    units[tried], origins[tried, rank], heights[tried, rank]
                )
            if tried.any():
                self._climb(units[tried], origins[tried, rank], 0 * self.steps[units[tried]])

    def _is_doubtful(self, units: Array) -> Array:
        """Whether a person's points are so erratic or so few that there may be other peaks."""
        n_obs, sums, squares = self.design.unscaled.trials.totals[units].T
        total = squares / n_obs - (sums / n_obs) ** 2
        tolerated = np.minimum(ERRATIC**2, UNEXPLAINED * total)
        is_erratic = self._variance(units, self.values[units]) > tolerated
        return np.asarray(is_erratic | (n_obs < 3 * len(self.varied)))

    def run(self) -> None:
        everyone = np.arange(len(self.values))
        self._try_starts(everyone, fine=False)
        if self.squares and RATE in self.design.response.named:
            self._try_starts(everyone[self._is_doubtful(everyone)], fine=True)
        self._settle()
        if len(core := _special_case(self.design, self.free)) < len(self.free):
            self._reach(_Search(self.design, core))

    def _reach(self, simpler: _Search) -> None:
        """Nobody may end below a special case of the model, which a scan alone cannot ensure."""
        simpler.run()
        units = np.flatnonzero(simpler.values > self.values + 1e3 * self.tolerance)
        if len(units):
            origins = simpler.placed(units, simpler.origins[units], simpler.steps[units])
            self._climb(units, origins, 0 * self.steps[units])
            self._settle()

    def _settle(self) -> None:
        for _ in range(MAX_ROUNDS):
            units = np.flatnonzero(~self.converged)
            if not len(units):
                break
            before = self._log_lik(units)
            self._climb(units, self.origins[units], self.steps[units])
            self.converged[units] |= self._log_lik(units) - before < SETTLED


def find_optima(design: Design, free: Array) -> Optima:
    """Maximise over the `free` coordinates; the others stay at zero."""
    search = _Search(design, free)
    search.run()
    units, steps = np.arange(len(search.values)), search.steps
    coordinates = search.placed(units, search.origins, steps)
    information = -np.nan_to_num(
        search.derivatives(units, coordinates, expected=True)[2], posinf=0, neginf=0
    )
    # Idle steps get a curvature that no other has, so that they stay axes of their own.
    curvatures, turns = np.linalg.eigh(information - np.pi * search.idle)
    variances = np.where(curvatures > FLAT * search.tolerance, 1 / curvatures, np.inf)
    variances[np.einsum("uak,uak->uk", turns, search.idle @ turns) > 0.5] = np.nan
    axes = np.zeros((*coordinates.shape, len(search.varied)))
    axes[:, search.varied] = search.bases @ turns
    is_perfect = search.room(coordinates) < 0.01
    return Optima(coordinates, search.values, search.converged, is_perfect, axes, variances)
