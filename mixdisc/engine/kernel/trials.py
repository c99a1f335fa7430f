"""Each cell's sums of statistics by trial type, so that equal trials are evaluated once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixdisc.engine.arrays import Array, runs_of

# Arrays of about this many numbers stay in the processor's cache, and keep memory flat.
BLOCK = 60_000
# A table of cells by types is kept whole unless it is this many times the size of the rows.
SPARSE = 3
# Cells list their own types only if that leaves out a fair part of them.
MOSTLY_MET = 0.8


@dataclass(frozen=True)
class SharedTrials:
    """Every cell has a sum for every trial type, zero where it met none."""

    statistics: Array  # [cell, statistic, type]

    @cached_property
    def lengths(self) -> Array:
        return np.full(len(self.statistics), self.statistics.shape[2])

    @cached_property
    def totals(self) -> Array:
        """[cell, statistic]"""
        return np.asarray(self.statistics.sum(axis=2))

    @cached_property
    def compact(self) -> Trials:
        """For cells with nodes of their own, where a type that was not met is wasted work."""
        met = self.statistics[:, 0] > 0
        if met.mean() >= MOSTLY_MET:
            return self
        sums = self.statistics.swapaxes(0, 1)[:, met]
        return OwnTrials(met.sum(axis=1), np.nonzero(met)[1], sums)

    def own(self, cells: Array) -> tuple[Array, Array]:
        """Trial types [1, trial] and statistics [cell, statistic, trial]."""
        return np.arange(self.statistics.shape[2])[None], self.statistics[cells]

    def met(self, cells: Array) -> Array:
        """The types that any of the cells met."""
        return np.flatnonzero(self.statistics[cells, 0].any(axis=0))

    def common(self, cells: Array, met: Array) -> Array:
        """Their statistics [cell, statistic, trial] for those types."""
        statistics = self.statistics[cells]
        return np.asarray(statistics if len(met) == statistics.shape[2] else statistics[..., met])


@dataclass(frozen=True)
class OwnTrials:
    """Each cell lists only the trial types that it met."""

    lengths: Array  # [cell]
    types: Array  # [entry], cell after cell
    statistics: Array  # [statistic, entry]

    @cached_property
    def totals(self) -> Array:
        return np.asarray(np.add.reduceat(self.statistics, self._starts, axis=1).T)

    @property
    def compact(self) -> Trials:
        return self

    @cached_property
    def _starts(self) -> Array:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    def own(self, cells: Array) -> tuple[Array, Array]:
        """Trial types [cell, trial] and statistics [cell, statistic, trial], padded with zeros."""
        lengths = self.lengths[cells, None]
        trials = np.arange(lengths.max())
        entries = self._starts[cells, None] + np.minimum(trials, lengths - 1)
        statistics = self.statistics[:, entries] * (trials < lengths)
        return self.types[entries], statistics.swapaxes(0, 1)

    def met(self, cells: Array) -> Array:
        entries = runs_of(self._starts[cells], self.lengths[cells])
        return np.flatnonzero(np.bincount(self.types[entries]))

    def common(self, cells: Array, met: Array) -> Array:
        entries = runs_of(self._starts[cells], self.lengths[cells])
        statistics = np.zeros((len(cells), len(self.statistics), len(met)))
        row = np.arange(len(cells)).repeat(self.lengths[cells])
        statistics[row, :, met.searchsorted(self.types[entries])] = self.statistics[:, entries].T
        return statistics


Trials = SharedTrials | OwnTrials


def runs(trials: Trials, cells: Array, n_nodes: int, most: int = BLOCK) -> Iterator[Array]:
    """Positions in `cells`, in cache-sized runs with like numbers of trials."""
    lengths = trials.lengths[cells]
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(cells):
        size = max(1, most // (int(lengths[order[start]]) * n_nodes))
        yield order[start : start + size]
        start += size


def summed(cells: Array, types: Array, statistics: Sequence[Array | None]) -> Trials:
    """Sum rows by their cell and type. A statistic of None counts the rows."""
    n_cells, n_types = int(cells.max()) + 1, int(types.max()) + 1
    entries = cells.astype(np.int64) * n_types + types
    if n_cells * n_types <= SPARSE * len(entries):
        sums = [np.bincount(entries, weights, n_cells * n_types) for weights in statistics]
        return SharedTrials(np.stack([x.reshape(n_cells, n_types) for x in sums], 1, dtype=float))
    kept, position = np.unique(entries, return_inverse=True)
    return OwnTrials(
        lengths=np.bincount(kept // n_types, minlength=n_cells),
        types=kept % n_types,
        statistics=np.stack([np.bincount(position, part) for part in statistics], dtype=float),
    )
