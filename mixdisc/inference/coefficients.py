"""Wald tests and intervals of the coefficients, with the small-sample correction."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from mixdisc.checks import require_one_of, tail_share
from mixdisc.engine.arrays import Array
from mixdisc.fitting.estimate import Estimate
from mixdisc.fitting.sandwich import by_scores
from mixdisc.models.design.design import Design
from mixdisc.models.design.layout import variables_of
from mixdisc.models.design.rows import trial_columns
from mixdisc.models.parameters import SHAPE

# From this many people on, the small-sample correction is too slight to need easing.
FEW_PEOPLE = 30


def _between_share(estimate: Estimate) -> Array:
    """The share of each coefficient's variance that comes from differences between people.

    The rest of a logit's variance is binomial, and so known. Treating all of it as estimated
    from a few people would give intervals that cover 98 to 100% of the time.
    """
    problem, shares = estimate.design.unscaled, np.ones(len(estimate.design.fixed))
    if not trial_columns(estimate.data).issuperset(variables_of(estimate.design.random)):
        # With a slope for a condition, the shares would depend on its reference level.
        return shares
    hierarchy = problem.hierarchy
    n_groups = (estimate.design.cells.groups.max(axis=1) + 1) / estimate.n_subjects
    of_mean = (estimate.factor**2).sum(axis=1) / n_groups[hierarchy.level_of]
    means = np.add.reduceat(problem.covariates, hierarchy.first_cells) / hierarchy.sizes[:, None]
    for coordinate, variance in enumerate(np.bincount(hierarchy.coordinate_of, of_mean)):
        own = np.flatnonzero(problem.coordinate_of == coordinate)
        squares = means[:, own].T * problem.counts @ means[:, own]
        total = (estimate.covariance[np.ix_(own, own)] * squares).sum()
        shares[own] = variance * estimate.design.spent[coordinate] / max(total, 1e-300)
    return np.clip(shares, 1e-6, 1.0)


def counted_sizes(design: Design, df: str) -> tuple[Array, Array]:
    """For each coefficient, its degrees of freedom, and their number before the mean took any."""
    require_one_of("df option", df, ("subjects", "residual", "normal"))
    n_obs, n_subjects = design.n_obs, len(design.subjects)
    n_in_mean = (~design.fixed_on(design.response.of_noise)).sum()
    freedom = np.full(len(design.fixed), np.inf if df == "normal" else float(n_obs - n_in_mean))
    if df != "subjects":
        return freedom, freedom
    owners = design.unscaled.coordinate_of
    between = [e.parameter in design.varying and not e.parts for e in design.coordinates]
    by_subject = (owners < design.unscaled.n_random) | np.array(between)[owners]
    freedom[by_subject] = n_subjects - design.spent[owners[by_subject]]
    freedom[freedom <= 0] = np.nan
    is_least_squares = not design.random and not design.response.is_choice
    return freedom, np.where(by_subject, n_subjects, n_obs if is_least_squares else freedom)


def model_sizes(estimate: Estimate, df: str) -> tuple[Array, Array]:
    """The counted sizes, eased by what the fit shows of each coefficient's variance."""
    design = estimate.design
    freedom, sizes = counted_sizes(design, df)
    if (
        df == "subjects"
        and design.response.is_logistic
        and design.random
        and estimate.n_subjects < FEW_PEOPLE
    ):
        eased = np.minimum(freedom / _between_share(estimate), estimate.n_obs - len(design.fixed))
        return eased, sizes + eased - freedom
    return freedom, sizes


def corrected(estimate: Estimate, df: str) -> tuple[Array, Array, Array]:
    """Each coefficient's degrees of freedom and size, and the values' corrected covariance."""
    design, (freedom, sizes) = estimate.design, model_sizes(estimate, df)
    factors = np.ones(len(estimate.values))
    factors[: len(sizes)] = np.nan_to_num(
        with_factors(freedom, sizes, reml=estimate.reml)[1], nan=1
    )
    covariance = estimate.covariance * np.outer(factors, factors)
    if df != "subjects" or estimate.sandwich is None:
        return freedom, sizes, covariance
    which, block = estimate.sandwich.which, estimate.sandwich.covariance
    changed, follow = which, np.eye(len(covariance))[:, which]
    own = covariance[np.ix_(which, which)]
    if design.is_nested or by_scores(design).any():
        # The rest follow these as the model says, so that no reference level is special.
        lengths = np.sqrt(np.maximum(np.diag(own), 1e-300))
        inverse = np.linalg.pinv(own / np.outer(lengths, lengths), 1e-12, hermitian=True)
        changed, follow = np.arange(len(sizes)), covariance[:, which] / lengths @ inverse / lengths
    covariance += follow @ (block - own) @ follow.T
    spent = design.spent[design.unscaled.coordinate_of[which]]
    freedom[which] = np.maximum(estimate.n_subjects - spent, 1)
    plain = np.maximum(np.diag(estimate.covariance)[changed], 1e-300)
    sizes[changed] = freedom[changed] * np.maximum(np.diag(covariance)[changed], 0.0) / plain
    return freedom, sizes, covariance


def sample_sizes(estimate: Estimate, df: str) -> tuple[Array, Array]:
    freedom, sizes, _ = corrected(estimate, df)
    if df == "subjects" and estimate.sandwich is not None:
        for number in np.flatnonzero(by_scores(estimate.design)):
            own = estimate.sandwich.df(np.eye(1, len(freedom), int(number)))
            if own < freedom[number]:
                freedom[number], sizes[number] = own, sizes[number] * own / freedom[number]
    return freedom, sizes


def with_factors(freedom: Array, sizes: Array, *, reml: bool) -> tuple[Array, Array]:
    """Maximum likelihood underestimates a variance by the share of its data that the mean took."""
    ratios = np.divide(sizes, freedom, out=np.ones(len(sizes)), where=~np.isinf(sizes) & (not reml))
    return freedom, np.sqrt(ratios)


def degrees_of_freedom(estimate: Estimate, df: str) -> tuple[Array, Array]:
    """For each coefficient, its degrees of freedom and the factor on its standard error."""
    # REML needs no small-sample factor, but by-subject errors come as one.
    is_plain = estimate.reml and estimate.sandwich is None
    return with_factors(*sample_sizes(estimate, df), reml=is_plain)


def critical_value(df: Array, level: float) -> Array:
    """The t that a central interval reaches."""
    distinct, which = np.unique(np.minimum(df, 1e12), return_inverse=True)
    return np.asarray(-special.stdtrit(distinct, tail_share(level))[which].reshape(np.shape(df)))


def wald_table(
    estimates: Array, errors: Array, df: Array, level: float, **keys: Array
) -> pd.DataFrame:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = estimates / errors
    margins = critical_value(df, level) * errors
    return pd.DataFrame(
        {
            **keys,
            "estimate": estimates,
            "std_error": errors,
            "statistic": statistics,
            "df": df,
            "p_value": 2 * special.stdtr(np.minimum(df, 1e12), -np.abs(statistics)),
            "conf_low": estimates - margins,
            "conf_high": estimates + margins,
        }
    )


def on_ridge(estimate: Estimate) -> tuple[str, ...]:
    """Parameters at a limit whose errors mean nothing.

    A flat direction is held fixed, or a shape's ridge is too level for its curvature to be known.
    """
    at_limit = estimate.diagnostics.at_limit
    return at_limit if estimate.diagnostics.unbounded or SHAPE in at_limit else ()


def wald_coefficients(estimate: Estimate, level: float, df: str) -> pd.DataFrame:
    names = estimate.design.fixed_names
    freedom, factors = degrees_of_freedom(estimate, df)
    errors = np.sqrt(np.diag(estimate.covariance)[: len(names)]) * factors
    unbounded = np.isin(names, list(estimate.diagnostics.unbounded))
    errors[unbounded | estimate.design.fixed_on(on_ridge(estimate))] = np.nan
    estimates = np.where(unbounded, np.nan, estimate.coefficients)
    shown = ~estimate.design.fixed_on(estimate.design.response.of_cells)
    terms = np.array(names, dtype=object)[shown]
    return wald_table(estimates[shown], errors[shown], freedom[shown], level, term=terms)
