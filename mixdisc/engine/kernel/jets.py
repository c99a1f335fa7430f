"""Exact first and second derivatives of array expressions, by the chain rule.

A model is written once, as plain arithmetic. Given arrays it returns values; given jets it
returns derivatives too. Derivatives that are zero are not stored, and each one keeps the
smallest shape that broadcasts, so a parameter costs only where it acts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations, product
from operator import mul
from typing import Any, TypeVar

import numpy as np
from scipy import special

from mixdisc.engine.arrays import Array

Value = Any  # a float, an array or a Jet
Key = TypeVar("Key")

# Far nodes reach absurd rates. Capping exp keeps their products finite, so that their
# weight of zero removes them; an infinity would turn the whole sum into NaN.
MAX_EXPONENT = 60.0
# An outer product of this many rows is worth a matrix product's call.
LARGE = 500
# In single precision, two factors of this size and their derivatives have finite products, and
# softplus is taken to be flat below this logit.
LARGEST_FACTOR, FLAT = 1e12, np.float32(-30.0)


def _times(left: Value, right: Value) -> Value:
    if type(left) is float:
        return right if left == 1.0 else left * right
    if type(right) is float:
        return left if right == 1.0 else left * right
    if type(left) is np.ndarray and left.size >= LARGE and _is_outer(left, right):
        # Broadcasting along a short last axis takes three times as long.
        outer = np.dot(left.reshape(-1, 1), right.reshape(1, -1))
        return outer.reshape(*left.shape[:-1], -1)
    return left * right


def _is_outer(left: Array, right: Value) -> bool:
    """Whether `left` is constant along the last axis, and `right` varies only there."""
    return left.shape[-1] == 1 and np.shape(right)[:-1] == (1,) * (left.ndim - 1)


def _scaled(parts: dict[Key, Value], factor: Value) -> dict[Key, Value]:
    return parts and {key: _times(part, factor) for key, part in parts.items()}


def _summed(left: dict[Key, Value], right: dict[Key, Value]) -> dict[Key, Value]:
    if not (left and right):
        return left or right
    return left | {key: left[key] + part if key in left else part for key, part in right.items()}


def _less(left: dict[Key, Value], right: dict[Key, Value]) -> dict[Key, Value]:
    return left | {key: left[key] - part if key in left else -part for key, part in right.items()}


class Jet:
    """A value with its derivatives by numbered inputs; `second` holds pairs with i <= j."""

    # An array then leaves its arithmetic with a jet to the jet.
    __array_ufunc__ = None

    def __init__(
        self, value: Value, first: dict[int, Value], second: dict[tuple[int, int], Value]
    ) -> None:
        self.value, self.first, self.second = value, first, second

    @classmethod
    def input(cls, value: Value, number: int) -> Jet:
        return cls(value, {number: 1.0}, {})

    def chain(self, value: Value, slope: Value, curvature: Value) -> Jet:
        """Apply a function whose value and two derivatives at this jet are given."""
        bent = _scaled(self.first, curvature)
        outer = {(i, j): _times(bent[i], self.first[j]) for i in bent for j in bent if i <= j}
        return Jet(value, _scaled(self.first, slope), _summed(_scaled(self.second, slope), outer))

    def __add__(self, other: Value) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        first, second = _summed(self.first, other.first), _summed(self.second, other.second)
        return Jet(self.value + other.value, first, second)

    def __mul__(self, other: Value) -> Jet:
        if not isinstance(other, Jet):
            first, second = _scaled(self.first, other), _scaled(self.second, other)
            return Jet(_times(self.value, other), first, second)
        first = _summed(_scaled(self.first, other.value), _scaled(other.first, self.value))
        second = _summed(_scaled(self.second, other.value), _scaled(other.second, self.value))
        for (i, own), (j, others) in product(self.first.items(), other.first.items()):
            cross, pair = _times(own, others), (i, j) if i < j else (j, i)
            second = _summed(second, {pair: 2 * cross if i == j else cross})
        return Jet(self.value * other.value, first, second)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Jet:
        return self * -1.0

    def __sub__(self, other: Value) -> Value:
        other = other if isinstance(other, Jet) else Jet(other, {}, {})
        first, second = _less(self.first, other.first), _less(self.second, other.second)
        return Jet(self.value - other.value, first, second)

    def __rsub__(self, other: Value) -> Value:
        return -self + other

    def __truediv__(self, other: Value) -> Value:
        return self * (1.0 / other)

    def __rtruediv__(self, other: Value) -> Jet:
        inverse = 1.0 / self.value
        value = _times(inverse, other)
        slope = -value * inverse
        return self.chain(value, slope, -2 * slope * inverse)


def exp(x: Value) -> Value:
    if not isinstance(x, Jet):
        return np.exp(capped(x, MAX_EXPONENT))
    value = exp(x.value)
    return x.chain(value, value, value)


def log(x: Value) -> Value:
    if not isinstance(x, Jet):
        return np.log(x)
    slope = 1.0 / x.value
    return x.chain(np.log(x.value), slope, -slope * slope)


def cos(x: Value) -> Value:
    if not isinstance(x, Jet):
        return np.cos(x)
    value = np.cos(x.value)
    return x.chain(value, -np.sin(x.value), -value)


def cosh(x: Value) -> Value:
    if not isinstance(x, Jet):
        return np.cosh(np.minimum(np.abs(x), MAX_EXPONENT))
    value = cosh(x.value)
    return x.chain(value, value * np.tanh(x.value), value)


def softplus(x: Value, *, relative: bool = False) -> Value:
    """log(1 + exp(x)), to 1e-16; `relative` keeps the digits of tiny results too, more slowly."""
    plain = x.value if isinstance(x, Jet) else x
    odds = np.asarray(np.clip(plain, -250.0, 250.0))
    np.exp(odds, out=odds)
    total = np.asarray(1.0 + odds)
    value = np.asarray(np.log1p(odds) if relative else np.log(total))
    np.maximum(value, plain, out=value)
    if not isinstance(x, Jet):
        return value
    slope = np.divide(odds, total, out=odds)
    return x.chain(value, slope, np.divide(slope, total, out=total))


def hinge(x: Value) -> Value:
    """max(x, 0)"""
    return x * ((x.value if isinstance(x, Jet) else x) > 0)


def _single(x: Value) -> Value:
    if not isinstance(x, Jet):
        return np.asarray(x, dtype=np.float32)
    first = {key: _single(part) for key, part in x.first.items()}
    return Jet(_single(x.value), first, {key: _single(part) for key, part in x.second.items()})


def _bounded(parts: dict[Key, Value], factor: Value) -> dict[Key, Value]:
    return {key: (x * factor).clip(-LARGEST_FACTOR, LARGEST_FACTOR) for key, x in parts.items()}


def above_hinge(x: Value, gain: Value) -> Value:
    """softplus(gain x) - gain hinge(x), for a positive gain.

    It lies between 0 and log 2, so single precision gives it to 1e-7, in a third of the time.
    """
    plain = x.value if isinstance(x, Jet) else x
    signs = np.where(plain > 0, -1.0, 1.0)
    falling = np.clip(plain * signs, -LARGEST_FACTOR, 0.0)
    if isinstance(x, Jet):
        signs *= falling > -LARGEST_FACTOR
        falling = Jet(falling, _bounded(x.first, signs), _bounded(x.second, signs))
    factors = _single(falling), _single(capped(gain, LARGEST_FACTOR))
    logit = (mul if any(isinstance(each, Jet) for each in factors) else _times)(*factors)
    odds = logit.value if isinstance(logit, Jet) else logit
    np.exp(odds.clip(FLAT, 0.0, out=odds), out=odds)
    if not isinstance(logit, Jet):
        odds += 1.0
        return np.log(odds, out=odds)
    # The slope must be exactly 0 out there, since huge derivatives multiply it.
    odds -= np.exp(FLAT)
    total = odds + 1.0
    value, slope = np.log(total), np.divide(odds, total, out=odds)
    return logit.chain(value, slope, np.divide(slope, total, out=total))


def capped(x: Value, limit: float) -> Value:
    """At most `limit`. The derivatives are kept, so that a search out there is led back."""
    if isinstance(x, Jet):
        return Jet(capped(x.value, limit), x.first, x.second)
    # With two bounds, NumPy takes a third of the time that `minimum` does.
    return x.clip(-np.inf, limit) if np.size(x) >= 10 * LARGE else np.minimum(x, limit)


def expit(x: Value) -> Value:
    return exp(-softplus(-x))


def log_gamma(x: Value) -> Value:
    if not isinstance(x, Jet):
        return special.gammaln(x)
    slope = special.digamma(x.value)
    if np.size(slope) < LARGE:
        bend = special.zeta(2, x.value)
    else:
        # Good to seven digits, in a twelfth of the time.
        bend = (special.digamma(x.value * (1 + 1e-7)) - slope) / (x.value * 1e-7)
    return x.chain(special.gammaln(x.value), slope, bend)


def by_differences(function: Callable[..., Value], inputs: Sequence[Value]) -> Value:
    """Apply a function that knows nothing of jets, by central differences of its values."""
    points = [x.value if isinstance(x, Jet) else x for x in inputs]
    centre = function(*points)
    # Each offset is a jet whose value is zero, so a Taylor series in them is exact.
    offsets = {i: Jet(0.0, x.first, x.second) for i, x in enumerate(inputs) if isinstance(x, Jet)}

    def moved(along: set[int], step: float) -> Value:
        return function(*(x + step if i in along else x for i, x in enumerate(points)))

    step, total, bends = 2e-4, centre, {}
    for i, offset in offsets.items():
        up, down = moved({i}, step), moved({i}, -step)
        bends[i] = (up + down - 2 * centre) / step**2
        total = total + offset.chain(0.0, (up - down) / (2 * step), bends[i])
    for i, j in combinations(offsets, 2):
        both = (moved({i, j}, step) + moved({i, j}, -step) - 2 * centre) / step**2
        total = total + offsets[i] * offsets[j] * ((both - bends[i] - bends[j]) / 2)
    return total
