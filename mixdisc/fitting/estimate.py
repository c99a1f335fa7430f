"""The result of fitting: plain values in the user's units, and the design that they belong to."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixdisc.data.records import Data, OnData
from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.interface import Integrator
from mixdisc.engine.integrate.settling import Settled, settle
from mixdisc.fitting.diagnostics import Diagnosed, Diagnostics
from mixdisc.fitting.sandwich import Sandwich, exposed, sandwich
from mixdisc.models.design.design import Design
from mixdisc.models.model import Model
from mixdisc.notes.note import Note


@dataclass(frozen=True, eq=False)
class Estimate(OnData, Diagnosed):
    design: Design
    method: str
    reml: bool
    # The coefficients, then the rows of L, where the random effects' covariance is L L'.
    values: Array
    covariance: Array  # of the values, with any flat direction held fixed
    log_lik: float
    n_params: int
    subject_log_lik: Array
    diagnostics: Diagnostics
    left_out: tuple[Note, ...]  # a note on each loss of rows to the model's own columns
    # The fit's own rule, whose tables serve whatever is asked of it afterwards.
    fitted_rule: Settled | None = None
    # A fit from a file of format 1 keeps the narrower intervals that it had.
    is_of_format_1: bool = False

    def __post_init__(self) -> None:
        for array in (self.values, self.covariance, self.subject_log_lik):
            array.setflags(write=False)

    @property
    def model(self) -> Model:
        return self.design.model

    @property
    def data(self) -> Data:
        """The rows that were used."""
        return self.design.data

    @property
    def coefficients(self) -> Array:
        return self.values[: len(self.design.fixed)]

    @property
    def factor(self) -> Array:
        """L, whose rows follow `design.random`."""
        size = len(self.design.random)
        return self.values[len(self.design.fixed) :].reshape(size, size)

    @cached_property
    def theta(self) -> Array:
        """The values in the coordinates of `design.problem`."""
        return self.design.theta_of(self.values)

    @property
    def small_sample_factor(self) -> float:
        """N / (N - p): how far maximum likelihood understates the population's uncertainty."""
        most = self.design.spent.max()
        return 1.0 if self.reml else self.n_subjects / max(self.n_subjects - int(most), 1)

    @cached_property
    def settled(self) -> Settled:
        if self.fitted_rule and np.array_equal(self.fitted_rule.values, self.values):
            return self.fitted_rule
        return settle(self.design.unscaled, self.values)

    @property
    def integrator(self) -> Integrator:
        return self.settled.integrator

    @cached_property
    def exposed(self) -> Array:
        """The coefficients whose errors are checked against the spread between subjects."""
        design = self.design
        variables = set(self.data.conditions) if self.is_of_format_1 else design.within_people
        return exposed(design, variables)

    @cached_property
    def sandwich(self) -> Sandwich | None:
        """The by-subject covariance of the conditions' coefficients, where they need one."""
        is_wanted = self.design.is_nested or not self.reml
        if not (is_wanted and self.converged and len(self.exposed)):
            return None
        if (scores := self.settled.scores) is None:
            with np.errstate(all="ignore"):
                scores = self.integrator.derivatives(self.values).scores
        return sandwich(self.design, self.exposed, self.covariance, scores)
