"""From posterior weights on a grid to the window and the steps that each posterior needs."""

from __future__ import annotations

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.tables.grids import Grid, Windows
from mixdisc.engine.integrate.tables.normal import LEAST_SD, Frame

# The trapezoid rule errs by 2 exp(-2 pi^2 / RESOLVING^2) on a normal, with this step in its SDs.
RESOLVING = 1.3
# Interpolation needs steps of these parts of the likelihood's width. A unit's normal is summed at
# one point, on a dozen nodes whatever their step, so there the finer one costs little.
CELL_SHARE, UNIT_SHARE = 0.65, 0.45
# A posterior narrower than a step looks like a point, so steps shrink by at most this at a time.
MOST_SHRINKAGE = 4.0
# A likelihood that looks flat may still bend within a notable change, so steps stay a part of one.
LONGEST_STEP = 0.25
# Even against a wide normal, a step of more notable changes than this could pass over a bend.
LONGEST_SUMMING_STEP = 2.0
# At a cliff, a node's neighbours' product is under this share of its own square. A cliff counts as
# this bend in log-likelihood.
CLIFF, CLIFF_BEND = 0.04, 12.0
# Cells that agree still stray from their units by up to this many squared SDs.
USUAL_STRAYING = 4.0
# For those that do not, windows reach at most this much deeper, in logs.
DEEPEST_SURVEY = 60.0


def _steps(precisions: Array, spread: Array, frame: Frame, scales: Array, is_last: bool) -> Array:
    """The steps at which a likelihood can be summed against a normal in this frame.

    Where the normal is too narrow for that, the step is a share of the likelihood's own width.
    """
    (lead, other), variances = frame.order, frame.variances
    if not is_last and scales[1]:
        # A blur sums a ridge only as far as its normal reaches along the first axis.
        slanting = precisions[:, 1] / (1 + precisions[:, 0] * variances[0])
        spread = (spread**-2 + slanting) ** -0.5
    # A line of the sheared grid crosses the likelihood along both axes.
    precisions[:, lead] += frame.slope**2 / (1 / precisions[:, other] + variances[other])
    widths = (precisions + 1 / variances) ** -0.5
    widths[:, 1] = np.maximum(widths[:, 1], spread)
    summing = np.minimum(RESOLVING * widths, np.sqrt(variances) / LEAST_SD)
    summing, own = np.minimum(summing, LONGEST_SUMMING_STEP * scales), precisions**-0.5
    if not is_last:
        own[:, 1] = np.maximum(own[:, 1], spread)
    share = UNIT_SHARE if is_last else CELL_SHARE
    return np.maximum(summing, np.minimum(share * own, LONGEST_STEP * scales))


def overstatement(gaps: Array, steps: Array, frame: Frame) -> Array:
    """[cell]: about twice the log-likelihood that it gains when a narrow normal is drawn wide.

    That lets a cell which conflicts with the others stray from its unit, by `gaps` on this frame's
    axes. It may then seem to peak far from where it does.
    """
    drawn = np.maximum((LEAST_SD * steps[:, frame.order]) ** 2, 1e-300)
    added = np.clip(1 - frame.variances[frame.order] / drawn, 0.0, 1.0)
    return np.asarray(np.maximum((gaps**2 / drawn * added).sum(axis=1) - USUAL_STRAYING, 0.0))


class Surveyor:
    """Measures posteriors grid by grid, and then says what all of them need.

    `tail` is the mass that may lie beyond each side of a window, before a step of margin is added.
    Within its grid, each row's window reaches its `depth` further, in logs.
    `is_last` says that the posteriors are those of units' integrals, and not of blurs.
    """

    def __init__(self, tail: float, depths: Array, scales: Array, *, is_last: bool) -> None:
        self._scales, self._tail, self._is_last, n_rows = scales, tail, is_last, len(depths)
        self._tails = tail * np.exp(-np.minimum(depths, DEEPEST_SURVEY))[:, None]
        self._by_lead: dict[int, tuple[Frame, list[Array]]] = {}
        self._grids = np.zeros((n_rows, 3, 2))  # low, step and shape
        # [axis, row, ...]. For each side, the nodes in the tail, and the mass on the last two.
        self._in_tails, self._edges = np.zeros((2, n_rows, 2)), np.zeros((2, n_rows, 4))
        # The mass off the edges, and its sums of the likelihood's ratio, as it is and up to CLIFF.
        self._bends = np.ones((2, n_rows, 3))
        self._overlaps = np.zeros(n_rows)

    @property
    def steps(self) -> Array:
        return self._grids[:, 1]

    def add(self, rows: Array, weights: Array, values: Array, grid: Grid, frame: Frame) -> None:
        """Posteriors [row, node] of likelihoods with these values, under this frame's normal."""
        self._by_lead.setdefault(frame.lead, (frame, []))[1].append(rows)
        self._grids[rows] = grid.low, grid.step, grid.shape
        (n_lines, n_across), bends, tails = grid.shape, np.empty((3, len(rows))), self._tails[rows]
        for axis in (0, 1) if grid.step.all() else np.flatnonzero(grid.step):
            if axis:
                margin = np.ones(n_lines) @ weights.reshape(-1, n_lines, n_across)
                overlaps = np.vecdot(margin[:, 1:], margin[:, :-1]) / np.vecdot(margin, margin)
                self._overlaps[rows] = overlaps
            else:
                margin = (weights.reshape(-1, n_across) @ np.ones(n_across)).reshape(-1, n_lines)
            below = margin.cumsum(axis=1)
            self._in_tails[axis, rows, 0] = (below < tails).sum(axis=1)
            self._in_tails[axis, rows, 1] = (margin[:, ::-1].cumsum(axis=1) < tails).sum(axis=1)
            self._edges[axis, rows] = margin[:, [0, -1, 1, -2]]
            # For a normal the ratio is exp(-step^2 / variance) at every node, however coarse.
            stride = 1 if axis else n_across
            rises = values[:, stride:] / values[:, :-stride]
            ratios, inner = rises[:, stride:] / rises[:, :-stride], weights[:, stride:-stride]
            bends[0] = below[:, -1] - (
                weights[:, 0] + weights[:, -1] if axis else margin[:, 0] + margin[:, -1]
            )
            for row, falling_cap in enumerate((1.0, CLIFF), 1):
                np.vecdot(np.minimum(ratios, falling_cap, out=ratios), inner, out=bends[row])
            self._bends[axis, rows] = bends.T

    def _reach(self, sizes: Array) -> Array:
        """[axis, row, side]: where each window begins, in steps inward from the last node."""
        edge, inner = self._edges[..., :2], self._edges[..., 2:]
        # Past the edge the mass goes on falling as it does there; if it rises, the grid doubles.
        beyond = np.log(edge / self._tail) / np.maximum(np.log(inner / edge), 1e-9)
        beyond = np.clip(beyond, 0.0, sizes.T[..., None])
        return np.where(self._in_tails > 0, self._in_tails, -beyond) - 1

    def _precisions(self) -> Array:
        """[row, axis]: the log-likelihood's curvature, on average over the posterior."""
        mean, capped = (self._bends[..., 1:] / self._bends[..., :1]).T
        at_cliffs = 1 - capped / CLIFF
        # A plateau between cliffs has little curvature, and yet its width needs many nodes.
        bends = np.maximum(-np.log(np.clip(mean, 1e-30, 1.0)), CLIFF_BEND * at_cliffs)
        return np.where(self.steps > 0, bends / self.steps**2, 0.0)

    @np.errstate(divide="ignore", invalid="ignore")
    def needs(self) -> tuple[Windows, Array]:
        """Each posterior's window, and its mass at the edges of its grid."""
        low, steps, sizes = self._grids.swapaxes(0, 1)
        high, (below, above) = low + steps * (sizes - 1), self._reach(sizes).T
        is_used = steps > 0
        needed = Windows(
            np.where(is_used, low + steps * below, 0.0),
            np.where(is_used, high - steps * above, 0.0),
            np.zeros_like(steps),
        )
        # With each line along the first axis resolved, only the lines' sums need be along the
        # second. That spares a thin, slanting ridge most of its nodes.
        spread = np.where(is_used[:, 1], steps[:, 1] / np.sqrt(-4 * np.log(self._overlaps)), 0.0)
        precisions = self._precisions()
        for frame, parts in self._by_lead.values():
            rows = np.concatenate(parts)
            own = _steps(precisions[rows], spread[rows], frame, self._scales, self._is_last)
            needed.step[rows] = np.maximum(own, steps[rows] / MOST_SHRINKAGE)
        needed.step[~is_used] = 0.0
        lost = ~np.isfinite(needed.low + needed.high + needed.step).all(axis=1)
        needed[lost] = Windows(low, high, steps)[lost]
        return needed, self._edges[..., :2].sum(axis=(0, 2))
