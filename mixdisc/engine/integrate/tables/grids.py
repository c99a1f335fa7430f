"""Grids, and the grouping of cells whose posteriors one grid can cover cheaply."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixdisc.engine.arrays import Array

# No pattern of answers gets a grid with more nodes than this, along each axis or in all.
LONGEST = np.array([1500, 200])
MOST_NODES = 40_000
# A search for the best cut of more cells than this looks at an even sample of the cuts.
MOST_CUTS = 64
# A grid past its bounds counts as this much dearer, times its excess.
PENALTY = 4.0
# Likelihoods and weights stop falling this far below their tops, in logs, since products of smaller
# ones would be slow subnormals.
DEEPEST = -200.0


def exp_in_place(array: Array, factor: float = 1.0) -> Array:
    """exp(factor * array), for exponents up to 0, and no less than at DEEPEST.

    Single precision is thrice as quick, and a fourth root stays within its range. The relative
    error, 3e-7 near the top, is a ten-thousandth of what a grid is allowed.
    """
    roots = np.multiply(array, factor / 4, dtype=np.float32)
    np.exp(roots.clip(DEEPEST / 4, 0.0, out=roots), out=roots)
    return np.square(np.square(roots, out=array, dtype=float), out=array)


@dataclass(frozen=True)
class Windows:
    """[row, axis]: where each posterior lies, and the step that resolves it."""

    low: Array
    high: Array
    step: Array

    @property
    def centre(self) -> Array:
        return np.asarray((self.low + self.high) / 2)

    def with_steps_under(self, steps: Array) -> Windows:
        return Windows(self.low, self.high, np.minimum(self.step, steps))

    def joined(self, other: Windows) -> Windows:
        """Reaching as far as the others too, with its own steps."""
        return Windows(
            np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.step
        )

    def __getitem__(self, rows: Array) -> Windows:
        return Windows(self.low[rows], self.high[rows], self.step[rows])

    def __setitem__(self, rows: Array, other: Windows) -> None:
        self.low[rows], self.high[rows], self.step[rows] = other.low, other.high, other.step


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced nodes on two axes. With one random coordinate, the second has a step of 0."""

    low: Array
    step: Array
    shape: tuple[int, int]

    @classmethod
    def spanning(cls, low: Array, high: Array, step: Array, most: int = MOST_NODES) -> Grid:
        sizes = np.maximum((high - low) / np.maximum(step, 1e-300), 1.0)
        kept = np.minimum(sizes, LONGEST)
        # The first axis crosses any cliffs, so it gives way first.
        if (excess := kept.prod() / most) > 1:
            kept /= excess ** np.array([0.75, 0.25] if step[1] else [1.0, 0.0])
        step = step * sizes / kept
        shape = np.where(step > 0, np.ceil(kept - 1e-6) + 1, 1)
        return cls((low + high - step * (shape - 1)) / 2, step, (int(shape[0]), int(shape[1])))

    @classmethod
    def covering(cls, windows: Windows, most: int = MOST_NODES) -> Grid:
        low, high = windows.low.min(axis=0), windows.high.max(axis=0)
        return cls.spanning(low, high, windows.step.min(axis=0), most)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def high(self) -> Array:
        return np.asarray(self.low + self.step * (np.array(self.shape) - 1))

    @cached_property
    def axes(self) -> list[Array]:
        return [self.low[a] + self.step[a] * np.arange(size) for a, size in enumerate(self.shape)]

    def nodes(self) -> Array:
        """[axis, node]"""
        return np.stack(
            [np.repeat(self.axes[0], self.shape[1]), np.tile(self.axes[1], self.shape[0])]
        )


# Of the summed loads [load, ...] of some rows, and the nodes of their grid.
Cost = Callable[[Array, Array], Array]


def _cost_of(bounds: Array, loads: Array, cost: Cost, most: int) -> Array:
    """`bounds` [(low, -high, step) by axis, ...] are the least over the rows."""
    nodes = 1 - (bounds[2:4] + bounds[:2]) / bounds[4:]
    size = nodes[0] * nodes[1]
    # A grid past its bounds would lose its steps, which a cut may prevent.
    excess = np.maximum(np.maximum(nodes[0] / LONGEST[0], nodes[1] / LONGEST[1]), size / most)
    return np.asarray(cost(loads, size) * np.where(excess > 1, PENALTY * excess, 1.0))


def _least_on_each_side(ordered: Array, sizes: Array) -> Array:
    """[bound, side, order, cut]: of bounds [bound, order, row], before each cut and after it."""
    n_orders, n_rows = ordered.shape[1:]
    starts = np.zeros((n_orders, 1 + sizes.shape[1]), dtype=np.intp)
    starts[:, 1:] = np.minimum(sizes, n_rows - 1)
    starts = (starts + n_rows * np.arange(n_orders)[:, None]).ravel()
    between = np.minimum.reduceat(ordered.reshape(len(ordered), -1), starts, axis=1)
    between[:, :-1][:, starts[1:] == starts[:-1]] = np.inf
    between = between.reshape(len(ordered), n_orders, -1)
    before = np.minimum.accumulate(between[..., :-1], axis=2)
    return np.stack([before, np.minimum.accumulate(between[..., :0:-1], axis=2)[..., ::-1]], axis=1)


def clusters(windows: Windows, loads: Array, cost: Cost, most: int) -> Iterator[Array]:
    """Groups of rows, cut in two by a bound of their windows for as long as that saves work."""
    bounds = np.vstack([windows.low.T, -windows.high.T, np.maximum(windows.step.T, 1e-300)])
    least, by_bound = bounds.min(axis=1), np.arange(len(bounds))[:, None]
    # A cut adds the cost of a grid with no nodes, so it cannot pay unless the whole is dearer.
    worth_cutting = 2.5 * cost(0 * loads[:, 0], np.zeros(()))
    pending = [(np.arange(bounds.shape[1]), _cost_of(least, loads.sum(axis=1), cost, most))]
    if pending[0][1] < worth_cutting or (bounds == least[:, None]).all():
        yield pending[0][0]
        return
    # Cuts fall only between unlike bounds, so that the order of the rows changes nothing.
    keys = np.round((bounds - least[:, None]) / bounds[4:].max(axis=1)[by_bound % 2], 6)
    # As whole numbers that rise from bound to bound, one search serves all the bounds.
    keys = np.unique(keys, return_inverse=True)[1].reshape(keys.shape) + keys.size * by_bound
    while pending:
        rows, whole = pending.pop()
        if len(rows) == 1 or whole < worth_cutting:
            yield rows
            continue
        orders = rows[keys.take(rows, axis=1).argsort(axis=1)]
        ordered = keys[by_bound, orders]
        tried = ordered[:, :: 1 + len(rows) // MOST_CUTS]
        sizes = ordered.ravel().searchsorted(tried, "right") - len(rows) * by_bound
        running = loads.take(orders, axis=1).cumsum(axis=2)
        before = running[:, by_bound, sizes - 1]
        within = _least_on_each_side(bounds.take(orders, axis=1), sizes)
        by_side = _cost_of(within, np.stack([before, running[..., -1:] - before], 1), cost, most)
        costs = np.where(sizes < len(rows), by_side[0] + by_side[1], np.inf)
        bound, cut = divmod(int(np.argmax(costs < costs.min() * (1 + 1e-9))), costs.shape[1])
        if costs[bound, cut] < whole:
            halves = orders[bound, : sizes[bound, cut]], orders[bound, sizes[bound, cut] :]
            pending += zip(halves, by_side[:, bound, cut], strict=True)
        else:
            yield rows
