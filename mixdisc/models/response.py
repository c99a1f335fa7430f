"""From a row's parameters to the distribution of its outcome."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from mixdisc.engine.arrays import Array
from mixdisc.engine.kernel.jets import Value, exp, expit, log
from mixdisc.engine.kernel.problem import Density
from mixdisc.models.choice_rules import RULES
from mixdisc.models.curves import Curve, Parameters
from mixdisc.models.families import FAMILIES, Family, hinged_cell, hinged_terms
from mixdisc.models.parameters import CARELESS, PARAMETERS, SENSITIVITY, Parameter

# A trial's 1 for a gain or -1 for a loss. No formula can name it.
SIGN = "`sign`"


@dataclass(frozen=True)
class Response:
    parameters: tuple[str, ...]  # a regression's first is its outcome's name
    family: str
    curve: Curve | None  # None for a regression
    rule: str
    cost: str  # the column that is discounted over
    is_mirrored: bool = False  # whether some choices are between losses

    @property
    def distribution(self) -> Family:
        return FAMILIES[self.family]

    @property
    def is_choice(self) -> bool:
        return self.distribution.outcome == "choice"

    @property
    def is_logistic(self) -> bool:
        return self.curve is None and self.is_choice

    @property
    def has_rate(self) -> bool:
        """Whether it has a curve that is not linear in its parameters."""
        return self.curve is not None and not self.curve.is_linear

    @property
    def is_share(self) -> bool:
        """Whether the mean lies between 0 and 1 whatever the parameters."""
        is_known = self.curve is not None and not self.curve.is_own
        return self.is_choice or (is_known and "y0" not in self.parameters)

    @property
    def dispersions(self) -> tuple[str, ...]:
        """The family's own parameters."""
        return self.distribution.parameters

    @property
    def has_careless(self) -> bool:
        return CARELESS in self.named

    @property
    def of_noise(self) -> tuple[str, ...]:
        """The parameters that the mean does not depend on."""
        return self.dispersions + (CARELESS,) * self.has_careless

    @property
    def of_cells(self) -> tuple[str, ...]:
        """The parameters that describe a cell, and not its trials."""
        return tuple(name for name in self.of_noise if self.describe(name).bounded)

    @property
    def named(self) -> tuple[str, ...]:
        """The parameters, less a regression's outcome, whose name means nothing to us."""
        return self.parameters[self.curve is None :]

    def describe(self, name: str) -> Parameter:
        if name not in self.named:
            return Parameter(name, separates=True)
        known = PARAMETERS.get(name) or Parameter(name)
        is_own = self.curve is not None and self.curve.is_own and name in self.curve.parameters
        return replace(known, limits=None) if is_own else known

    def effect_name(self, parameter: str, labels: Sequence[str]) -> str:
        return ":".join([parameter] * (parameter in self.named) + [*labels]) or "intercept"

    def dispersions_in(self, parameters: Parameters) -> list[Value]:
        return [parameters[name] for name in self.dispersions]

    @property
    def columns(self) -> tuple[str, ...]:
        """What it needs to know of a trial."""
        sign = (SIGN,) * self.is_mirrored
        if self.curve is None:
            return sign
        if self.is_choice:
            return (self.cost, "smaller_delay", "larger_amount", "smaller_amount", *sign)
        return (self.cost,)

    def location(self, parameters: Parameters, trials: Mapping[str, Array]) -> Value:
        """The logit of choosing the larger reward, or the mean of an indifference point."""
        location = self.as_gain(parameters, trials)
        return location * trials[SIGN] if self.is_mirrored else location

    def _advantage(self, parameters: Parameters, trials: Mapping[str, Array]) -> Value:
        assert self.curve is not None
        larger, smaller = (
            np.log(trials[amount]) + self.curve.log_value(trials[delay], parameters)
            for amount, delay in (("larger_amount", self.cost), ("smaller_amount", "smaller_delay"))
        )
        return RULES[self.rule].advantage(larger, smaller)

    def as_gain(self, parameters: Parameters, trials: Mapping[str, Array]) -> Value:
        """The location if the amounts were gains: for choices, the logit of the patient one.

        The likelihood rests on this and on `Design.as_gains`, so the engine never meets a loss.
        """
        if self.curve is None:
            location = parameters[self.parameters[0]]
            if not self.is_choice:
                return location
        elif self.is_choice:
            location = exp(parameters[SENSITIVITY]) * self._advantage(parameters, trials)
        else:
            if "logit_y0" in parameters:
                parameters = {**parameters, "y0": expit(parameters["logit_y0"])}
            return self.curve.value(trials[self.cost], parameters)
        if "bias" in parameters:
            location = location + parameters["bias"]
        if "logit_lapse" in parameters:
            # On a lapse the choice is a coin toss. These are its odds against attending, halved.
            guessing = exp(parameters["logit_lapse"]) / 2
            location = log(guessing + expit(location)) - log(guessing + expit(-location))
        return location

    def mean(self, parameters: Parameters, trials: Mapping[str, Array]) -> Array:
        """The probability of choosing the larger reward, or the mean of an indifference point."""
        location = self.location(parameters, trials)
        return np.asarray(special.expit(location) if self.is_choice else location)

    def _terms(self, values: Sequence[Value], trials: Mapping[str, Array]) -> list[Value]:
        parameters = dict(zip(self.parameters, values, strict=True))
        location = self.as_gain(parameters, trials)
        return self.distribution.terms(location, *self.dispersions_in(parameters))

    def _pooled(self, sums: Sequence[Value], n_rows: Array, values: Sequence[Value]) -> Value:
        pooling = self.distribution.pooling
        parameters = dict(zip(self.parameters, values, strict=True))
        assert pooling is not None
        return pooling(sums, n_rows, *self.dispersions_in(parameters))

    @property
    def density(self) -> Density:
        return Density(self._terms, self._pooled if self.distribution.pooling else None)

    def _hinged_terms(self, values: Sequence[Value], trials: Mapping[str, Array]) -> list[Value]:
        parameters = dict(zip(self.parameters, values, strict=True))
        return hinged_terms(self._advantage(parameters, trials), exp(parameters[SENSITIVITY]))

    def _hinged_cell(self, sums: Sequence[Value], _: Array, values: Sequence[Value]) -> Value:
        return hinged_cell(sums, exp(values[self.parameters.index(SENSITIVITY)]))

    def density_on_grids(self, by_trial: Collection[str]) -> Density:
        """`by_trial` names the parameters that differ between a cell's trials."""
        is_product = self.is_choice and self.curve is not None and SENSITIVITY not in by_trial
        if is_product and {"bias", "logit_lapse"}.isdisjoint(self.parameters):
            return Density(self._hinged_terms, self._hinged_cell)
        return self.density
