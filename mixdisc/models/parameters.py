"""What is known of each parameter, whichever curve, rule or family has it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from mixdisc.engine.kernel.jets import Value, cos, cosh
from mixdisc.errors import ModelError

RATE, SHAPE, SENSITIVITY = "log_k", "log_s", "log_sensitivity"
CARELESS, NOISE_SCALE, NOISE_FLOOR, NOISE_DF = "careless", "noise_scale", "noise_floor", "noise_df"
# Without these bounds, people whose points never vary would make a robust likelihood infinite.
LEAST_SCALE, LEAST_FLOOR, LEAST_DF = 0.05, 0.02, 2.0
LEAST = {NOISE_SCALE: LEAST_SCALE, NOISE_FLOOR: LEAST_FLOOR, NOISE_DF: LEAST_DF}
# With this many degrees of freedom, everyone is equally noisy.
MOST_DF = 1000.0


def _at_least(bound: float, x: Value) -> Value:
    return bound * cosh(x)


def _degrees_of_freedom(x: Value) -> Value:
    half_range = (1 / LEAST_DF - 1 / MOST_DF) / 2
    return 1.0 / (1 / MOST_DF + half_range + -half_range * cos(2 * x))


def _from_degrees_of_freedom(df: float) -> float:
    share = (1 / df - 1 / MOST_DF) / (1 / LEAST_DF - 1 / MOST_DF)
    return math.asin(math.sqrt(share))


@dataclass(frozen=True)
class Parameter:
    """The name is a link, if any, and then a symbol. The defaults suit a log that is near 0."""

    name: str
    start: tuple[float, float] = (0.0, 0.5)  # a typical value, and its SD between people
    # The values that a scan of one person's answers tries, and those of a finer scan.
    levels: tuple[float, ...] = (-1.0, 0.0, 1.0)
    fine_levels: tuple[float, ...] = ()
    # Past these it has left the range where its curve differs from a simpler one.
    limits: tuple[float, float] | None = None
    # Where a model without it holds it: at 0, at 1, or at an end of its range.
    absent_at: Literal["zero", "one", "end"] | None = None
    # Whether it runs off when choices are perfectly predictable.
    separates: bool = False
    # For one that may lie at a bound, its value from the coefficients' scale. That scale makes a
    # bound an ordinary point for the search, and means nothing to a reader.
    bounded: Callable[[Value], Value] | None = None

    @property
    def symbol(self) -> str:
        """What it is called on its natural scale."""
        link, _, rest = self.name.partition("_")
        return rest if link in ("log", "logit") else self.name


PARAMETERS = {
    each.name: each
    for each in (
        Parameter(RATE, separates=True),
        Parameter(
            SHAPE,
            levels=(-1.5, 0.0, 1.5),
            fine_levels=(-3.0, -1.5, -0.5, 0.5, 1.5, 3.0),
            limits=(-3.0, 3.0),
            absent_at="zero",
        ),
        Parameter("logit_beta", (2.0, 0.7), (-1.0, 1.0, 3.0), limits=(-7.0, 7.0), absent_at="end"),
        Parameter("y0", levels=(0.6, 0.9), fine_levels=(0.3, 0.6, 0.8, 1.0), absent_at="one"),
        Parameter("logit_y0", (2.0, 0.7), (0.0, 2.0), absent_at="end"),
        Parameter("slope", levels=(0.0,)),
        Parameter(SENSITIVITY, separates=True),
        Parameter("bias", levels=(0.0,), absent_at="zero", separates=True),
        Parameter("logit_lapse", (-3.5, 0.5), (-4.0, -1.0), limits=(-9.0, 7.0), absent_at="end"),
        Parameter("log_phi", levels=(2.0,)),
        Parameter(CARELESS, (0.2, 0.0), absent_at="end", bounded=lambda x: x * x / (1 + x * x)),
        Parameter(NOISE_SCALE, bounded=partial(_at_least, LEAST_SCALE)),
        Parameter(NOISE_FLOOR, bounded=partial(_at_least, LEAST_FLOOR)),
        Parameter(NOISE_DF, bounded=_degrees_of_freedom),
    )
}


def natural(name: str, value: Value) -> Value:
    """A bounded parameter's value, from its coefficients' scale."""
    transform = PARAMETERS[name].bounded
    assert transform is not None
    return transform(value)


def working(name: str, value: float) -> float:
    """The inverse of `natural`, on the positive side."""
    inverses: dict[str, tuple[float, float, Callable[[float], float]]] = {
        CARELESS: (0.0, 0.999, lambda share: math.sqrt(share / (1 - share))),
        NOISE_SCALE: (LEAST_SCALE, math.inf, lambda scale: math.acosh(scale / LEAST_SCALE)),
        NOISE_FLOOR: (LEAST_FLOOR, math.inf, lambda floor: math.acosh(floor / LEAST_FLOOR)),
        NOISE_DF: (LEAST_DF, MOST_DF, _from_degrees_of_freedom),
    }
    low, high, inverse = inverses[name]
    if not low <= value <= high:
        allowed = f"of {low:g} or more" if math.isinf(high) else f"from {low:g} to {high:g}"
        raise ModelError(f"{name} cannot be {value:g}. Give it a value {allowed}.")
    return inverse(value)


def curve_parameters(
    own: tuple[str, ...], *, for_choices: bool, intercept: bool, bounded: bool
) -> tuple[list[str], list[str]]:
    """A curve's parameters in a model, and those that vary by person unless a formula says not."""
    if for_choices:
        rate, *shape = own
        return [rate, SENSITIVITY, *shape], [rate, SENSITIVITY]
    # Under a bounded family the mean, and so y0, must stay between 0 and 1.
    y0 = "logit_y0" if bounded else "y0"
    varying = [y0 if name == "y0" else name for name in own]
    return varying + [y0] * (intercept and y0 not in varying), varying
