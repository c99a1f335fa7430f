"""Each person's estimates: posterior means, their intervals, and their reliability."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from mixdisc.checks import tail_share
from mixdisc.data import Data
from mixdisc.data.groups import first_rows, group_codes
from mixdisc.data.keys import beside
from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.interface import Integrator
from mixdisc.engine.integrate.settling import settle
from mixdisc.engine.integrate.summaries import Summary, summarise
from mixdisc.errors import ModelError
from mixdisc.fitting.estimate import Estimate
from mixdisc.fitting.starts import starting_values
from mixdisc.inference.by_person.blind import blind_fit, informants
from mixdisc.inference.by_person.modes import conditional_modes
from mixdisc.inference.by_person.posteriors import Posteriors, integrator_for
from mixdisc.inference.intervals import pooled_moments, skewed_quantile
from mixdisc.models.design.design import Design
from mixdisc.models.design.layout import variables_of
from mixdisc.models.design.rows import require_alike, trial_columns, usable
from mixdisc.models.formula.factors import Column
from mixdisc.models.quantities import Quantity, loadings_for, quantity

SUMMARY_COLUMNS = ("estimate", "std_error", "skewness", "posterior_sd")
P_CARELESS, INFORMED_BY = "p_careless", "informed_by"


def distinguished(design: Design) -> list[str]:
    """The conditions that the model tells apart: its factors that vary within people."""
    conditions = [
        name
        for name in design.specification.variables
        if name not in trial_columns(design.data)
        and (name in design.categorical or name in design.data.conditions)
        and name not in design.between
    ]
    return list(dict.fromkeys([*conditions, *design.specification.nesting]))


def conditions_of(design: Design) -> list[str]:
    """The columns that tell a person's cells apart, in the data or in the model."""
    return list(dict.fromkeys([*design.data.conditions, *distinguished(design)]))


def with_informants(table: pd.DataFrame, sources: Sequence[str]) -> pd.DataFrame:
    """A table of people with a column that says what informed them, unless they are blind."""
    if not sources:
        return table
    return beside(table, pd.DataFrame({INFORMED_BY: ", ".join(sources)}, range(len(table))))


def people_in_conditions(design: Design) -> tuple[dict[str, Column], Array, tuple[Array, Array]]:
    """The id columns of a table of people, and each trial type's condition within a cell.

    With them come each row's cell and its condition there.
    """
    conditions, in_cells = distinguished(design), variables_of(design.coordinates)
    keys = [pd.Categorical(design.types[name]) for name in conditions if name in in_cells]
    condition_of_type = group_codes([np.zeros(len(design.unscaled.loadings), int), *keys])
    people = design.subject_of_row
    rows = first_rows(group_codes([people, *(design.columns[name] for name in conditions)]))
    ids = {"subject": design.subjects[people[rows]]}
    ids |= {name: np.asarray(design.columns[name][rows]) for name in conditions}
    places = design.cells.of_row[rows], condition_of_type[design.type_of_row[rows]]
    return ids, condition_of_type, places


def input_maps(design: Design, wanted: Quantity, condition_of_type: Array) -> Array:
    """[tabled cell, condition, input, coordinate]: loadings averaged over each condition's trials.

    Terms that describe the trial are averaged over the whole study, so that everyone is
    measured at the same amounts; other terms stay at the person's own means.
    """
    n_cells, n_conditions = design.unscaled.n_cells, int(condition_of_type.max()) + 1
    frequency = np.bincount(design.type_of_row)
    by_type = np.stack([loadings_for(design, needed) for needed in wanted.inputs], axis=1)
    shares = (condition_of_type == np.arange(n_conditions)[:, None]) * frequency
    overall = np.einsum("ct,tia->cia", shares / shares.sum(axis=1, keepdims=True), by_type)
    maps = np.tile(overall, (n_cells, 1, 1, 1))
    ignored = {*trial_columns(design.data), *distinguished(design)}
    for number, effect in enumerate(design.coordinates):
        if ignored.issuperset(effect.variables):
            continue
        cells = design.tabled_of_row * n_conditions + condition_of_type[design.type_of_row]
        sizes = np.maximum(np.bincount(cells, minlength=n_cells * n_conditions), 1)
        for position, column in enumerate(by_type[:, :, number].T):
            sums = np.bincount(cells, column[design.type_of_row], len(sizes))
            maps[:, :, position, number] = (sums / sizes).reshape(n_cells, n_conditions)
    return maps


def _edge_of_separation(estimate: Estimate, parameter: str) -> Array:
    """The estimates, with a parameter's unbounded ones drawn back until their test rejects."""
    design = estimate.design
    start = design.problem.basis @ starting_values(design)[0]
    unbounded = np.zeros(len(start), dtype=bool)
    unbounded[: len(design.fixed)] = [
        e.parameter == parameter and e.name in estimate.diagnostics.separated for e in design.fixed
    ]
    back, share = (start - estimate.values) * unbounded, 0.5
    for halving in range(2, 9):
        loss = estimate.log_lik - marginal_log_lik(design, estimate.values + share * back).sum()
        share += 2.0**-halving * (1 if loss < 1.92 else -1)
    return np.asarray(estimate.values + share * back)


def _around_the_estimate(
    estimate: Estimate, design: Design, summary_at: Callable[[Array, Integrator], Summary]
) -> tuple[Summary, Array]:
    """The summary at the estimates, and its variance with their uncertainty added."""
    summary = summary_at(estimate.values, integrator_for(estimate, design))
    spread = np.einsum(
        "uck,uck->uc", summary.sensitivity @ estimate.covariance, summary.sensitivity
    )
    variance = summary.variance + estimate.small_sample_factor * np.maximum(spread, 0.0)
    separated = estimate.diagnostics.separated
    for parameter in {e.parameter for e in estimate.design.fixed if e.name in separated}:
        # At an infinite coefficient everyone in its group looks certain. Their intervals must
        # reach to where they would be at the nearest value that the data allow.
        nearest = _edge_of_separation(estimate, parameter)
        edge = summary_at(nearest, settle(design.unscaled, nearest).integrator)
        variance = np.maximum(variance, edge.variance + ((edge.mean - summary.mean) / 1.96) ** 2)
    return summary, variance


def _over_draws(summaries: Sequence[Summary]) -> tuple[Summary, Array]:
    """Likewise, from the summaries at draws from the population's posterior."""
    means, variances, thirds, careless = (
        np.array([getattr(each, name) for each in summaries])
        for name in ("mean", "variance", "third_moment", "careless")
    )
    mean, variance, third = pooled_moments(means, variances, thirds)
    known = variances.mean(axis=0)
    return Summary(mean, known, third, np.empty(0), careless.mean(axis=0)), variance


def _posterior_table(
    estimate: Estimate, name: str, design: Design, draws: Array | None
) -> pd.DataFrame:
    """The ids, then SUMMARY_COLUMNS. `design` holds the fit's own people, or new ones."""
    wanted = quantity(estimate.design, name)
    if design is not estimate.design and wanted.inputs[0].parameter is None:
        wanted = quantity(design, name)
    ids, condition_of_type, (cells, conditions) = people_in_conditions(design)
    maps = input_maps(design, wanted, condition_of_type)
    moving = draws is None and bool(estimate.covariance.any())

    def summary_at(values: Array, integrator: Integrator) -> Summary:
        with np.errstate(all="ignore"):
            return summarise(integrator, values, wanted.function, maps, moving=moving)

    summary, variance = (
        _around_the_estimate(estimate, design, summary_at)
        if draws is None
        else _over_draws([summary_at(x, settle(design.unscaled, x).integrator) for x in draws])
    )
    skewness = summary.third_moment / np.maximum(variance, 1e-100) ** 1.5
    values = (summary.mean, np.sqrt(variance), skewness, np.sqrt(summary.variance))
    places = design.tabled_of_cell[cells], conditions
    summaries = {name: own[places] for name, own in zip(SUMMARY_COLUMNS, values, strict=True)}
    if design.response.has_careless:
        summaries[P_CARELESS] = summary.careless[places[0]]
    return beside(pd.DataFrame(ids), pd.DataFrame(summaries))


def _with_intervals(table: pd.DataFrame, level: float, bounds: tuple[float, float]) -> pd.DataFrame:
    moments = [table[column].to_numpy() for column in SUMMARY_COLUMNS[:3]]
    tail = tail_share(level)
    results = table[list(SUMMARY_COLUMNS[:2])].assign(
        conf_low=np.clip(skewed_quantile(tail, *moments), *bounds),
        conf_high=np.clip(skewed_quantile(1 - tail, *moments), *bounds),
    )
    ids, others = table.loc[:, :"estimate"], table.loc[:, SUMMARY_COLUMNS[-1] :]
    return beside(ids.iloc[:, :-1], results.join(others.iloc[:, 1:]))


def _reliability(table: pd.DataFrame) -> float:
    """The share of the variance between people that their data reveal."""
    conditions = list(table.loc[:, :"estimate"].columns[1:-1])
    estimates = table["estimate"]
    centres = (
        estimates.groupby([table[c] for c in conditions]).transform("mean")
        if conditions
        else estimates.mean()
    )
    revealed = ((estimates - centres) ** 2).mean()
    total = revealed + (table["posterior_sd"] ** 2).mean()
    return float(revealed / total) if total > 1e-12 else float("nan")


def marginal_log_lik(design: Design, estimates: Array) -> pd.Series:
    by_unit = settle(design.unscaled, estimates).unit_log_lik
    index = design.subjects.rename("subject")
    return pd.Series(by_unit[design.unit_of_subject], index=index, name="log_lik")


class People:
    """What one fit says of its own people, or of new ones. It keeps its own people's tables."""

    def __init__(self, estimate: Estimate, draws: Array | None = None) -> None:
        """Any `draws` from the population's posterior take the place of the estimates."""
        self._draws = draws
        self._estimate, self._tables = estimate, dict[str, pd.DataFrame]()

    def _design(self, data: Data | None) -> Design:
        fitted = self._estimate.design
        if data is None:
            return fitted
        require_alike(fitted.data, data)
        return Design(fitted.model, usable([fitted.model], data)[0], like=fitted)

    def posterior(self, name: str, data: Data | None = None) -> pd.DataFrame:
        if data is not None:
            return _posterior_table(self._estimate, name, self._design(data), self._draws)
        if name not in self._tables:
            estimate = self._estimate
            self._tables[name] = _posterior_table(estimate, name, estimate.design, self._draws)
        return self._tables[name].copy()

    @cached_property
    def informants(self) -> list[str]:
        return informants(self._estimate.design, conditions_of(self._estimate.design))

    @cached_property
    def _blind(self) -> tuple[People, pd.DataFrame]:
        refit, ids = blind_fit(self._estimate, conditions_of(self._estimate.design))
        return People(refit), ids

    def blind_posterior(self, name: str) -> pd.DataFrame:
        # A model without the quantity is spared its refit.
        quantity(self._estimate.design, name)
        if not self.informants:
            return self.posterior(name)
        people, ids = self._blind
        return beside(ids, people.posterior(name).drop(columns="subject"))

    def intervals(self, name: str, level: float, data: Data | None, blind: bool) -> pd.DataFrame:
        if blind and data is not None:
            raise ModelError("blind=True is for the fit's own people. Drop it, or drop data=.")
        table = self.blind_posterior(name) if blind else self.posterior(name, data)
        table = _with_intervals(table, level, quantity(self._estimate.design, name).bounds)
        return with_informants(table, [] if blind else self.informants)

    def reliability(self, name: str) -> float:
        return _reliability(self.posterior(name))

    def modes(self, data: Data | None) -> pd.DataFrame:
        return conditional_modes(Posteriors.of(self._estimate, self._design(data)))

    def log_lik(self, data: Data) -> pd.Series:
        return marginal_log_lik(self._design(data), self._estimate.values)
