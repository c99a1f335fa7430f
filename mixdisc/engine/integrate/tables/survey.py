"""From posterior weights on a grid to the window and the steps that each posterior needs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.tables.blocks import Block
from mixdisc.engine.integrate.tables.grids import Grid, Windows
from mixdisc.engine.integrate.tables.integral import Integral
from mixdisc.engine.integrate.tables.normal import LEAST_SD, Frame
from mixdisc.engine.integrate.tables.structure import Prior, Structure
from mixdisc.engine.kernel.trials import BLOCK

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
# Margins and smoothing can make a window this many steps too wide on each side.
SLACK = 2.5


@dataclass(frozen=True)
class Survey:
    """For cells and for units: what each needs, and the steps that it has."""

    cells: Windows
    units: Windows
    cell_steps: Array
    unit_steps: Array
    at_edges: Array  # [unit]

    def units_beyond(self, blocks: list[Block], frame: Frame, unit_of_cell: Array) -> Array:
        """Those whose windows, or whose cells', clearly pass the grids that these blocks have."""

        def beyond(windows: Windows, steps: Array, rows: Array, grid: Grid) -> Array:
            own, slack = windows[rows], SLACK * steps[rows]
            passes = (own.low + slack < grid.low) | (own.high - slack > grid.high)
            return np.asarray(rows[passes.any(axis=1)])

        units = [beyond(self.units, self.unit_steps, x.units, x.grid_in(frame)) for x in blocks]
        panels = (panel for block in blocks for panel in block.panels)
        cells = [beyond(self.cells, self.cell_steps, x.cells, x.grid) for x in panels]
        return np.union1d(np.concatenate(units), unit_of_cell[np.concatenate(cells)])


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


def _overstatement(gaps: Array, steps: Array, frame: Frame) -> Array:
    """[cell]: about twice the log-likelihood that it gains when a narrow normal is drawn wide.

    That lets a cell which conflicts with the others stray from its unit, by `gaps` on this frame's
    axes. It may then seem to peak far from where it does.
    """
    drawn = np.maximum((LEAST_SD * steps[:, frame.order]) ** 2, 1e-300)
    added = np.clip(1 - frame.variances[frame.order] / drawn, 0.0, 1.0)
    return np.asarray(np.maximum((gaps**2 / drawn * added).sum(axis=1) - USUAL_STRAYING, 0.0))


def _ratio_sums(weights: Array, values: Array, stride: int) -> Array:
    """[row, 2]: of a node's neighbours' product over its own square, up to 1 and up to CLIFF.

    For a normal that ratio is exp(-step^2 / variance) at every node, however coarse.
    """
    sums, run = np.empty((2, len(values))), max(BLOCK // values.shape[1], 1)
    for rows in (slice(start, start + run) for start in range(0, len(values), run)):
        # Rows are quicker laid end to end, and the ratios where two meet are never read.
        flat, ratios = values[rows].ravel(), np.empty(values[rows].shape)
        rises, own = flat[stride:] / flat[:-stride], ratios.ravel()[stride:-stride]
        np.divide(rises[stride:], rises[:-stride], out=own)
        for total, cap in zip(sums[:, rows], (1.0, CLIFF), strict=True):
            own.clip(0.0, cap, out=own)
            np.vecdot(ratios[:, stride:-stride], weights[rows, stride:-stride], out=total)
    return sums.T


class _Surveyor:
    """Measures posteriors grid by grid, and then says what all of them need.

    `tail` is the mass that may lie beyond each side of a window, before a step of margin is added.
    `is_last` says that the posteriors are those of units' integrals, and not of blurs.
    """

    def __init__(
        self, n_rows: int, tail: float, scales: Array, finds_steps: bool, *, is_last: bool
    ) -> None:
        self._scales, self._tail, self._is_last = scales, tail, is_last
        self._finds_steps = finds_steps
        self._margins: list[tuple[int, Array, Array]] = []  # an axis, rows, and their mass along it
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
        self._grids[rows], (n_lines, n_across) = (grid.low, grid.step, grid.shape), grid.shape
        if self._finds_steps:
            self._by_lead.setdefault(frame.lead, (frame, []))[1].append(rows)
        for axis in np.flatnonzero(grid.step).tolist():
            if axis:
                margin = np.ones(n_lines) @ weights.reshape(-1, n_lines, n_across)
                overlaps = np.vecdot(margin[:, 1:], margin[:, :-1]) / np.vecdot(margin, margin)
                self._overlaps[rows] = overlaps
            else:
                margin = (weights.reshape(-1, n_across) @ np.ones(n_across)).reshape(-1, n_lines)
            self._margins.append((axis, rows, margin))
            totals = self._count_tails(axis, rows, margin, self._tail)
            self._edges[axis, rows] = margin[:, [0, -1, 1, -2]]
            if self._finds_steps:
                ends = weights if axis else margin
                self._bends[axis, rows, 0] = totals - (ends[:, 0] + ends[:, -1])
                self._bends[axis, rows, 1:] = _ratio_sums(weights, values, 1 if axis else n_across)

    def _count_tails(self, axis: int, rows: Array, margin: Array, tails: Array | float) -> Array:
        """Returns each row's whole mass."""
        for side, own in enumerate((margin, margin[:, ::-1])):
            running = own.cumsum(axis=1)
            self._in_tails[axis, rows, side] = (running < tails).sum(axis=1)
        return np.asarray(running[:, -1])

    def deepen(self, depths: Array) -> None:
        """Within its grid, let each row's window reach this much further, in logs."""
        tails = self._tail * np.exp(-np.minimum(depths, DEEPEST_SURVEY))[:, None]
        for axis, rows, margin in self._margins:
            if depths[rows].any():
                self._count_tails(axis, rows, margin, tails[rows])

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


def survey(
    integrals: Iterable[Integral],
    structure: Structure,
    prior: Prior,
    frame: Frame,
    tail: float,
    finds_steps: bool,
) -> Survey:
    """Of smoothed integrals. Where they overstate a unit's, its windows reach as much deeper.

    Unless it `finds_steps`, which takes half the time, the windows' steps are 0.
    """
    problem, owners = structure.problem, structure.problem.hierarchy.unit_of_cell
    by_unit = _Surveyor(
        problem.n_units, tail, structure.scales[frame.order], finds_steps, is_last=True
    )
    by_cell = _Surveyor(
        problem.n_cells * problem.is_nested, tail, structure.scales, finds_steps, is_last=False
    )
    shares, chances = np.zeros(problem.n_units), np.zeros(problem.n_cells)
    for integral in integrals:
        own, normal = integral.units, integral.normal.frame
        by_unit.add(own, integral.weights, integral.likelihoods, integral.grid, normal)
        shares[own] = integral.shares
        for part in integral.parts if problem.is_nested else ():
            weights, chances[part.panel.cells] = integral.attending(part)
            by_cell.add(part.panel.cells, weights, part.table.values, part.panel.grid, frame)
    units, at_edges = by_unit.needs()
    if not problem.is_nested:
        return Survey(units, units, by_unit.steps, by_unit.steps, at_edges * shares)
    cells, lost = by_cell.needs()
    at_edges += np.bincount(owners, lost * chances)
    gaps = (cells.centre - prior.offsets) @ frame.shear[frame.order].T - units.centre[owners]
    overstated = _overstatement(gaps, by_cell.steps, frame)
    depths = np.bincount(owners, np.where(chances * shares[owners] > tail, overstated, 0.0))
    depths[depths <= 1] = 0.0
    if depths.any():
        by_unit.deepen(depths)
        by_cell.deepen(depths[owners])
        units, cells = by_unit.needs()[0], by_cell.needs()[0]
    return Survey(cells, units, by_cell.steps, by_unit.steps, at_edges * shares)
