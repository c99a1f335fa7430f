"""Distributions of an outcome, each as statistics of the data times terms in the parameters.

A new family is one new entry in FAMILIES. The location is a logit for choices and a mean otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from mixdisc.engine.arrays import Array
from mixdisc.engine.kernel.jets import (
    LARGEST_FACTOR,
    Value,
    above_hinge,
    capped,
    exp,
    hinge,
    log,
    log_gamma,
    softplus,
)
from mixdisc.models.parameters import LEAST_SCALE, NOISE_DF, NOISE_FLOOR, NOISE_SCALE, natural

# Kim, Koffarnus and Franck (2024) move a proportion just inside (0, 1) by these constants.
BETA_SCALE = 1.0000001
BETA_SHIFT = 1e-8
# The truncated density has a finite limit as the mean nears 0 or 1, and is there by this point.
BETA_MARGIN = 1e-9
# Its density loses its precision past this.
MAX_LOG_PHI = 11.0
# A fit is perfect when its residual SD is under this share of the outcome's size.
PERFECT = 1e-4


@dataclass(frozen=True)
class Family:
    """Where a function's arguments end in `own`, it takes one for each of `parameters`."""

    outcome: str  # "choice" or "value"
    parameters: tuple[str, ...]  # its dispersions; the first sets the overall scale
    statistics: Callable[[Array], list[Array | None]]  # None counts rows, and comes first
    terms: Callable[..., list[Value]]  # (location, *own): what multiplies each statistic
    draw: Callable[..., Array]  # (rng, mean, *own)
    normal_scores: Callable[..., Array]  # (rng, outcome, mean, *own): quantile residuals
    sd: Callable[..., Array]  # (mean, *own)
    sentence: str  # for the methods text
    starts: Callable[[float], tuple[float, ...]] = lambda sd: ()  # own, from a residual SD
    # (first own, the outcome's size): how far, in logs, it is from that of a perfect fit.
    room: Callable[[Array, float], Array] = lambda log_sd, size: log_sd - np.log(PERFECT * size)
    is_bounded: bool = False  # outcomes lie in 0 to 1, and the mean strictly inside
    is_for_shares: bool = False  # the mean must lie in 0 to 1, wherever the outcomes do
    # (sums, number of rows, *own): a cell's log-likelihood, if `terms` gives several sums of it.
    pooling: Callable[..., Value] | None = None
    # (rng, *own): for each cell, a factor on the SD of the draws about the mean.
    cell_noise: Callable[..., Array] | None = None
    is_normal: bool = False  # with one SD, so that least squares and its t tests apply


def _probit(shares: Array) -> Array:
    return np.asarray(special.ndtri(np.clip(shares, 1e-12, 1 - 1e-12)))


def _binomial_sd(mean: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(mean * (1 - mean), 1e-24)))


def _binomial_scores(rng: np.random.Generator, outcome: Array, mean: Array) -> Array:
    """A choice takes a random point within its step of the distribution function."""
    within = 1 - rng.random(len(mean))
    return _probit(np.where(outcome == 1, 1 - mean * within, (1 - mean) * within))


def _binomial_terms(logit: Value) -> list[Value]:
    # For a choice of the larger reward the two terms cancel. At the absurd logits of far nodes
    # their rounding error would swamp the sum, and could even make it positive.
    logit = capped(logit, 1e4)
    return [-softplus(logit), logit]


def hinged_terms(advantage: Value, gain: Value) -> list[Value]:
    """The binomial terms of the logit `gain * advantage` as two sums, which `hinged_cell` joins.

    The first needs no gain, and so is small on a grid. The second is bounded, and so quick.
    """
    advantage = capped(advantage, LARGEST_FACTOR)
    return [-hinge(advantage), advantage, above_hinge(advantage, gain), None]


def hinged_cell(sums: Sequence[Value], gain: Value) -> Value:
    # Rounding must not make the first positive, since a gain may be huge.
    return gain * capped(sums[0], 0.0) - sums[1]


def _gaussian_terms(mean: Value, log_sigma: Value) -> list[Value]:
    precision = exp(-2 * log_sigma)
    weighted = mean * precision
    return [
        -0.5 * mean * weighted - (log_sigma + np.log(2 * np.pi) / 2),
        weighted,
        -0.5 * precision,
    ]


def _inside(proportion: Array) -> Array:
    return proportion / BETA_SCALE + BETA_SHIFT


def _beta_shapes(mean: Value, log_phi: Value) -> tuple[Value, Value]:
    phi = exp(log_phi)
    first = (BETA_MARGIN + (1 - 2 * BETA_MARGIN) * mean) * phi
    return first, phi - first


def _beta_terms(mean: Value, log_phi: Value) -> list[Value]:
    a, b = _beta_shapes(mean, log_phi)
    inverse_beta = log_gamma(exp(log_phi)) - log_gamma(a) - log_gamma(b)

    def tail(near: Value, far: Value, width: float) -> Value:
        # The incomplete beta function's series; the next term is of order (far * width)^2.
        series = 1 + near * (1 - far) / (near + 1) * width
        return exp(near * np.log(width) + inverse_beta - log(near)) * series

    mass = 1 - tail(a, b, BETA_SHIFT) - tail(b, a, 1 - 1 / BETA_SCALE - BETA_SHIFT)
    return [inverse_beta - log(mass) - np.log(BETA_SCALE), a - 1, b - 1]


def _beta_range(mean: Array, log_phi: Array) -> tuple[Array, Array, Array, Array]:
    """The shapes, and the untruncated distribution function at 0 and at 1."""
    a, b = _beta_shapes(mean, log_phi)
    low, high = (special.betainc(a, b, _inside(np.array(y))) for y in (0.0, 1.0))
    return a, b, low, high


def _beta_draw(rng: np.random.Generator, mean: Array, log_phi: Array) -> Array:
    a, b, low, high = _beta_range(mean, log_phi)
    inside = special.betaincinv(a, b, rng.uniform(low, high))
    return np.asarray(np.clip((inside - BETA_SHIFT) * BETA_SCALE, 0, 1))


def _beta_scores(_: np.random.Generator, outcome: Array, mean: Array, log_phi: Array) -> Array:
    a, b, low, high = _beta_range(mean, log_phi)
    return _probit((special.betainc(a, b, _inside(outcome)) - low) / (high - low))


def relative_variance(mean: Value, floor: Value) -> Value:
    """Of a robust point. Real points are far less noisy near 0 and 1."""
    return natural(NOISE_FLOOR, floor) + 4 * mean * (1 - mean)


def _robust_terms(mean: Value, _: Value, floor: Value, __: Value) -> list[Value]:
    """Of minus the sum of the log SDs, and then of the squared errors over their variances."""
    variance = relative_variance(mean, floor)
    precision = 1.0 / variance
    weighted = mean * precision
    return [-0.5 * log(variance), None, None, mean * weighted, -2 * weighted, precision]


def _robust_cell(sums: Sequence[Value], n: Array, scale: Value, _: Value, df: Value) -> Value:
    """A cell's own noise is scaled inverse chi-square, which makes its points multivariate t."""
    df, scale = natural(NOISE_DF, df), natural(NOISE_SCALE, scale)
    spread, prior = df * (scale * scale), df * 0.5
    half = prior + n / 2
    constant = log_gamma(half) - log_gamma(prior) + prior * log(spread) - n / 2 * np.log(np.pi)
    return constant + sums[0] - half * log(spread + sums[1])


def _robust_sd(mean: Array, scale: Array, floor: Array, _: Array) -> Array:
    """Of a person of typical noise."""
    return np.asarray(natural(NOISE_SCALE, scale) * np.sqrt(relative_variance(mean, floor)))


def _robust_scores(_: np.random.Generator, outcome: Array, mean: Array, *own: Array) -> Array:
    t = (outcome - mean) / _robust_sd(mean, *own)
    return _probit(special.stdtr(natural(NOISE_DF, own[2]), t))


def _robust_noise(rng: np.random.Generator, _: Array, __: Array, df: Array) -> Array:
    df = natural(NOISE_DF, df)
    return np.asarray(np.sqrt(df / rng.chisquare(df)))


FAMILIES = {
    "binomial": Family(
        outcome="choice",
        parameters=(),
        statistics=lambda y: [None, y],
        terms=_binomial_terms,
        draw=lambda rng, mean: np.asarray(rng.random(len(mean)) < mean, dtype=np.int8),
        normal_scores=_binomial_scores,
        sd=_binomial_sd,
        sentence="binomial errors",
        is_bounded=True,
    ),
    "gaussian": Family(
        outcome="value",
        parameters=("log_sigma",),
        statistics=lambda y: [None, y, y * y],
        terms=_gaussian_terms,
        draw=lambda rng, mean, log_sigma: rng.normal(mean, np.exp(log_sigma)),
        normal_scores=lambda rng, y, mean, log_sigma: (y - mean) * np.exp(-log_sigma),
        sd=lambda mean, log_sigma: np.exp(log_sigma),
        sentence="normal errors",
        starts=lambda sd: (np.log(sd),),
        is_normal=True,
    ),
    "beta": Family(
        outcome="value",
        parameters=("log_phi",),
        statistics=lambda y: [None, np.log(_inside(y)), np.log1p(-_inside(y))],
        terms=_beta_terms,
        draw=_beta_draw,
        normal_scores=_beta_scores,
        sd=lambda mean, log_phi: _binomial_sd(mean) * np.sqrt(special.expit(-log_phi)),
        sentence="scale-location-truncated beta errors (Kim, Koffarnus, & Franck, 2024)",
        starts=lambda sd: (np.log(max(0.15 / sd**2 - 1, 1.0)),),
        room=lambda log_phi, size: MAX_LOG_PHI - log_phi,
        is_bounded=True,
        is_for_shares=True,
    ),
    "robust": Family(
        outcome="value",
        parameters=(NOISE_SCALE, NOISE_FLOOR, NOISE_DF),
        statistics=lambda y: [None, y, y * y],
        terms=_robust_terms,
        draw=lambda rng, mean, *own: rng.normal(mean, _robust_sd(mean, *own)),
        normal_scores=_robust_scores,
        sd=_robust_sd,
        sentence="errors that shrink toward 0 and 1, and whose size differs between people",
        starts=lambda sd: (np.arccosh(max(sd / LEAST_SCALE, 1.3)), 1.4, 0.5),
        is_for_shares=True,
        pooling=_robust_cell,
        cell_noise=_robust_noise,
    ),
}
DEFAULT_FAMILY = {"choice": "binomial", "value": "gaussian"}
