"""A refit that knows nothing of a cell but its answers, so that its rates are safe to test.

A model's own estimates lean toward the person's group, covariates and other conditions, and a
test of any of those on them would find the model's assumption again.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

import pandas as pd

from mixdisc.data.groups import group_codes
from mixdisc.fitting.estimate import Estimate
from mixdisc.fitting.mixed import fit_model
from mixdisc.models.design.design import Design
from mixdisc.models.design.rows import cells_as_people, trial_columns
from mixdisc.models.formula.parsing import BY_SUBJECT, Formula, RandomTerms, Term
from mixdisc.models.quantities import UndefinedQuantityError
from mixdisc.models.specification import restated

OTHER_CONDITIONS = "the person's other conditions"


def _of_trials(design: Design, conditions: Collection[str]) -> set[str]:
    """The model's columns that describe the offers, unless they only restate a cell's condition."""
    offers = trial_columns(design.data).intersection(design.specification.variables)
    return set(offers) - design.restating(["subject", *conditions])


def informants(design: Design, conditions: Collection[str]) -> list[str]:
    """What a cell's estimate draws on, besides its answers and the population as a whole."""
    variables, offers = design.specification.variables, _of_trials(design, conditions)
    n_cells = group_codes([design.data.frame[n].array for n in ("subject", *conditions)]).max() + 1
    others = [OTHER_CONDITIONS] * bool(n_cells > len(design.subjects))
    return [*(name for name in variables if name not in offers), *others]


def _blinded(formula: Formula, offers: set[str]) -> Formula:
    def kept(terms: Iterable[Term]) -> tuple[Term, ...]:
        parts = (tuple(f for f in term if offers.issuperset(f.variables)) for term in terms)
        return tuple(sorted({frozenset(term): term for term in parts}.values(), key=len))

    varying = kept(term for bracket in formula.random for term in bracket.terms)
    is_correlated = all(bracket.correlated for bracket in formula.random)
    random = (RandomTerms(varying, BY_SUBJECT, is_correlated),) if varying else ()
    return replace(formula, fixed=kept(formula.fixed), random=random)


def blind_fit(estimate: Estimate, conditions: Collection[str]) -> tuple[Estimate, pd.DataFrame]:
    """The model without design terms, with each cell as its own person; and those cells' ids."""
    design, (separate, ids) = estimate.design, cells_as_people(estimate.data, list(conditions))
    offers = _of_trials(design, conditions)
    formulas = [_blinded(formula, offers) for formula in design.specification.formulas.values()]
    model = restated(design.model, formulas, design.model.title)
    refit = fit_model(model, separate)
    if not refit.converged:
        raise UndefinedQuantityError(
            f"The blind refit of {model.title!r} did not converge: {refit.diagnostics.stop}. Try a "
            "simpler curve."
        )
    return refit, ids
