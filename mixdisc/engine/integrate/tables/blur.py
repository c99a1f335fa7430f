"""From a cell's table to its likelihood given its unit's effect: a blur by the cell-level normal.

The unit's grid is sheared so that the normal's axes are independent on it. The blur is then one
small matrix product *across* each line of the table, and one *along* the lines. Tables that have
had only the first are *halfway*, as are weights on the unit's grid that were taken back along.
"""

from __future__ import annotations

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.tables import normal
from mixdisc.engine.integrate.tables.grids import Grid
from mixdisc.engine.integrate.tables.normal import Frame


def _along_lines(weights: Array, lines: Array, out: Array) -> None:
    """The product of weights [row, line] and lines [..., line, node across]."""
    if lines.shape[-1] > 1:
        np.matmul(weights, lines, out=out)
    else:
        # On one axis, a single product serves all the cells.
        out[...] = (lines.reshape(-1, lines.shape[-2]) @ weights.T).reshape(out.shape)


class Blur:
    """The unit's grid has the frame's lead axis first. Orders are of derivatives by the mean."""

    def __init__(
        self, frame: Frame, table: Grid, offset: Array, unit: Grid, degree: int, smoothed: bool
    ) -> None:
        self._shape, self._is_turned = table.shape, bool(frame.lead)
        lead, other = frame.order
        lines = table.axes[lead] - offset[lead]
        sheared = table.axes[other] - (offset[other] + frame.slope * lines[:, None])
        # [order, line, node across, unit's node across], and [order, unit's line, line]
        self._across, self._along = (
            normal.weights(nodes, means, frame.variances[axis], table.step[axis], degree, smoothed)
            for axis, nodes, means in (
                (other, sheared[..., None], unit.axes[1]),
                (lead, lines, unit.axes[0][:, None]),
            )
        )

    def across(self, tables: Array, orders: slice) -> Array:
        """Tables [..., node] halfway: [..., order, line, unit's node across]."""
        weights = self._across[orders]
        if self._shape[1] == 1:
            return np.asarray(tables[..., None, :, None] * weights[..., 0])
        by_line = tables.reshape(-1, *self._shape).swapaxes(0, 1)
        if self._is_turned:
            by_line = np.ascontiguousarray(by_line.swapaxes(0, 2))
        halfway = np.empty((by_line.shape[1], *weights.shape[:2], weights.shape[3]))
        np.matmul(by_line, weights, out=halfway.transpose(1, 2, 0, 3))
        return halfway.reshape(*tables.shape[:-1], *halfway.shape[1:])

    def along(self, halfway: Array, out: Array) -> None:
        """Fill `out` [..., order, unit's node] from halfway [..., line, unit's node across]."""
        weights = self._along[: out.shape[-2]].reshape(-1, self._along.shape[2])
        _along_lines(weights, halfway, out.reshape(*out.shape[:-2], len(weights), -1))

    def back_along(self, weights: Array, n_orders: int) -> Array:
        """Weights [cell, unit's node] halfway: [cell, order, line, unit's node across]."""
        n_own, n_lines = self._along.shape[1:]
        back = self._along[:n_orders].swapaxes(1, 2).reshape(-1, n_own)
        halfway = np.empty((len(weights), len(back), weights.shape[1] // n_own))
        _along_lines(back, weights.reshape(len(weights), n_own, -1), halfway)
        return halfway.reshape(len(weights), n_orders, n_lines, -1)

    def back_across(self, halfway: Array) -> Array:
        """What halfway weights [cell, line, unit's node across] put on each node of the tables."""
        weights = self._across[0].swapaxes(1, 2)
        whole = np.empty((*halfway.shape[:2], weights.shape[2]))
        np.matmul(halfway.swapaxes(0, 1), weights, out=whole.swapaxes(0, 1))
        return (whole.swapaxes(1, 2) if self._is_turned else whole).reshape(len(whole), -1)


def met_halfway(weights: Array, tables: Array) -> Array:
    """[cell, order along, k]: sums of weights [cell, order along, ...] by tables [cell, k, ...]."""
    size = weights.shape[-2] * weights.shape[-1]
    by_table = tables.reshape(len(tables), -1, size).swapaxes(1, 2)
    return np.asarray(weights.reshape(len(weights), -1, size) @ by_table)
