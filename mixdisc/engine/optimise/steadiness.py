"""Whether a rule is fine enough for the standard errors of the shared coefficients.

A shared coordinate drags each cliff across the nodes, and so ripples the log-likelihood. The ripple
is within the rule's accuracy, but its curvature need not be small, and a climb ends on a crest.
"""

from __future__ import annotations

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.kernel.problem import Problem
from mixdisc.engine.optimise.trust_region import Quadratic, is_finite

# Two rules must agree on a curvature within this share, which is half as much in a standard error.
# After a doubt they must come closer, since two rough rules can agree by luck.
SHARE, SHARE_AFTER_DOUBT = 0.1, 0.06
# A smaller difference is none: such a curvature gives an error of two notable changes.
NEGLIGIBLE = 0.25
# The ripple's curvature is at most about this many times the rule's error.
RIPPLE = 30_000


def _curvatures(problem: Problem, local: Quadratic) -> Array:
    """Of the shared coefficients' profiles."""
    rows = problem.shared_basis
    covariance = np.linalg.pinv(-local.hessian, hermitian=True)
    return np.asarray((rows**2).sum(axis=1) / ((rows @ covariance) * rows).sum(axis=1))


def is_steady(
    problem: Problem, rougher: Quadratic, finer: Quadratic, unseen_error: float, after_doubt: bool
) -> bool:
    """`unseen_error` is that of the units which have the same rule in both."""
    if not (len(problem.shared_basis) and is_finite(rougher) and is_finite(finer)):
        return True
    before, after = _curvatures(problem, rougher), _curvatures(problem, finer)
    allowed = (SHARE_AFTER_DOUBT if after_doubt else SHARE) * abs(after) + NEGLIGIBLE
    may_be_ripple = problem.has_cliffs and (abs(after) < RIPPLE * unseen_error).any()
    return not (may_be_ripple or (abs(after - before) > allowed).any())
