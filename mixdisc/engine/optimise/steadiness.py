"""Standard errors of the shared coefficients that do not depend on the rule.

A shared coordinate drags each cliff across the nodes, and so ripples the log-likelihood. The ripple
is within the rule's accuracy, but its curvature need not be small, and a climb ends on a crest.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.kernel.problem import Problem
from mixdisc.engine.optimise.trust_region import Quadratic, is_finite

# Two rules must agree on a curvature within this share, which is half as much in a standard error.
SHARE = 0.1
# Where a stride will be taken, which damps the ripple several times, this share will do.
SHARE_IF_STRIDING = 0.25
# A smaller difference is none: such a curvature gives an error of two notable changes.
NEGLIGIBLE = 0.25
# The ripple's curvature is at most about this many times the rule's error.
RIPPLE = 30_000
# A step to each side in theta that passes over many ripples, and is yet short beside a real bend.
# It is at most this many standard errors, since further out a profile may be far from a parabola.
STRIDE, MOST_ERRORS = 0.15, 0.5
# Among cliffs, two rules can agree by luck on a curvature under this, and yet be far from it.
GENTLE = 100.0


def _curvatures(problem: Problem, local: Quadratic) -> Array:
    """Of the shared coefficients' profiles."""
    rows = problem.shared_basis
    covariance = np.linalg.pinv(-local.hessian, hermitian=True)
    return np.asarray((rows**2).sum(axis=1) / ((rows @ covariance) * rows).sum(axis=1))


def is_steady(problem: Problem, rougher: Quadratic, finer: Quadratic, unseen_error: float) -> bool:
    """`unseen_error` is that of the units which have the same rule in both."""
    if not (len(problem.shared_basis) and is_finite(rougher) and is_finite(finer)):
        return True
    before, after = _curvatures(problem, rougher), _curvatures(problem, finer)
    will_stride = problem.has_cliffs and (abs(after) < GENTLE).all()
    allowed = (SHARE_IF_STRIDING if will_stride else SHARE) * abs(after) + NEGLIGIBLE
    may_be_ripple = problem.has_cliffs and (abs(after) < RIPPLE * unseen_error).any()
    return not (may_be_ripple or (abs(after - before) > allowed).any())


def _slope(local: Quadratic, axis: Array) -> float:
    """Of the profile along an axis in theta, on which all else is at its best."""
    moves = np.linalg.pinv(local.hessian, hermitian=True) @ axis
    return float(moves @ local.gradient / (moves @ axis))


def without_ripple(
    problem: Problem, theta: Array, top: Quadratic, at: Callable[[Array], Quadratic], steady: bool
) -> Array:
    """The Hessian, with each doubtful profile bending as its slope does over a stride."""
    shared = np.eye(len(theta))[problem.shared_basis.any(axis=0)]
    if not len(shared) or (steady and not problem.has_cliffs):
        return top.hessian
    hessian, covariance = top.hessian.copy(), np.linalg.pinv(-top.hessian, hermitian=True)
    # Along these axes the profiles are independent, so each is mended alone.
    variances, axes = np.linalg.eigh(shared @ covariance @ shared.T)
    for variance, axis in zip(variances, axes.T @ shared, strict=True):
        if not variance or (steady and abs(variance) < 1 / GENTLE):
            continue
        # Among cliffs that no two rules agree on, the variance says nothing of the true error.
        is_known = steady or not problem.has_cliffs
        stride = min(STRIDE, MOST_ERRORS * abs(variance) ** 0.5) if is_known else STRIDE
        step = covariance @ axis * (stride / variance)
        ahead, behind = at(theta + step), at(theta - step)
        if is_finite(ahead) and is_finite(behind):
            bend = (_slope(ahead, axis) - _slope(behind, axis)) / (2 * stride)
            hessian += (bend + 1 / variance) * np.outer(axis, axis)
    return hessian
