"""Grouping rows without a loop over people."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mixdisc.data.arrays import Bools, Column, Floats, Ints, Numbers, occurring


def group_codes(keys: Sequence[Column]) -> Ints:
    """One code for each distinct combination of the keys, from 0, in their sorted order."""
    combined, span = _codes(keys[0])
    for key in keys[1:]:
        if span > len(combined):
            combined, span = _renumbered(combined, span)
        codes, width = _codes(key)
        combined, span = combined * width + codes, span * width
    return _renumbered(combined, span)[0]


def comparable(column: Column) -> Numbers:
    return np.asarray(column.codes if isinstance(column, pd.Categorical) else column)


def _codes(key: Column) -> tuple[Ints, int]:
    """A key as whole numbers from 0, and a bound on them."""
    codes = comparable(key)
    if codes.dtype.kind != "i" or codes.min(initial=0) < 0:
        codes = pd.factorize(codes, sort=True, use_na_sentinel=False)[0]
    return codes.astype(np.intp, copy=False), int(codes.max(initial=0)) + 1


def _renumbered(codes: Ints, span: int) -> tuple[Ints, int]:
    if span > 4 * len(codes):
        dense, distinct = pd.factorize(codes, sort=True)
        return dense, len(distinct)
    used = occurring(codes, span)
    return (codes if used.all() else (np.cumsum(used) - 1)[codes]), int(used.sum())


def first_rows(groups: Ints) -> Ints:
    """The first row of each group."""
    # Files keep a person's rows together, so there are far fewer runs than rows.
    runs = np.flatnonzero(np.append(len(groups) > 0, groups[1:] != groups[:-1]))[::-1]
    first = np.zeros(int(groups[runs].max(initial=-1)) + 1, np.intp)
    first[groups[runs]] = runs
    return first


def mixed_groups(groups: Ints, values: Numbers, count: int = 0) -> Bools:
    """For each of at least `count` groups, whether its values differ."""
    last = np.zeros(max(count, int(groups.max(initial=-1)) + 1), values.dtype)
    last[groups] = values
    return occurring(groups[last[groups] != values], len(last))


def varies_within(column: Column, keys: Sequence[Column]) -> bool:
    """Whether a column differs between some rows that agree in all the keys."""
    groups, values = group_codes(keys or [np.zeros(len(column), int)]), comparable(column)
    if values.dtype.kind not in "biuf" or np.isnan(values).any():
        values = _codes(column)[0]
    last = np.zeros(len(values), values.dtype)
    last[groups] = values
    return bool((last[groups] != values).any())


def group_sums(groups: Ints, columns: Sequence[Numbers]) -> list[Floats]:
    """Each group's size, and then its sum of each column."""
    runs = np.flatnonzero(np.append(True, groups[1:] != groups[:-1]))
    parts = [np.diff(runs, append=len(groups)), *(np.add.reduceat(c, runs) for c in columns)]
    return [np.bincount(groups[runs], part).astype(float) for part in parts]


def group_means(groups: Ints, values: Numbers) -> Floats:
    """The mean of each group; NaN for an empty one."""
    counts = np.bincount(groups)
    totals = np.bincount(groups, values)
    means: Floats = np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)
    return means


def step_means(cells: Ints, steps: Ints, values: Numbers) -> tuple[Ints, Ints, Floats]:
    """The cell, step and mean value of each step that occurs, by cell and then step."""
    width = int(steps.max(initial=0)) + 1
    slots = cells * width
    slots += steps
    if slots.max(initial=0) > 4 * len(slots):
        slots, labels = pd.factorize(slots, sort=True)
        means = group_means(slots, values)
    else:
        means = group_means(slots, values)
        labels = np.flatnonzero(~np.isnan(means))
        means = means[labels]
    return labels // width, labels % width, means


def cells_of(frame: pd.DataFrame, conditions: Sequence[str]) -> tuple[Ints, pd.DataFrame]:
    """Each row's cell (a person in a condition), and the table that names the cell."""
    keys = {name: frame[name].astype("category").array for name in ("subject", *conditions)}
    groups = group_codes(list(keys.values()))
    first = first_rows(groups)
    names = {name: key[first] for name, key in keys.items()}
    ids = names["subject"]
    return groups, pd.DataFrame(names | {"subject": ids.categories.take(ids.codes)})
