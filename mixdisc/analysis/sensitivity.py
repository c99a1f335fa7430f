"""What the results owe to the flagged people, the one-sided ones and the careless class."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from mixdisc.analysis.effects import EFFECTIVE_RATE, planned_contrasts
from mixdisc.analysis.plan import FLAGS, Plan
from mixdisc.analysis.screening import is_adaptive, one_sided_people
from mixdisc.data import Data
from mixdisc.display import Block, Displayed
from mixdisc.errors import MixdiscError
from mixdisc.fitting.mixed import fit_model
from mixdisc.inference.by_person.posteriors import as_known
from mixdisc.inference.noise import noise_levels
from mixdisc.models.design.rows import trial_columns, usable
from mixdisc.models.formula.factors import column_factor
from mixdisc.models.model import Model
from mixdisc.models.noise import without_careless
from mixdisc.models.parameters import CARELESS
from mixdisc.models.quantities import UndefinedQuantityError, quantity
from mixdisc.models.specification import MAGNITUDE, restated, specify
from mixdisc.notes import on_analysis
from mixdisc.notes.note import Note
from mixdisc.results.fit import Fit
from mixdisc.selection import Comparison, compare
from mixdisc.selection.averaging.contributions import keys_of
from mixdisc.selection.fair_fits import failure_text
from mixdisc.text import counted

EVERYONE, WITHOUT, ADJUSTED = "everyone", "without the flagged", "flag as a covariate"
NO_ONE_SIDED, NO_CARELESS = "without the one-sided", "without the careless class"
# A remnant is too small to test below the first number, or below the second if it is a minority.
FEWEST_LEFT, FEWEST_OF_MANY, FEWEST_IN_GROUP = 8, 20, 3
# With fewer careless cells than this expected in all, a fit without the class is the same fit.
LEAST_CARELESS = 0.5
PURPOSE = "The sensitivity analysis"
COLUMNS = ["analysis", "n_subjects", "model", "mean", "sd", "correlation"]


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Displayed):
    """The main results in several analyses. They rest on different rows, and are never ranked.

    Beside everyone, as far as the study gives cause: without the flagged people, with the flag as
    a covariate, without those who always chose one side, and without the careless class.

    table: for each analysis, its best model, the mean and SD of people's log_k_effective, and
        the correlation of those estimates with the ones from the analysis of everyone. It is
        empty when there was nothing to try, and `notes` then says why.
    contrasts: the study's contrasts in each analysis, and that of the flag itself.
    """

    flag: str
    n_flagged: int
    table: pd.DataFrame
    contrasts: pd.DataFrame | None
    notes: tuple[Note, ...]

    def blocks(self) -> list[Block]:
        tables = [
            table for table in (self.table, self.contrasts) if table is not None and len(table)
        ]
        flagged = counted(self.n_flagged, "person", "people")
        return [
            f"Sensitivity analysis, with {flagged} flagged as {self.flag}",
            *tables,
            *self.notes,
        ]


def _with_covariate(model: Model, data: Data, column: str) -> Model:
    """The column enters every parameter that varies by subject, and a regression's slopes."""
    specification, factor = specify(model, data), column_factor(column)
    slopes = (
        trial_columns(data) - {MAGNITUDE} if specification.response.curve is None else frozenset()
    )
    formulas = []
    for number, formula in enumerate(specification.formulas.values()):
        moved = [t for t in formula.fixed if all(slopes.issuperset(f.variables) for f in t)]
        added = [(factor, *term) for term in moved] if formula.random or not number else []
        formulas.append(replace(formula, fixed=(*formula.fixed, *added)))
    return restated(model, formulas, model.title)


def _marked(data: Data, is_flagged: pd.Series) -> tuple[Data, str]:
    column = "flagged"
    while column in data.frame:
        column += "_"
    frame = data.frame.copy(deep=False)
    frame[column] = pd.Categorical.from_codes(is_flagged.to_numpy(np.int8), ["no", "yes"])
    return replace(data, frame=frame, covariates=(*data.covariates, column)), column


@dataclass(frozen=True)
class _Analysis:
    data: Data
    kept: pd.Series | None = None  # of its rows; they are copied only when their turn comes
    restate: Callable[[Model], Model] | None = None
    covariate: str | None = None


def _compared(main: Comparison, fits: dict[str, Fit], analysis: _Analysis, seed: int) -> Comparison:
    data = analysis.data if analysis.kept is None else analysis.data.subset(analysis.kept)

    def again(fit: Fit) -> Fit:
        model = analysis.restate(fit.model) if analysis.restate else fit.model
        if model == fit.model and fit.data.frame.index.equals(data.frame.index):
            return fit
        return Fit(fit_model(model, data, start=fit.estimate))

    stated = dict(zip(main.table["model"], main.table["prior"], strict=True))
    priors = [stated[name] for name in fits]
    refits = {name: again(fit) for name, fit in fits.items()}
    return compare(refits, criterion=main.criterion, n=main.n, priors=priors, seed=seed)


def _rates(comparison: Comparison, main_fits: dict[str, Fit], weights: str) -> pd.Series:
    """Their errors are not shown, so a refit's estimates are taken as known, which is quicker."""
    fits = {
        name: fit if fit is main_fits[name] else Fit(as_known(fit.estimate, fit.estimate.values))
        for name, fit in comparison.own_fits(PURPOSE)[0].items()
    }
    people = replace(comparison, fits={**fits}).subjects(weights=weights)
    return people.set_index(keys_of(people))["estimate"]


def _correlation(estimates: pd.Series, others: pd.Series | None) -> float:
    if others is None:
        return float("nan")
    pairs = pd.concat([estimates, others], axis=1, join="inner").dropna()
    return float(pairs.corr().iloc[0, 1])


def _is_too_small(remnant: pd.DataFrame, everyone: Data, groups: Sequence[str]) -> bool:
    left = remnant["subject"].nunique()
    if left < FEWEST_LEFT or left < min(FEWEST_OF_MANY, everyone.n_subjects / 2):
        return True
    for group in groups:
        before, after = (
            rows.groupby(group, observed=True)["subject"].nunique()
            for rows in (everyone.frame, remnant)
        )
        if (after.reindex(before.index, fill_value=0) < before.clip(upper=FEWEST_IN_GROUP)).any():
            return True
    return False


def _has_careless_cells(fit: Fit) -> bool:
    shares = (each for each in noise_levels(fit.design) if each.parameter == CARELESS)
    return sum(each.n_cells * each.value(fit.coefficients) for each in shares) > LEAST_CARELESS


def _alternatives(
    fits: Iterable[Fit], data: Data, is_flagged: pd.Series, groups: Sequence[str]
) -> tuple[dict[str, _Analysis], list[Note]]:
    """Those that could differ from the analysis of everyone, and notes on the others."""
    analyses, notes = {}, []

    def without(name: str, gone: pd.Series) -> None:
        remnant = data.frame.loc[~gone, list(dict.fromkeys(["subject", *groups]))]
        if _is_too_small(remnant, data, groups):
            notes.append(on_analysis.remnant_too_small(name, remnant["subject"].nunique()))
        else:
            analyses[name] = _Analysis(data, ~gone)

    if is_flagged.all():
        notes.append(on_analysis.everybody_flagged())
    elif is_flagged.any():
        without(WITHOUT, is_flagged)
        marked, column = _marked(data, is_flagged)
        adjusted = partial(_with_covariate, data=marked, column=column)
        analyses[ADJUSTED] = _Analysis(marked, restate=adjusted, covariate=column)
    elif not is_adaptive(data):
        notes.append(on_analysis.nobody_flagged())
    if one_sided := one_sided_people(data):
        without(NO_ONE_SIDED, data.frame["subject"].isin(one_sided))
    if any(map(_has_careless_cells, fits)):
        analyses[NO_CARELESS] = _Analysis(data, restate=without_careless)
    return analyses, notes


def sensitivity(
    main: Comparison, data: Data, flagged: Sequence[str], plan: Plan, contrasts: Sequence[str]
) -> Sensitivity:
    """`data` holds the flagged people, whether or not the main comparison does."""
    fits = main.own_fits(PURPOSE)[0]
    data = usable([fit.model for fit in fits.values()], data)[0]
    is_flagged = data.frame["subject"].isin(flagged)
    n_flagged = int(data.frame["subject"][is_flagged].nunique())
    result = Sensitivity(
        plan.exclude or FLAGS[0], n_flagged, pd.DataFrame(columns=COLUMNS), None, ()
    )
    if plan.sensitivity == "none":
        return replace(result, notes=(on_analysis.no_sensitivity(),))
    if plan.sensitivity == "best":
        fits = dict([next((name, fit) for name, fit in fits.items() if _has_rate(fit))])
    alternatives, notes = _alternatives(fits.values(), data, is_flagged, plan.groups)
    if not alternatives:
        return replace(result, notes=tuple(notes))
    rows, effects, everyone = [], [], None
    for analysis, way in ({EVERYONE: _Analysis(data)} | alternatives).items():
        try:
            comparison = _compared(main, fits, way, plan.seed)
            rates = _rates(comparison, fits, plan.weights)
        except (MixdiscError, MemoryError) as error:
            notes.append(on_analysis.analysis_failed(analysis, failure_text(error)))
            continue
        everyone = rates if analysis == EVERYONE else everyone
        agreement = _correlation(rates, everyone)
        size = comparison.own_fits(PURPOSE)[1].n_subjects
        rows.append((analysis, size, comparison.best, rates.mean(), rates.std(), agreement))
        wanted = [*contrasts, *filter(None, [way.covariate])]
        table, failures = planned_contrasts(comparison, wanted, plan, strict=False)
        # In a large study, these fits and the next ones would not both find room.
        del comparison
        effects += [] if table is None else [table.assign(analysis=analysis)]
        notes += [
            on_analysis.failure_in_analysis(analysis, failure) for failure in failures.values()
        ]
    joined = pd.concat(effects, ignore_index=True) if effects else None
    if joined is not None:
        joined.insert(0, "analysis", joined.pop("analysis"))
    if plan.sensitivity == "best":
        notes.insert(0, on_analysis.one_model(next(iter(fits))))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return replace(result, table=table, contrasts=joined, notes=tuple(notes))


def _has_rate(fit: Fit) -> bool:
    try:
        quantity(fit.design, EFFECTIVE_RATE)
    except UndefinedQuantityError:
        return False
    return True
