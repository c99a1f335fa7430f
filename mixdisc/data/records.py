"""Validated data: one tidy table, and the record of how it was read."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol, Self, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mixdisc.checks import as_tuple
from mixdisc.data.arrays import Bools, Floats, Ints, occurring, without_unused
from mixdisc.data.audit import LEFT_OUT, Audit
from mixdisc.data.columns.covariates import frame_of
from mixdisc.data.columns.joining import joined_covariates
from mixdisc.data.files.origin import Origin, with_rows
from mixdisc.data.files.sources import Source, SourceOptions
from mixdisc.data.files.table import Doubt, Names
from mixdisc.data.files.units import DAYS_IN, one_of
from mixdisc.data.groups import cells_of
from mixdisc.data.instruments import Instrument
from mixdisc.data.keys import as_in_data
from mixdisc.display import Block, Displayed
from mixdisc.errors import DataError
from mixdisc.notes import on_files
from mixdisc.notes.note import of_kind
from mixdisc.text import counted, level_name, listing, people

DOMAIN = "domain"


def domains(loss: Bools) -> pd.Categorical:
    return pd.Categorical.from_codes(loss.astype(np.int8), ["gain", "loss"])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Data(Displayed):
    """Answers, with one row of `frame` for each usable trial or point.

    task: "delay" or "probability".
    conditions: the columns that tell a person's repeats apart.
    covariates: the other columns kept from the source. In very large studies a numeric one
        is held as float32 if that loses nothing.
    spellings: for a numeric covariate with few values, those that the source writes in a way of
        its own, such as {"site": {1.0: "01"}}.
    doubts: the covariates that no model may use as they are, such as an age of 999.
    signed: whether the study has losses. Amounts are sizes, and the column `domain` is "gain" or
        "loss".
    """

    outcome: ClassVar[str]  # the column of answers
    answer_name: ClassVar[str]
    mean_name: ClassVar[str]

    frame: pd.DataFrame
    task: str
    conditions: tuple[str, ...]
    covariates: tuple[str, ...]
    delay_unit: str
    audit: Audit
    spellings: dict[str, dict[float, str]] = field(default_factory=dict)
    doubts: dict[str, Doubt] = field(default_factory=dict)
    signed: bool = False

    def __post_init__(self) -> None:
        # A column that is dropped, as before results are passed on, leaves no values behind.
        for name in ("spellings", "doubts"):
            kept = {key: own for key, own in getattr(self, name).items() if key in self.frame}
            object.__setattr__(self, name, kept)

    def require_settled(self, columns: Iterable[str]) -> None:
        """Refuse to use a column that still holds what put it in doubt."""
        for name in filter(self.doubts.__contains__, columns):
            values, message = self.doubts[name]
            if not values or self.frame[name].isin(values).any():
                raise DataError(message)

    @property
    def losses(self) -> Bools:
        """For each row, whether it is about a loss."""
        if not self.signed:
            return np.zeros(len(self.frame), bool)
        return np.asarray(self.frame[DOMAIN] == "loss")

    @property
    def is_mirrored(self) -> bool:
        """Whether some answers run the other way, as choices between losses do."""
        return self.signed and self.outcome == "choice"

    def mirrored(self, shares: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Shares of larger choices on these rows as shares of patient ones, and back again."""
        return np.where(self.losses[rows], 1 - shares, shares) if self.is_mirrored else shares

    @property
    def cost_name(self) -> str:
        """What rewards are discounted by, which need not be time."""
        if self.task == "probability":
            return "odds against"
        return "delay" if self.delay_unit in DAYS_IN else "distance"

    @property
    def cost(self) -> str:
        """The column that curves discount over."""
        return "odds" if self.task == "probability" else "delay"

    @property
    def title(self) -> str:
        """As in 'Delay discounting of losses'."""
        basis = "probability" if self.task == "probability" else self.cost_name
        of = " of losses" if self.losses.all() else " of gains and losses"
        return f"{basis.capitalize()} discounting{of if self.losses.any() else ''}"

    @property
    def rate_symbol(self) -> str:
        """The rate's letter: h for probability discounting, and otherwise k."""
        return "h" if self.task == "probability" else "k"

    @property
    def rate_unit(self) -> str:
        """' per day', or nothing for odds."""
        return "" if self.task == "probability" else f" per {one_of(self.delay_unit)}"

    @property
    def answers_text(self) -> str:
        """Their number, as in '27 choices'."""
        return counted(len(self.frame), self.answer_name)

    @property
    def n_subjects(self) -> int:
        """The number of people who have a usable answer."""
        people = self.frame["subject"].array
        return int(occurring(people.codes, len(people.categories)).sum())

    @property
    def is_numbered(self) -> bool:
        """Whether people have no ids but the numbers of their rows."""
        return bool(of_kind(self.audit.notes, on_files.row_per_person))

    def level_name(self, column: str, level: object) -> str:
        """A level of a column that serves as a factor, as the source spells it."""
        own = self.spellings.get(column, {})
        return own[level] if level in own else level_name(level)

    def level_names(self, levels: pd.DataFrame) -> list[str]:
        """Each row's combination of levels."""
        columns = list(as_in_data(levels, self.frame))
        rows = levels.to_numpy(object)
        return [", ".join(map(self.level_name, columns, row)) for row in rows]

    def cells_in(self, table: pd.DataFrame) -> pd.DataFrame:
        """The person and the conditions of each row of the flags or the scores."""
        keys = ["subject", *self.conditions]
        return table.iloc[:, : len(keys)].set_axis(keys, axis=1)

    def subset(self, mask: ArrayLike) -> Self:
        """The rows where `mask` is true, with their index labels and their `log_rate` as is."""
        if isinstance(mask, pd.Series) and not mask.index.equals(self.frame.index):
            raise DataError("The mask's index is not that of data.frame. Build it from data.frame.")
        keep = np.asarray(mask)
        if keep.dtype != bool or keep.shape != (len(self.frame),):
            raise DataError(
                f"A subset needs True or False for each of the {len(self.frame):,} rows of "
                "data.frame, such as data.frame['age'] >= 18."
            )
        if not keep.any():
            raise DataError("No row is left. Keep at least one person.")
        frame = (self.frame if keep.all() else self.frame.loc[keep]).copy(deep=False)
        for name, dtype in frame.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                values = frame[name].array
                if (trimmed := without_unused(values)) is not values:
                    frame[name] = trimmed
        return replace(self, frame=frame)

    def exclude(
        self, subjects: Iterable[object] | str, reason: str = "excluded on request"
    ) -> Self:
        """The data without these people. The audit records who left and why."""
        ids = pd.Index(list(as_tuple(subjects))).astype(str).unique()
        unknown = ids.difference(self.frame["subject"].cat.categories)
        if len(unknown):
            raise DataError(
                f"Cannot exclude {listing(unknown)}: no such person is in the data. "
                "Give ids as the file spells them."
            )
        if not len(ids):
            return self
        gone = self.frame["subject"].isin(ids).to_numpy()
        kept = self.subset(~gone)
        who = f"{people(len(ids))}: {listing(ids, 20, quote=False)}"
        lines = [*self.audit.left_out.to_numpy().tolist(), [f"answers {reason}", gone.sum(), who]]
        audit = replace(
            self.audit,
            n_subjects=self.audit.n_subjects - len(ids),
            n_obs=self.audit.n_obs - int(gone.sum()),
            left_out=pd.DataFrame(lines, columns=LEFT_OUT),
        )
        return replace(kept, audit=audit)

    def with_covariates(
        self,
        source: Source,
        *,
        subject: Names = "subject",
        columns: Iterable[str] | str | None = None,
        **options: Unpack[SourceOptions],
    ) -> Self:
        """The data with the columns of a second table, such as demographics or the flags.

        The table has one row for each person, or for each person and condition. `subject` names
        its id column and `columns` those to take (all by default). `missing`, `encoding`,
        `decimal`, `sheet`, `where` and `allow` are as in `read_choices`.
        """
        added, log = joined_covariates(
            self.frame, self.conditions, source, subject, columns, options, self.is_numbered
        )
        frame = frame_of(dict(self.frame.items()) | added.columns, self.frame.index)
        audit = replace(
            self.audit,
            notes=(*self.audit.notes, *log.notes),
            warnings=(*self.audit.warnings, *log.warnings),
        )
        return replace(
            self,
            frame=frame,
            covariates=(*self.covariates, *added.columns),
            audit=audit,
            spellings=self.spellings | added.spellings,
            doubts=self.doubts | added.doubts,
        )

    def blocks(self) -> list[Block]:
        size = f"{self.answers_text} from {people(self.n_subjects)}"
        return [f"{self.title}: {size}.", self.frame.head()]


class _HoldsData(Protocol):
    @property
    def data(self) -> Data: ...


class OnData:
    """The size of a result that holds the data that it rests on."""

    @property
    def n_obs(self: _HoldsData) -> int:
        """The number of rows that were fitted."""
        return len(self.data.frame)

    @property
    def n_subjects(self: _HoldsData) -> int:
        """The number of people who were fitted."""
        return len(self.data.frame["subject"].array.categories)


def require_data(data: object, needed_by: str) -> None:
    if not isinstance(data, Data):
        given = "path" if isinstance(data, str | os.PathLike) else type(data).__name__
        raise DataError(
            f"{needed_by} needs a study, not a {given}. Read it with read_choices or "
            "read_indifference first."
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChoiceData(Data):
    """Choices between a smaller and a larger reward; `choice` is 1 for the larger.

    catch_trials: subject, the conditions, n_catch and n_catch_failed, for those who had any.
    log_rate_centre: add it to `log_rate` to get the log of the rate itself.
    adaptive: whether the offers were tailored to each person.
    origin: the source as it was written, with the trials that the frame lacks, such as missed
        ones. None for data that were not read, and in results saved by version 0.1.
    """

    outcome: ClassVar[str] = "choice"
    answer_name: ClassVar[str] = "choice"
    mean_name: ClassVar[str] = "share of larger choices"

    instrument: Instrument | None
    catch_trials: pd.DataFrame
    log_rate_centre: float
    adaptive: bool = False
    origin: Origin | None = None

    def subset(self, mask: ArrayLike) -> Self:
        """The rows where `mask` is true, with their index labels and their `log_rate` as is."""
        kept = super().subset(mask)
        if self.origin is None or len(kept.frame) == len(self.frame):
            return kept
        return replace(kept, origin=self._origin_of(self.origin, np.asarray(mask)))

    def _origin_of(self, origin: Origin, keep: Bools) -> Origin:
        """A person or a condition that goes leaves nothing behind. A single trial is set aside."""
        cells, names = cells_of(self.frame, self.conditions)
        stays = occurring(cells[keep], len(names))
        labels, others, rows = self.frame.index, origin["others"], origin["other_rows"]
        if others is not None:
            gone = pd.MultiIndex.from_frame(names[~stays].astype(str))
            kept = others["subject"].isin(names["subject"][stays]).to_numpy() | stays.all()
            kept &= ~pd.MultiIndex.from_frame(others[list(names)].astype(str)).isin(gone)
            others, rows = others[kept], rows[kept]
        if (aside := stays[cells] & ~keep).any():
            own = self.frame.loc[aside, ~self.frame.columns.isin(self.covariates)]
            others = pd.concat([others, own] if len(rows) else [own])
            rows = np.append(rows, origin["answers"][labels[aside]])
        in_use = occurring(np.append(origin["answers"][labels[keep]], rows), len(origin["files"]))
        others = others if len(rows) else None
        return with_rows(origin | {"others": others, "other_rows": rows}, in_use)

    @property
    def patient_name(self) -> str:
        """The option that `patient` marks."""
        if not self.losses.any():
            return "the larger reward"
        return "the smaller loss" if self.losses.all() else "the larger gain or the smaller loss"

    @property
    def patient(self) -> Bools:
        """For each row, whether the choice speaks for a low rate.

        That is the larger gain, but the smaller loss: whoever discounts steeply puts payment off.
        """
        larger = self.frame["choice"].to_numpy() == 1
        return np.asarray(larger != self.losses if self.signed else larger)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IndifferenceData(Data):
    """Indifference points; `value` is a proportion of `amount`."""

    outcome: ClassVar[str] = "value"
    answer_name: ClassVar[str] = "indifference point"
    mean_name: ClassVar[str] = "mean indifference point"
