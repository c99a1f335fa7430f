"""Discount curves. A new curve is one new entry in CURVES."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.kernel.jets import Value, by_differences, exp, softplus
from mixdisc.errors import ModelError
from mixdisc.models.parameters import RATE, SHAPE

Parameters = Mapping[str, Value]
LOG_LOG_2 = float(np.log(np.log(2)))


@dataclass(frozen=True)
class Curve:
    parameters: tuple[str, ...]
    # Of the log of a positive delay. Working in logs keeps huge rates finite.
    log_discount: Callable[[Array, Parameters], Value]
    log_ed50: Callable[[Parameters], Array] | None
    equation: str
    title: str = ""  # in prose, where the name will not do
    source: str = ""
    generalises: str | None = None  # the curve that it becomes with a parameter fixed
    is_linear: bool = False  # in its parameters, and so without a rate
    is_share: bool = True  # it can be held between 0 and 1
    drops_at_once: bool = False  # by a factor that acts as a bias against any delay
    rate_per_delay: bool = True  # log_k is the log of a rate per unit of delay
    # About how log_s changes with log_k among curves that look alike, for the grids to follow.
    slant: float = 0.0
    is_own: bool = False  # a user's, whose parameters may share our names but not their meaning

    @property
    def has_shape(self) -> bool:
        return SHAPE in self.parameters and not self.is_own

    def rate_like(self, hyperbolic_rate: Value, others: Parameters) -> Value:
        """The log_k that gives a hyperbola's half-life, which is linear in log k."""
        assert self.log_ed50 is not None
        at_zero, at_one = (self.log_ed50({**others, RATE: np.float64(k)}) for k in (0, 1))
        return (-hyperbolic_rate - at_zero) / (at_one - at_zero)

    def log_value(self, delay: Array, parameters: Parameters) -> Value:
        """The log discount, which is 0 at no delay."""
        waits = delay > 0
        if waits.all():
            return self.log_discount(np.log(delay), parameters)
        if not waits.any():
            return 0.0
        return self.log_discount(np.log(np.where(waits, delay, delay.max())), parameters) * waits

    def value(self, delay: Array, parameters: Parameters) -> Value:
        """The share of its value that a reward keeps, with the intercept where there is one."""
        value = exp(self.log_value(delay, parameters))
        if "y0" in parameters:
            value = value * parameters["y0"]
        return value + parameters["slope"] * delay if "slope" in parameters else value


def _hyperboloid_ed50(p: Parameters) -> Array:
    doublings = np.log(2) * np.exp(-p["log_s"])
    return np.asarray(doublings + np.log(-np.expm1(-doublings)) - p["log_k"])


CURVES = {
    "exponential": Curve(
        ("log_k",),
        lambda log_delay, p: exp(p["log_k"]) * -np.exp(log_delay),
        lambda p: LOG_LOG_2 - p["log_k"],
        "exp(-k D)",
        source="Samuelson, 1937",
    ),
    "hyperbolic": Curve(
        ("log_k",),
        lambda log_delay, p: -softplus(p["log_k"] + log_delay),
        lambda p: -p["log_k"],
        "1 / (1 + k D)",
    ),
    "hyperboloid": Curve(
        ("log_k", "log_s"),
        lambda log_delay, p: -exp(p["log_s"]) * softplus(p["log_k"] + log_delay, relative=True),
        _hyperboloid_ed50,
        "(1 + k D)^-s",
        source="Myerson & Green, 1995",
        slant=-0.7,
        generalises="hyperbolic",
    ),
    "rachlin": Curve(
        ("log_k", "log_s"),
        lambda log_delay, p: -softplus(p["log_k"] + exp(p["log_s"]) * log_delay),
        lambda p: -p["log_k"] * np.exp(-p["log_s"]),
        "1 / (1 + k D^s)",
        title="Rachlin",
        source="Rachlin, 2006",
        generalises="hyperbolic",
        rate_per_delay=False,
    ),
    "modified_rachlin": Curve(
        ("log_k", "log_s"),
        lambda log_delay, p: -softplus(exp(p["log_s"]) * (p["log_k"] + log_delay)),
        lambda p: -p["log_k"],
        "1 / (1 + (k D)^s)",
        title="modified Rachlin",
        source="Vincent & Stewart, 2020",
        generalises="hyperbolic",
    ),
    "ebert_prelec": Curve(
        ("log_k", "log_s"),
        lambda log_delay, p: -exp(exp(p["log_s"]) * (p["log_k"] + log_delay)),
        lambda p: LOG_LOG_2 * np.exp(-p["log_s"]) - p["log_k"],
        "exp(-(k D)^s)",
        title="Ebert-Prelec",
        source="Ebert & Prelec, 2007",
        generalises="exponential",
    ),
    "quasi_hyperbolic": Curve(
        ("log_k", "logit_beta"),
        lambda log_delay, p: exp(p["log_k"]) * -np.exp(log_delay) - softplus(-p["logit_beta"]),
        lambda p: np.log(np.log(2) - softplus(-p["logit_beta"])) - p["log_k"],
        "beta exp(-k D), and 1 at D = 0",
        generalises="exponential",
        drops_at_once=True,
    ),
    "constant": Curve(("y0",), lambda log_delay, p: 0.0, None, "y0", is_linear=True),
    "linear": Curve(
        ("y0", "slope"),
        lambda log_delay, p: 0.0,
        lambda p: np.log(-p["y0"] / (2 * p["slope"])),
        "y0 + slope D",
        generalises="constant",
        is_linear=True,
        is_share=False,
    ),
}


def own_curve(function: Callable[..., Array]) -> Curve:
    """A curve from `function(delay, k, ...)`. Each parameter is positive, and fitted as a log."""
    names = tuple(f"log_{name}" for name in list(inspect.signature(function).parameters)[1:])
    label = getattr(function, "__name__", "curve")
    try:
        probe = np.asarray(
            function(np.array([[0.5], [1.0], [2.0]]), *np.full((len(names), 1, 2), 0.5))
        )
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The curve {label} failed on arrays ({error}). Write it with NumPy, as in "
            "`def curve(delay, k): return np.exp(-k * delay)`."
        ) from error
    if not names or probe.shape != (3, 2):
        raise ModelError(
            f"The curve {label} must take the delay and then at least one parameter, and use "
            "both, as in `def curve(delay, k): return np.exp(-k * delay)`."
        )

    def log_discount(log_delay: Array, p: Parameters) -> Value:
        def at(*logs: Array) -> Array:
            value = function(np.exp(log_delay), *(exp(log) for log in logs))
            return np.asarray(np.log(np.clip(value, 1e-300, 1e30)))

        return by_differences(at, [p[name] for name in names])

    def log_ed50(p: Parameters) -> Array:
        reach = 60.0
        guess = np.zeros(np.broadcast_shapes(*(np.shape(p[name]) for name in names)))
        for halving in range(1, 46):
            guess += reach / 2**halving * np.sign(log_discount(guess, p) + np.log(2))
        return np.where(np.abs(guess) < reach - 1, guess, np.nan)

    return Curve(names, log_discount, log_ed50, f"{label}(D)", is_own=True)
