"""A normal distribution as weights on a grid, with their derivatives by its mean.

A derivative by a covariance is half a second derivative by the mean. So these weights give every
derivative of an integral against the normal, and the integrand needs none.

A normal narrower than the grid's step would fall between the nodes. It is then drawn wider, and
the excess variance is taken off again by the first terms of its Hermite series. That interpolates
the integrand, and so a variance of zero is an ordinary point. The weights keep a normal's tails.
A blur by FFT would not: its rounding floor overstates the likelihood of cells that conflict.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from math import factorial, sqrt

import numpy as np
from numpy.polynomial import hermite_e

from mixdisc.engine.arrays import Array, members, stacked
from mixdisc.engine.integrate.tables.grids import DEEPEST, Grid
from mixdisc.engine.kernel.trials import BLOCK

# The least SD, in steps, and the terms of the series. Together they keep the error near 1e-4 for an
# integrand whose own SD is two steps. An even number of terms keeps steep tails positive.
LEAST_SD = 1.15
N_TERMS = 4
# A shear that crosses more steps of one axis than this, in a step of the other, skips nodes.
STEEPEST = 1.5
# A covariance under this part of the steps' product is none. Its slope may be nothing over nothing.
LEAST_COVARIANCE = 3e-5
# Rows share their weights where about this many have each mean.
LEAST_SHARING = 6

# How often each axis is differentiated: for the value and a normal's five features, and on.
ORDERS = np.array(
    sorted(((a, b) for a in range(5) for b in range(5 - a)), key=lambda x: (sum(x) > 2, x[1], x[0]))
)
N_FIRST = 6
N_ORDERS = {0: 1, 2: N_FIRST, 4: len(ORDERS)}  # up to each degree
_NUMBERS = {tuple(order): number for number, order in enumerate(ORDERS)}
PRODUCTS = np.array([[_NUMBERS[tuple(a + b)] for b in ORDERS[:N_FIRST]] for a in ORDERS[:N_FIRST]])


@cache
def hermite_series(degree: int, n_terms: int) -> Array:
    """[order, power, term]: each term's Hermite polynomial, in powers of the square.

    Those of odd orders lack one more factor of the distance.
    """
    size = degree + 2 * n_terms + 1
    rows = (hermite_e.herme2poly(row) for row in np.eye(size))
    hermite = np.array([np.pad(row, (0, size - len(row))) for row in rows])
    terms = [hermite[2 * j : 2 * j + degree + 1] / factorial(j) for j in range(n_terms + 1)]
    whole = np.pad(np.stack(terms, axis=2), ((0, 0), (0, 1), (0, 0)))
    return np.array([own[order % 2 :: 2][: (size + 1) // 2] for order, own in enumerate(whole)])


def weights(
    nodes: Array, means: Array, variance: float, step: float, degree: int, smoothed: bool
) -> Array:
    """[order, ...]: the weights of nodes about means, which broadcast, and their derivatives.

    `smoothed` leaves a narrow normal wide, and so positive. An axis with a step of 0 is idle.
    """
    if not step:
        idle = np.zeros((degree + 1, *np.broadcast(nodes, means).shape))
        idle[0] = 1.0
        return idle
    sd = max(sqrt(variance), LEAST_SD * float(step))
    n_terms = 0 if smoothed or sd > LEAST_SD * step else N_TERMS
    excess, scale = (variance / sd**2 - 1) / 2, step / sqrt(2 * np.pi) / sd
    coefficients = hermite_series(degree, n_terms) @ [scale * excess**j for j in range(n_terms + 1)]
    coefficients *= [[sd**-order] for order in range(degree + 1)]
    gaps = nodes / sd - means / sd
    distances, n_powers = gaps.ravel(), coefficients.shape[1]
    combined, width = np.empty((degree + 1, gaps.size)), BLOCK // (n_powers + degree)
    for start in range(0, gaps.size, width):
        some = distances[start : start + width]
        squares, powers = some * some, np.empty((n_powers, len(some)))
        # In single precision, the order of the people would show in the estimates' sixth digit.
        np.multiply(squares, -0.5, out=powers[0])
        np.exp(powers[0].clip(DEEPEST, 0.0, out=powers[0]), out=powers[0])
        for power in range(1, n_powers):
            np.multiply(powers[power - 1], squares, out=powers[power])
        combine, own = (
            np.matmul if n_powers > 1 else np.multiply,
            combined[:, start : start + width],
        )
        combine(coefficients, powers, out=own)
        own[1::2] *= some
    return combined.reshape(degree + 1, *gaps.shape)


@dataclass(frozen=True)
class Frame:
    """A shear under which a normal's two axes are independent. The `lead` axis is left as it is."""

    lead: int
    slope: float
    variances: Array

    @classmethod
    def of(cls, factor: Array, steps: Array) -> Frame:
        """For the covariance `factor @ factor.T`, on a grid with about these steps."""
        covariance = factor @ factor.T
        if abs(covariance[0, 1]) < LEAST_COVARIANCE * steps[0] * steps[1]:
            return cls(0, 0.0, covariance.diagonal().copy())
        lead = int(abs(covariance[0, 1]) * steps[0] > STEEPEST * covariance[0, 0] * steps[1])
        lead *= int(covariance[1, 1] * steps[0] ** 2 > covariance[0, 0] * steps[1] ** 2)
        slope = float(covariance[0, 1] / max(covariance[lead, lead], 1e-300))
        variances = covariance.diagonal().copy()
        variances[1 - lead] = max(variances[1 - lead] - slope * covariance[0, 1], 0.0)
        return cls(lead, slope, variances)

    @cached_property
    def shear(self) -> Array:
        matrix = np.eye(2)
        matrix[1 - self.lead, self.lead] = -self.slope
        return matrix

    @property
    def order(self) -> list[int]:
        """The axes, with the lead first."""
        return [self.lead, 1 - self.lead]


UNSHEARED = Frame(0, 0.0, np.zeros(2))


class GridNormal:
    """The weights on one grid of a normal whose mean differs between rows."""

    def __init__(
        self, grid: Grid, means: Array, factor: Array, degree: int, smoothed: bool
    ) -> None:
        self.frame = frame = Frame.of(factor, grid.step)
        self._shape, (lead, other) = grid.shape, frame.order
        self._kinds, examples = np.zeros(len(means), dtype=np.intp), np.zeros(1, dtype=np.intp)
        if (means != means[0]).any():
            _, examples, self._kinds = np.unique(means @ [1, 1j], True, True)
        self._is_shared = len(examples) * LEAST_SHARING <= max(len(means), LEAST_SHARING)
        centres = list((means[examples] if self._is_shared else means).T[..., None, None])
        nodes = [grid.axes[0][:, None], grid.axes[1]]
        centres[other] = centres[other] + frame.slope * (nodes[lead] - centres[lead])
        # For each axis, [order, kind or row, line, node]; the lead's are constant along the other.
        self._by_axis = [
            weights(*each, degree, smoothed)
            for each in zip(nodes, centres, frame.variances, grid.step, strict=True)
        ]
        self._orders = ORDERS[: N_ORDERS[degree]]

    @cached_property
    def density(self) -> Array:
        """[row or 1, node]"""
        first, second = self._by_axis
        density = (first[0] * second[0]).reshape(first.shape[1], -1)
        return np.asarray(density[self._kinds] if self._is_shared and len(density) > 1 else density)

    @cached_property
    def _products(self) -> Array:
        """[kind, node, order]"""
        first, second = self._by_axis
        products = np.empty((first.shape[1], len(self._orders), *self._shape))
        for number, (a, b) in enumerate(self._orders.tolist()):
            np.multiply(first[a], second[b], out=products[:, number])
        return products.reshape(len(products), len(self._orders), -1).swapaxes(1, 2)

    def _own_sums(self, values: Array, n_orders: int, rows: Array | slice) -> Array:
        """One axis after the other, which is cheaper than every product of their weights."""
        orders, (lead, other) = self._orders[:n_orders], self.frame.order
        along, across = (self._by_axis[axis][: orders.max() + 1, rows] for axis in (lead, other))
        table = values.reshape(*values.shape[:2], *self._shape)
        if lead:
            table, along, across = (x.swapaxes(2, 3) for x in (table, along, across))
        by_line = table.swapaxes(1, 2) @ across.transpose(1, 2, 3, 0)
        sums = along[..., 0].swapaxes(0, 1)[:, None] @ by_line.swapaxes(1, 2)
        return np.asarray(sums[:, :, orders[:, lead], orders[:, other]])

    def sums(self, values: Array, n_orders: int, rows: Array | slice = slice(None)) -> Array:
        """[row, k, order]: of values [row, k, node] against the weights and their derivatives."""
        if not self._is_shared:
            return self._own_sums(values, n_orders, rows)
        kinds, by_node = self._kinds[rows], self._products[..., :n_orders]
        if len(by_node) == 1:
            return np.asarray((stacked(values) @ by_node[0]).reshape(len(values), -1, n_orders))
        sums = np.empty((*values.shape[:2], n_orders))
        for own in members(kinds):
            sums[own] = values[own] @ by_node[kinds[own[0]]]
        return sums
