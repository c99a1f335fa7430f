"""The default candidates for a study, and grids of curves, rules and terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, product

import numpy as np
import pandas as pd

from mixdisc.checks import as_tuple, require_one_of
from mixdisc.data import ChoiceData, Data
from mixdisc.data.groups import first_rows, group_codes, varies_within
from mixdisc.data.records import DOMAIN, require_data
from mixdisc.engine.arrays import Array
from mixdisc.errors import ModelError
from mixdisc.inference.effects.contrasts import request_columns
from mixdisc.models.curves import CURVES
from mixdisc.models.design.rows import amount_column
from mixdisc.models.formula.parsing import Term, parse_formula
from mixdisc.models.formula.writing import factor_text, quoted, terms_text
from mixdisc.models.model import PRESETS, Model
from mixdisc.models.noise import ROBUST
from mixdisc.models.parameters import CARELESS, NOISE_SCALE
from mixdisc.models.specification import MAGNITUDE, specify
from mixdisc.notes import on_models
from mixdisc.notes.note import Note
from mixdisc.selection.naming import MAX_CANDIDATES, check_count

MOST_CORRELATION = 0.8
# With fewer answers than these in a condition, random ones fit some rate too often to stand out.
FEWEST_ANSWERS = {"choice": 10, "value": 4}
# Fewer people than this show neither a share of careless ones nor a spread of noise.
FEWEST_PEOPLE = 10
# The careless class can be nested in people with at most this many varying parameters.
MOST_NESTED = 2
RANDOM_INTERCEPT = "logistic, random intercept"
SIMPLE_CURVES = ("exponential", "hyperbolic")
SHAPED_CURVES = ("hyperboloid", "modified_rachlin")

CurveName = str | Callable[..., Array]


def _varies_within(frame: pd.DataFrame, column: str, keys: Sequence[str]) -> bool:
    return varies_within(frame[column].array, [frame[key].array for key in keys])


def varying_conditions(data: Data) -> list[str]:
    return [name for name in data.conditions if data.frame[name].nunique() > 1]


def with_domain(data: Data, groups: Sequence[str]) -> tuple[str, ...]:
    """Gains and losses are never pooled: their domain is a group, unless it is already held."""
    held = [name for name in (*groups, *data.conditions) if name in data.frame]
    is_pooled = data.signed and _varies_within(data.frame, DOMAIN, held)
    return (*groups, DOMAIN) if is_pooled else tuple(groups)


def _as_conditions(data: Data, groups: Sequence[str]) -> Data:
    """A group that varies within people is a condition, whose effect can differ between them.

    Without a random term for it, its test would count trials and not people.
    """
    frame = data.frame
    within = [
        name
        for name in groups
        if name in frame
        and _varies_within(frame.filter(["subject", name]).dropna(), name, ["subject"])
    ]
    return replace(data, conditions=tuple(dict.fromkeys([*data.conditions, *within])))


def _confounding(data: Data) -> float:
    """The correlation of log delay with the log ratio of the amounts, over the distinct trials."""
    frame = data.frame
    columns = [data.cost, "smaller_delay", "larger_amount", "smaller_amount"]
    trials = frame[columns].iloc[first_rows(group_codes([frame[c].array for c in columns]))]
    with np.errstate(all="ignore"):
        ratios = np.log(trials["larger_amount"] / trials["smaller_amount"]).to_numpy()
        delays = np.log(trials[data.cost]).to_numpy()
        if not min(np.ptp(ratios), np.ptp(delays)) > 1e-9:
            return float("nan")
        return float(np.corrcoef(delays, ratios)[0, 1])


def default_curves(data: Data) -> tuple[list[str], list[Note]]:
    """The curves that the design can identify, and a note on those that it cannot."""
    if data.outcome != "choice":
        return ["constant", *SIMPLE_CURVES, *SHAPED_CURVES, "ebert_prelec"], []
    curves, notes = [RANDOM_INTERCEPT, "logistic", *SIMPLE_CURVES], []
    if data.frame["log_rate"].isna().any():
        curves = curves[2:]
        notes.append(on_models.logistic_not_tried())
    correlation = _confounding(data)
    if abs(correlation) < MOST_CORRELATION:
        return [*curves, *SHAPED_CURVES], notes
    return curves, [*notes, on_models.shapes_not_tried(data.cost, correlation)]


def shows_carelessness(data: Data) -> bool:
    """Whether answers can contradict each other. In a staircase every path fits some rate."""
    frame = data.frame
    cells = group_codes([frame[name].array for name in ("subject", *data.conditions)])
    if np.median(np.bincount(cells)) < FEWEST_ANSWERS[data.outcome]:
        return False
    if not isinstance(data, ChoiceData) or frame["log_rate"].isna().any():
        return True
    rates, is_patient = frame["log_rate"].to_numpy(float), data.patient
    lowest_taken = np.full(cells.max() + 1, np.inf)
    np.minimum.at(lowest_taken, cells[is_patient], rates[is_patient])
    return bool((rates >= lowest_taken[cells])[~is_patient].any())


def _random_text(data: Data, terms: str) -> str:
    """The same terms for each person and, where people have several conditions, for each cell."""
    within = [n for n in varying_conditions(data) if _varies_within(data.frame, n, ["subject"])]
    levels = ["subject", ":".join(["subject", *map(quoted, within)])][: 1 + bool(within)]
    return " + ".join(f"({terms} | {level})" for level in levels)


def _subsets(terms: Sequence[Term]) -> Iterator[tuple[Term, ...]]:
    """Every subset in which an interaction comes with the lower terms that are on offer."""
    if not terms:
        yield ()
        return
    *others, last = terms
    needed = [term for term in others if set(term) < set(last)]
    for subset in _subsets(others):
        yield subset
        if all(term in subset for term in needed):
            yield (*subset, last)


def _optional_terms(texts: Sequence[str]) -> list[tuple[Term, ...]]:
    if not texts:
        return [()]
    formula = parse_formula("outcome ~ " + " + ".join(texts))
    if formula.random:
        raise ModelError("terms= takes fixed terms only. Write random terms in a Model's formula.")
    terms = sorted(filter(None, formula.fixed), key=len)
    # Each term adds at least one subset.
    check_count(len(terms) + 1 if len(terms) < 200 else MAX_CANDIDATES + 1)
    subsets = islice(_subsets(terms), MAX_CANDIDATES + 1)
    return sorted(subsets, key=lambda subset: (len(subset), list(map(terms.index, subset))))


def _product(data: Data, names: Iterable[str], groups: Sequence[str]) -> str:
    def factor(name: str) -> str:
        is_coded = name in groups and pd.api.types.is_numeric_dtype(data.frame[name])
        return f"C({quoted(name)})" if is_coded else quoted(name)

    return " * ".join(map(factor, names))


def _fixed_text(
    data: Data, groups: Sequence[str], covariates: Sequence[str], interactions: Sequence[list[str]]
) -> list[str]:
    """Groups and conditions are crossed; covariates and further interactions are added."""
    frame = data.frame
    named = [name for names in interactions for name in names if name != MAGNITUDE]
    for name in (*groups, *covariates, *named):
        require_one_of("column", name, map(str, frame.columns))
    for group in groups:
        is_unique = frame[group].nunique() >= max(data.n_subjects, 3)
        if is_unique and not _varies_within(frame, group, ["subject"]):
            raise ModelError(
                f"The group {group!r} has one level for each person, so nobody shares one. Name a "
                "column of groups, or give a measure such as age in covariates=."
            )

    crossed = list(dict.fromkeys([*groups, *varying_conditions(data)]))
    added = [[name] for name in covariates if name not in (*groups, *data.conditions)]
    order = [*crossed, *covariates, *named, MAGNITUDE].index
    further = [sorted(names, key=order) for names in interactions if not set(names) <= set(crossed)]
    return [_product(data, names, groups) for names in (crossed, *added, *further) if names]


def _family(curve: CurveName, data: Data) -> str | None:
    """The robust one, for indifference points under a curve that stays within 0 to 1."""
    own = Model(curve).curve if data.outcome == "value" else None
    return ROBUST if own and own.is_share else None


def _formulas(
    curve: CurveName, data: Data, fixed: Sequence[str], family: str | None
) -> tuple[str, ...]:
    terms = " + ".join(fixed)
    if curve == RANDOM_INTERCEPT:
        left, random = "choice", "1"
    else:
        if not terms:
            return ()
        formulas = list(specify(Model(curve, family=family), data).formulas.values())
        left, random = factor_text(formulas[0].left), terms_text(formulas[0].random[0].terms)
    if curve in (RANDOM_INTERCEPT, "logistic"):
        terms = f"({terms}) * log_rate" if terms else "log_rate"
    elif curve in PRESETS:
        intercept, _, slopes = random.partition(" + ")
        shifts = f" + ({terms})" * (intercept == "1")
        terms = f"{random}{shifts} + ({terms}):({slopes})"
    return (f"{left} ~ {terms} + {_random_text(data, random)}",)


def _with_noise(model: Model, data: Data, groups: Sequence[str], careless: bool) -> Model:
    """Each group has its own share of careless answers, and in each condition its own noise."""
    formulas, specification = list(model.formulas), specify(model, data)
    n_varying = sum(len(f.random[0].terms) for f in specification.formulas.values() if f.random)
    careless &= not specification.nesting or n_varying <= MOST_NESTED
    of_people = [name for name in groups if not _varies_within(data.frame, name, ["subject"])]
    if careless and of_people:
        formulas.append(f"{CARELESS} ~ {_product(data, of_people, groups)}")
    crossed = [*of_people, *varying_conditions(data)]
    if model.family == ROBUST and crossed:
        formulas.append(f"{NOISE_SCALE} ~ {_product(data, dict.fromkeys(crossed), groups)}")
    return model.replace(*formulas, careless=careless)


def _has_own_amounts(data: Data, held: Sequence[str], groups: Sequence[str]) -> bool:
    """An amount that is already held, or only restates a condition, has no effect of its own."""
    frame, amount = data.frame, amount_column(data)
    if amount in held or MAGNITUDE in held:
        return False
    factors = [n for n in held if n in groups or isinstance(frame[n].array, pd.Categorical)]
    return _varies_within(frame, amount, factors)


def candidates(
    data: Data,
    *,
    group: Iterable[str] | str | None = None,
    covariates: Iterable[str] | str = (),
    contrasts: Iterable[str] | str = (),
    curves: Iterable[CurveName] | CurveName | None = None,
    rules: Iterable[str] | str = "ratio",
    terms: Iterable[str] | str = (),
    magnitude: bool | None = None,
    careless: bool = True,
    robust: bool = True,
) -> list[Model]:
    """The models that suit a study, or a grid of one's own `curves`, `rules` and `terms`.

    Every model holds the columns of `group`, crossed with each other and the data's conditions,
    the `covariates`, and each interaction that `contrasts` such as "a:b" or "a | b" need.
    `terms`, such as "group * age", enter in every combination that keeps an interaction with
    its lower terms. Where amounts vary, models come with and without the magnitude effect,
    unless `magnitude` is True or False. Every model has the class of `careless` answers where the
    task can show them, and curves of indifference points have the `robust` family.

    Example:

        >>> data = md.read_choices("data/mcq27.csv", subject="id", instrument="mcq27", items="MCQ")
        >>> models = md.candidates(data, curves=["hyperbolic"], terms="group", magnitude=False)
        >>> [model.title for model in models]
        ['hyperbolic', 'hyperbolic + group']
    """
    require_data(data, "candidates()")
    groups, covariates = with_domain(data, as_tuple(group)), as_tuple(covariates)
    data = _as_conditions(data, groups)
    requests = [request_columns(request, data.frame) for request in as_tuple(contrasts)]
    interactions = [[*by, *within] for by, within in requests if len(by) + len(within) > 1]
    held = _fixed_text(data, groups, covariates, interactions)
    subsets = _optional_terms(as_tuple(terms))
    is_choice = data.outcome == "choice"
    plain: tuple[str, ...] = ("constant", RANDOM_INTERCEPT)
    if curves is None:
        curves = default_curves(data)[0]
        plain += SHAPED_CURVES * is_choice
    if magnitude is None:
        keys = [*data.conditions, *groups, *covariates, *chain.from_iterable(interactions)]
        sizes = [False, True] if _has_own_amounts(data, keys, groups) else [False]
    else:
        sizes, plain = [magnitude], ()
    grid = [
        (curve, rule, size)
        for curve in as_tuple(curves)
        for rule in (as_tuple(rules) if callable(curve) or curve in CURVES else ["ratio"])
        for size in ([False] if curve in plain else sizes)
    ]
    check_count(len(grid) * len(subsets))
    models, has_enough = [], data.n_subjects >= FEWEST_PEOPLE
    careless, robust = careless and has_enough and shows_carelessness(data), robust and has_enough
    for (curve, rule, size), subset in product(grid, subsets):
        extra = [":".join(map(factor_text, term)) for term in subset]
        names = [":".join(factor.label for factor in term) for term in subset]
        stem = curve if isinstance(curve, str) else Model(curve).curve_name
        label = " + ".join([stem + f", {rule}" * (rule != "ratio"), *["magnitude"] * size, *names])
        family = _family(curve, data) if robust else None
        formulas = _formulas(curve, data, [*held, *extra], family)
        name = "logistic" if formulas and curve in (RANDOM_INTERCEPT, *PRESETS) else curve
        model = Model(name, *formulas, rule=rule, family=family, magnitude=size, label=label)
        models.append(_with_noise(model, data, groups, careless))
    return models
