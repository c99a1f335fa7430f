"""One block's integrals: blur each cell's table, multiply a unit's, and sum over its normal.

Arrays by cell follow the order of the block's panels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.careless import TwoClasses
from mixdisc.engine.integrate.tables.blocks import Block
from mixdisc.engine.integrate.tables.blur import Blur
from mixdisc.engine.integrate.tables.grids import DEEPEST
from mixdisc.engine.integrate.tables.likelihoods import Panel, Table, table_of
from mixdisc.engine.integrate.tables.normal import N_FIRST, N_ORDERS, Frame, GridNormal
from mixdisc.engine.integrate.tables.structure import Prior, Structure

# A blurred table is at least this. Interpolation can leave it under 0 where it is negligible.
LEAST = 1e-150
# Of the likelihood that all of a unit's cells are careless, this part stays on its grid, so that
# what remains there is never lost in rounding.
LEFT_ON_GRID = 1e-6
# Interpolating weights whose sizes sum to more than this describe no posterior.
WILD = 3.0


@dataclass(frozen=True)
class Part:
    """One panel's share of a block. Where cells are their units, nothing is blurred."""

    panel: Panel
    table: Table
    span: slice  # of the block's cells
    blur: Blur | None = None
    # [cell, the table and each of its derivatives, order across, ...], as `Blur.across` gives.
    halfway: Array | None = None


def _inverse(likelihoods: Array) -> Array:
    """It is 0 where they are negligible."""
    return np.asarray((likelihoods > LEAST) / likelihoods)


class Integral:
    """With derivatives by the normals up to `degree`, and by the shared coordinates if it is not 0.

    `frame` is that of the cell-level normal. `smoothed` is as in `normal.weights`.
    """

    def __init__(
        self,
        structure: Structure,
        prior: Prior,
        frame: Frame,
        block: Block,
        degree: int = 0,
        *,
        smoothed: bool = False,
    ) -> None:
        self.structure, self.prior, self.frame, self.units = structure, prior, frame, block.units
        hierarchy, classes = structure.problem.hierarchy, prior.classes
        self.cells, self.n_places = block.cells, int(hierarchy.sizes[block.units].max())
        # Each cell's unit, by its position in the block, and its number within that unit.
        self.rows = np.searchsorted(block.units, hierarchy.unit_of_cell[self.cells])
        self.places = hierarchy.place_of_cell[self.cells]
        self.parts = [
            Part(panel, table_of(structure, panel, prior, derivatives=degree > 0), span)
            for panel, span in zip(block.panels, block.spans, strict=True)
        ]
        # Where a unit has one cell, the classes are mixed after its integral.
        self.classes = classes if structure.is_nested and isinstance(classes, TwoClasses) else None
        # `axes` maps a unit's coordinates to those of its grid. `whole` has its likelihood there.
        if structure.is_nested:
            self.axes, self.grid = frame.shear[frame.order], block.grid_in(frame)
            tops = self._blur(degree, smoothed)
            self.whole, tops = self._product(tops)
        else:
            self.axes, self.grid = np.eye(2), block.grid
            self.whole, tops = self.parts[0].table.values, self.parts[0].table.tops
        # `likelihoods` is the part in which a cell attends.
        self.likelihoods, self.all_careless = self.whole, np.zeros(len(tops))
        if self.classes:
            logs = self.classes.all_careless[block.units] - tops
            self.all_careless = (1 - LEFT_ON_GRID) * np.exp(logs)
            self.likelihoods = self.whole - self.all_careless[:, None]
        means, factor = prior.unit_means[block.units] @ self.axes.T, self.axes @ prior.unit_factor
        self.normal = GridNormal(self.grid, means, factor, degree, smoothed)
        sums = self.normal.sums(self.likelihoods[:, None], N_ORDERS[degree])[:, 0]
        self.totals, self.moments = sums[:, 0], sums / sums[:, :1]
        # Far in a table's tail, where a careless person's attentive part lies, interpolation can
        # end under 0. That part has no weight, and refinement mends any other.
        self.log_lik = tops + np.log(np.abs(self.totals))
        self.shares = classes.shares(block.units, self.log_lik)

    def _blur(self, degree: int, smoothed: bool) -> Array:
        """Make `mixed` and `ratios`, and return the log of the factor that each cell's lacks."""
        tops = np.concatenate([part.table.tops for part in self.parts])
        # What the careless class adds to each cell's likelihood.
        self.careless = np.zeros(len(tops))
        if self.classes:
            log_weights = self.classes.log_weights[self.cells]
            tops = np.maximum(tops, log_weights + DEEPEST)
            self.careless = np.exp(log_weights - tops)
        # [cell, node]: each cell's likelihood given its unit's effect.
        self.mixed = np.empty((len(self.cells), self.grid.size))
        # [unit, place, feature, node]: the derivatives of its log. They are by the cell's normal,
        # by the shared coordinates, and by the root of the odds on the careless class.
        n_shared = len(self.structure.shared) * bool(degree)
        n_features = (N_FIRST - 1 + n_shared + bool(self.classes)) * bool(degree)
        self.ratios = self._for_units(n_features, self.grid.size)
        for number, part in enumerate(self.parts):
            offset, span = self.prior.offsets[part.panel.cells[0]], part.span
            blur = Blur(self.frame, part.panel.grid, offset, self.grid, degree, smoothed)
            halfway = blur.across(part.table.with_slopes(n_shared), slice(3))
            fields = np.empty((len(halfway), 1 + n_features, self.grid.size))
            for order, own in enumerate((slice(3), slice(3, 5), slice(5, 6))[: halfway.shape[2]]):
                blur.along(halfway[:, 0, order], fields[:, :N_FIRST][:, own])
            if n_shared:
                blur.along(halfway[:, 1:, 0], fields[:, N_FIRST : N_FIRST + n_shared, None])
            mixed = fields[:, 0].clip(LEAST, np.inf, out=self.mixed[span])
            mixed += self.careless[span, None]
            if degree:
                if self.classes:
                    slopes = self.careless[span] * self.classes.by_root[part.panel.cells]
                    fields[:, -1] = slopes[:, None]
                fields[:, 1:] *= _inverse(mixed)[:, None]
                self.ratios[self.rows[span], self.places[span]] = fields[:, 1:]
            self.parts[number] = replace(part, blur=blur, halfway=halfway if degree else None)
        return tops

    def _for_units(self, *shape: int) -> Array:
        """[unit, place, ...], with 0 where a unit has no such cell."""
        is_full = len(self.cells) == len(self.units) * self.n_places
        return (np.empty if is_full else np.zeros)((len(self.units), self.n_places, *shape))

    def by_unit(self, array: Array) -> Array:
        """Likewise, from an array by cell."""
        found = self._for_units(*array.shape[1:])
        found[self.rows, self.places] = array
        return found

    def _product(self, tops: Array) -> tuple[Array, Array]:
        """Each unit's likelihood on its grid, and the log of the factor that was taken out."""
        logs = self.by_unit(np.log(self.mixed)).sum(axis=1)
        peaks = logs.max(axis=1)
        logs -= peaks[:, None]
        # In double precision, since the careless part is taken off again.
        np.exp(logs.clip(DEEPEST, 0.0, out=logs), out=logs)
        return logs, peaks + np.bincount(self.rows, tops)

    @cached_property
    def inverse(self) -> Array:
        return _inverse(self.mixed)

    def _posterior(self, likelihoods: Array) -> Array:
        weights = likelihoods * self.normal.density
        weights *= 1 / self.totals[:, None]
        return np.asarray(weights)

    @cached_property
    def weights(self) -> Array:
        """Each unit's posterior on its grid, if one of its cells attends."""
        return self._posterior(self.likelihoods)

    @cached_property
    def whole_weights(self) -> Array:
        return self._posterior(self.whole) if self.classes else self.weights

    @cached_property
    def cavity(self) -> Array:
        """The weights of each cell's unit, without the cell's own likelihood."""
        return np.asarray(self.whole_weights[self.rows] * self.inverse)

    def cell_weights(self, part: Part, halfway: Array | None = None) -> Array:
        """Each cell's posterior on its table's grid, times the chance that it attends.

        `halfway` is its cavity, taken back along, if that is at hand.
        """
        if part.blur is None:
            return self.weights
        if halfway is None:
            halfway = part.blur.back_along(self.cavity[part.span], 1)
        weights = part.blur.back_across(halfway[:, 0])
        weights *= part.table.values
        return weights

    def attending(self, part: Part) -> tuple[Array, Array]:
        """Each cell's posterior if it attends, and the chance of that if one of its unit's does."""
        weights = self.cell_weights(part)
        if not self.structure.problem.careless:
            return weights, np.ones(len(weights))
        chances, sizes = np.maximum(weights.sum(axis=1), 1e-300), np.abs(weights).sum(axis=1)
        scaled = weights / chances[:, None]
        if (wild := sizes > WILD * chances).any():
            scaled[wild] = np.abs(weights[wild]) / sizes[wild, None]
        return scaled, chances
