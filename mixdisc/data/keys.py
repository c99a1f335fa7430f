"""The user's columns in a table of results, where a name of theirs may already be taken."""

from __future__ import annotations

from collections.abc import Collection

import pandas as pd

_SUFFIX = "_in_data"


def clear_of(keys: pd.DataFrame, results: Collection[str]) -> pd.DataFrame:
    """A key that bears a result's name is renamed, not lost."""
    taken, names = {*keys, *results}, {}
    for name in (name for name in keys if name in results):
        names[name] = name + _SUFFIX
        while names[name] in taken:
            names[name] += "_"
    return keys.rename(columns=names) if names else keys


def beside(keys: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Key columns, then results."""
    return pd.concat([clear_of(keys, results.columns).reset_index(drop=True), results], axis=1)


def as_in_data(keys: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """The keys under the names that they have in the data's `frame`."""
    renamed = keys.columns.difference(frame.columns)
    return keys.rename(columns={name: name.rstrip("_").removesuffix(_SUFFIX) for name in renamed})
