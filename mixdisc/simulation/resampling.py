"""Studies made of whole people drawn from another study."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from mixdisc.checks import as_tuple, require_one_of
from mixdisc.data import ChoiceData, Data
from mixdisc.data.groups import first_rows, varies_within
from mixdisc.engine.arrays import Array, distinct_rows, runs_of
from mixdisc.errors import ModelError
from mixdisc.fitting.mixed import COPY_MARK
from mixdisc.inference.effects.marginal import is_continuous
from mixdisc.models.design.design import Design
from mixdisc.notes import on_answers

AnyData = TypeVar("AnyData", bound=Data)


def rows_of_people(frame: pd.DataFrame, people: Array, ids: pd.Index) -> pd.DataFrame:
    """The rows of each of `people`, who are codes of the subject column, under new ids."""
    codes = frame["subject"].array.codes
    sizes = np.bincount(codes)
    order = np.argsort(codes, kind="stable")
    rows = order[runs_of((np.cumsum(sizes) - sizes)[people], sizes[people])]
    taken = frame.take(rows).reset_index(drop=True)
    numbers = np.repeat(np.arange(len(people)), sizes[people])
    taken["subject"] = pd.Categorical.from_codes(numbers, ids)
    return taken


def strata_of(designs: Iterable[Design]) -> list[str]:
    """The models' factors between people, whose levels keep their sizes in every resample."""
    return sorted(
        {
            name
            for design in designs
            for name in design.between
            if name in design.data.frame and not is_continuous(design, name)
        }
    )


def _stratum_of_people(frame: pd.DataFrame, strata: Sequence[str]) -> Array:
    for name in strata:
        require_one_of("column", name, map(str, frame.columns))
    codes = frame["subject"].array.codes
    of_row = distinct_rows([frame[name].array for name in strata], len(frame))[0]
    if varies_within(of_row, [codes]):
        raise ModelError(
            f"The strata {list(strata)} vary within people, and whole people are drawn. "
            "Name only columns that are constant for each person."
        )
    return np.asarray(of_row[first_rows(codes)], dtype=np.intp)


def resample_subjects(
    data: AnyData, rng: np.random.Generator | np.random.SeedSequence, strata: Sequence[str] = ()
) -> AnyData:
    """As many people, drawn with replacement within each combination of the `strata` columns.

    Each draw is a person of its own, whose id is the original's, "#", and the draw's number.
    """
    stratum = _stratum_of_people(data.frame, as_tuple(strata))
    sizes = np.bincount(stratum)
    starts = np.cumsum(sizes) - sizes
    picks = np.random.default_rng(rng).integers(sizes[stratum])
    people = np.argsort(stratum, kind="stable")[starts[stratum] + picks]
    originals = data.frame["subject"].array.categories[people]
    ids = originals + COPY_MARK + pd.RangeIndex(1, len(people) + 1).astype(str)
    frame = rows_of_people(data.frame, people, ids)
    audit = replace(
        data.audit,
        n_subjects=len(people),
        n_obs=len(frame),
        notes=(*data.audit.notes, on_answers.resampled()),
    )
    if isinstance(data, ChoiceData):
        data = replace(data, origin=None)
    if isinstance(data, ChoiceData) and len(data.catch_trials):
        catches = data.catch_trials.astype({"subject": str}).rename(columns={"subject": 0})
        drawn = pd.DataFrame({"subject": pd.Categorical(ids, ids), 0: originals})
        data = replace(data, catch_trials=drawn.merge(catches, on=0).drop(columns=0))
    # Taking every row forgets the levels that nobody drawn has.
    return replace(data, frame=frame, audit=audit).subset(np.ones(len(frame), dtype=bool))
