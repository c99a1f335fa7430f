"""Profile-likelihood intervals, and the tables that need them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from mixdisc.checks import require_one_of
from mixdisc.display import Block, Displayed
from mixdisc.errors import ModelError
from mixdisc.fitting.estimate import Estimate
from mixdisc.inference.coefficients import critical_value, sample_sizes, wald_coefficients
from mixdisc.inference.noise import is_noise_term
from mixdisc.inference.pinning import CoefficientPin, Pin, SpreadPin, Top
from mixdisc.inference.variances import components, group_sizes, wald_variances

MAX_STEPS_OUT = 8
N_POINTS = 21


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Displayed):
    """`table` has value and deviance. The interval is where the deviance is under `threshold`."""

    term: str
    estimate: float
    level: float
    conf_low: float
    conf_high: float
    threshold: float
    table: pd.DataFrame
    rate_symbol: str = "k"

    def blocks(self) -> list[Block]:
        return [
            f"Profile likelihood of {self.term}: the {100 * self.level:g}% interval is "
            f"{self.conf_low:.4g} to {self.conf_high:.4g}, where the deviance is under "
            f"{self.threshold:.3g}.",
            self.table,
        ]


class _FailedFitError(Exception):
    pass


def _crossing(pin: Pin, probes: Iterable[float], threshold: float, otherwise: float) -> float:
    """Where the deviance first reaches the threshold, on the way out through the probes.

    It is NaN if a fit on the way fails.
    """
    from scipy.optimize import brentq

    def excess(value: float) -> float:
        gap = np.sqrt(pin.deviance(value)) - np.sqrt(threshold)
        if np.isnan(gap):
            raise _FailedFitError
        return 0.0 if abs(gap) < pin.tolerance else float(gap)

    inner = pin.best
    try:
        for outer in probes:
            if excess(outer) >= 0:
                return float(brentq(excess, inner, outer, xtol=1e-4 * abs(outer - inner)))
            inner = outer
    except _FailedFitError:
        return np.nan
    return otherwise


def _outward(pin: Pin, step: float, threshold: float) -> Iterator[float]:
    """The root of the deviance is nearly straight, so each probe aims past where it crosses."""
    for number in range(MAX_STEPS_OUT):
        value = float(np.clip(pin.best + step, *pin.bounds))
        yield value
        if value in pin.bounds:
            return
        step *= (1 + 0.02 * 2**number) / max(np.sqrt(pin.deviance(value) / threshold), 0.4)


def _inward(pin: CoefficientPin, side: int) -> list[float]:
    """From a plateau, back through ordinary values and a little way beyond."""
    anchor = pin.ordinary if side * (pin.ordinary - pin.best) > 0 else pin.best
    back = [anchor + share * (pin.best - anchor) for share in (0.6, 0.3)]
    return back + [anchor + side * reach * pin.unit for reach in (0, 2, 5)]


class Profiler:
    """The profiles of one fit. It keeps each pinned fit, since each costs a search."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, self._pins = estimate, dict[str, Pin]()
        self._numbers = {effect.name: number for number, effect in enumerate(estimate.design.fixed)}
        self._components = {component.name: component for component in components(estimate.design)}

    @cached_property
    def _top(self) -> Top:
        return Top.of(self._estimate)

    def _pin(self, term: str) -> Pin:
        if is_noise_term(self._estimate.design, term):
            raise ModelError(f"{term} has no profile. Its value and interval are in variances().")
        require_one_of("term", term, [*self._numbers, *self._components])
        if not self._estimate.converged:
            raise ModelError(
                "The fit did not converge, so it has no maximum to profile from. Try a simpler "
                "curve or fewer random effects."
            )
        if term not in self._pins:
            self._pins[term] = (
                CoefficientPin(self._top, self._estimate, self._numbers[term])
                if term in self._numbers
                else SpreadPin(self._top, self._components[term].effects)
            )
        return self._pins[term]

    def _df_and_size(self, term: str, df: str) -> tuple[float, float]:
        freedom, sizes = np.minimum(sample_sizes(self._estimate, df), 1e12)
        if term in self._numbers:
            return freedom[self._numbers[term]], sizes[self._numbers[term]]
        if df == "subjects":
            return group_sizes(self._estimate, self._components[term])
        return 1e12, 1e12

    def _threshold(self, term: str, level: float, df: str) -> float:
        """With n normal observations, a t statistic has the deviance n log(1 + t^2 / df)."""
        freedom, size = self._df_and_size(term, df)
        return float(size * np.log1p(critical_value(np.array(freedom), level) ** 2 / freedom))

    def _test_of_zero(self, term: str, df: str) -> tuple[float, float]:
        """The likelihood-ratio test, as a t statistic and its p-value."""
        (freedom, size), pin = self._df_and_size(term, df), self._pin(term)
        statistic = np.sqrt(freedom * np.expm1(min(pin.deviance(0.0) / size, 500.0)))
        return np.sign(pin.best) * statistic + 0.0, 2 * special.stdtr(freedom, -statistic)

    def interval(self, term: str, level: float, df: str) -> tuple[float, float]:
        pin, threshold = self._pin(term), self._threshold(term, level, df)
        runs_to = self._estimate.diagnostics.unbounded.get(term)
        if term in self._numbers:
            error = np.sqrt(np.diag(self._estimate.covariance)[self._numbers[term]])
        else:
            error = max(abs(pin.best), pin.unit) / np.sqrt(self._estimate.n_subjects)

        def probes(side: int) -> Iterable[float]:
            if runs_to and isinstance(pin, CoefficientPin):
                return [] if side == runs_to else _inward(pin, side)
            return _outward(pin, side * error * np.sqrt(threshold), threshold)

        low = _crossing(pin, probes(-1), threshold, pin.bounds[0])
        return low, _crossing(pin, probes(1), threshold, pin.bounds[1])

    def curve(self, term: str, level: float, df: str) -> Profile:
        pin, ends = self._pin(term), self.interval(term, level, df)
        low, high = np.where(np.isfinite(ends), ends, pin.best)
        margin = (high - low or pin.unit) * (0.03 if np.isinf(ends).any() else 0.15)
        first, last = np.clip([low - margin, high + margin], *pin.bounds)
        values = np.unique([*np.linspace(first, last, N_POINTS), low, pin.best, high])
        # Outward from the top, so that each search starts beside a finished one.
        deviances = {x: pin.deviance(x) for x in sorted(values, key=lambda x: abs(x - pin.best))}
        table = pd.DataFrame({"value": values, "deviance": [deviances[x] for x in values]})
        best = np.nan if term in self._estimate.diagnostics.unbounded else pin.best
        threshold, symbol = self._threshold(term, level, df), self._estimate.data.rate_symbol
        return Profile(term, best, level, *ends, threshold, table, symbol)

    def _fill(self, table: pd.DataFrame, rows: pd.Series, level: float, df: str) -> pd.DataFrame:
        for row, term in table["term"][rows].items():
            table.loc[row, ["conf_low", "conf_high"]] = self.interval(term, level, df)
        return table

    def coefficients(self, level: float, df: str, intervals: str) -> pd.DataFrame:
        """A separated coefficient has no Wald test or interval, so it always gets its profile's."""
        estimate, table = self._estimate, wald_coefficients(self._estimate, level, df)
        if not (_is_profile(intervals) or estimate.diagnostics.separated):
            return table
        separated = table["term"].isin(estimate.diagnostics.separated) & estimate.converged
        self._fill(table, separated | _is_profile(intervals), level, df)
        for row, term in table["term"][separated].items():
            table.loc[row, ["statistic", "p_value"]] = self._test_of_zero(term, df)
        return table

    def variances(self, level: float, intervals: str) -> pd.DataFrame:
        """An estimate on a boundary has no Wald interval, so it always gets its profile's."""
        estimate, table = self._estimate, wald_variances(self._estimate, level)
        undefined = table["estimate"].isna() & (table["kind"] == "correlation")
        table.loc[undefined, ["conf_low", "conf_high"]] = -1.0, 1.0
        on_boundary = table["std_error"].isna() & (
            estimate.converged and not estimate.diagnostics.unbounded
        )
        wanted = (on_boundary | _is_profile(intervals)) & ~undefined & (table["kind"] != "noise")
        self._fill(table, wanted & (table["kind"] != "residual"), level, "subjects")
        for row, term in table["term"][wanted & (table["kind"] == "residual")].items():
            ends = self.interval(f"log_{term}", level, "subjects")
            table.loc[row, ["conf_low", "conf_high"]] = np.exp(ends)
        return table


def _is_profile(intervals: str) -> bool:
    require_one_of("kind of interval", intervals, ("wald", "profile"))
    return intervals == "profile"
