"""Array types, and the grouping of equal rows."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]


def distinct_rows(columns: Iterable[Array], n_rows: int) -> tuple[Array, Array]:
    """Number the distinct rows of some columns: each row's number, and a row for each number."""
    codes, bound, is_dense = np.zeros(n_rows, dtype=np.int64), 1, False
    for column in columns:
        levels, values = pd.factorize(column, use_na_sentinel=False, size_hint=64)
        if bound == 1:
            codes, bound, is_dense = levels, len(values), True
        elif len(values) > 1:
            if bound * len(values) >= 2**62:
                codes, kept = pd.factorize(codes)
                bound = len(kept)
            codes *= len(values)
            codes += levels
            bound, is_dense = bound * len(values), False
    if not is_dense and bound > 1:
        codes, kept = pd.factorize(codes, size_hint=64)
        bound = len(kept)
    examples = np.empty(min(bound, n_rows), dtype=np.intp)
    examples[codes] = np.arange(n_rows)
    return codes, examples


def members(codes: Array) -> list[Array]:
    """The positions that hold each distinct code."""
    if not len(codes):
        return []
    order = np.argsort(codes, kind="stable")
    ordered = codes[order]
    cuts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(order)]
    return [order[start:stop] for start, stop in pairwise(cuts)]


def runs_of(starts: Array, lengths: Array) -> Array:
    """The ranges that begin at `starts`, joined end to end."""
    ends = np.cumsum(lengths)
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - ends + lengths, lengths))


def stacked(array: Array) -> Array:
    """With its first two axes made one."""
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
