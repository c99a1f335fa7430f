"""Answers that ignore the offers, and what a design needs in order to allow for them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.tables.structure import suits_tables
from mixdisc.engine.kernel.problem import Careless, Problem
from mixdisc.errors import ModelError
from mixdisc.models.design.layout import Effect
from mixdisc.models.parameters import CARELESS
from mixdisc.models.response import Response

NOTABLE_ROOT = 0.3  # a notable change in the root of the odds on the class
IMPOSSIBLE = -1e6  # as a log-likelihood; an infinity would spoil sums in which it has no weight


def careless_class(
    response: Response, coordinates: Sequence[Effect], totals: Array, strays: Array
) -> Careless | None:
    """Each choice is a coin toss, or each point is uniform. `totals` is [cell, statistic].

    `strays` are the cells that have an outcome outside 0 to 1.
    """
    if not response.has_careless:
        return None
    coordinate = [effect.parameter for effect in coordinates].index(CARELESS)
    if not response.is_choice:
        return Careless(coordinate, IMPOSSIBLE * np.isin(np.arange(len(totals)), strays))
    # People who always choose one side may be real extremes, so the class leaves them out.
    n_trials, n_larger = totals.T
    n_patterns = np.log1p(-(0.5 ** np.maximum(n_trials - 1, 1))) + n_trials * np.log(2)
    is_mixed = (n_larger > 0) & (n_larger < n_trials)
    return Careless(coordinate, np.where(is_mixed, -n_patterns, IMPOSSIBLE))


def random_answers(response: Response, cells: Array, rng: np.random.Generator) -> Array:
    """For each row, an answer of the careless class."""
    shares, sizes = rng.random(len(cells)), np.bincount(cells)
    if not response.is_choice:
        return shares
    while (again := ((np.bincount(cells, shares < 0.5) % sizes == 0) & (sizes > 1))[cells]).any():
        shares[again] = rng.random(again.sum())
    return np.asarray(shares < 0.5, dtype=np.int8)


def require_cell_parameters(
    response: Response, coordinates: Sequence[Effect], problem: Problem
) -> None:
    for number, effect in enumerate(coordinates):
        if effect.parameter in response.of_cells and (effect.parts or number < problem.n_random):
            raise ModelError(
                f"{effect.parameter} describes all of a person's answers in a condition, so its "
                "formula takes no random term, and no column that varies among those answers. "
                "To let it differ by condition, give the model (1 | subject:condition)."
            )
    if problem.careless and problem.is_nested and not suits_tables(problem):
        raise ModelError(
            "With nested terms, careless=True allows up to two varying parameters, each with an "
            "effect for the person and one for the cell, as in (1 | subject) + (1 | subject:a:b). "
            "Drop the other random terms, or careless=True."
        )
