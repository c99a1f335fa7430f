"""What can be said of one person's curve, as functions of their parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import special

from mixdisc.checks import require_one_of
from mixdisc.engine.arrays import Array, distinct_rows
from mixdisc.engine.kernel.jets import exp, softplus
from mixdisc.engine.kernel.trials import BLOCK
from mixdisc.errors import ModelError
from mixdisc.models.curves import CURVES, Curve, Parameters
from mixdisc.models.design.design import Design, take

COMMON = ("log_k_effective", "log_ed50", "auc")
# With more distinct trials than this, an even sample of them stands for the design. The
# subject's curve and the hyperbola are averaged over the same sample, so its error cancels.
MAX_TRIALS = 200


class UndefinedQuantityError(ModelError):
    """The model has no such quantity, though others may."""


@dataclass(frozen=True)
class Input:
    """A parameter's value, with some trial columns set, or else one coordinate by its name."""

    parameter: str | None
    at: Mapping[str, float] = field(default_factory=dict)
    coordinate: int | None = None


@dataclass(frozen=True)
class Quantity:
    inputs: tuple[Input, ...]
    function: Callable[[Sequence[Array]], Array]
    bounds: tuple[float, float] = (-np.inf, np.inf)


def standard_name(name: str) -> str:
    """Users of a probability task may write h for k."""
    return {"log_h": "log_k", "log_h_effective": "log_k_effective"}.get(name, name)


def own_name(design: Design, name: str) -> str:
    """The standard name, unless this model has a parameter or an outcome of the name given."""
    return name if name in design.response.parameters else standard_name(name)


def is_log(design: Design, quantity: str) -> bool:
    """A slope on a log, such as that on `log_rate`, is not itself one."""
    name = own_name(design, quantity).partition(":")[0]
    return name.startswith("log_") and name in (*COMMON, *design.response.parameters)


def rate_limits(design: Design) -> tuple[float, float]:
    """The log rates beyond which no delay that was asked tells one rate from another."""
    delays = design.types[design.data.cost]
    delays = delays[delays > 0] if delays.any() else np.ones(1)
    return float(-7 - np.log(delays.max())), float(7 - np.log(delays.min()))


def _study_trials(design: Design) -> tuple[Array, Array, Array]:
    """The later and sooner delays over which discounts are averaged, and their weights."""
    later = design.types[design.data.cost]
    sooner = design.types["smaller_delay"] if design.response.is_choice else 0 * later
    codes, examples = distinct_rows([later, sooner], len(later))
    weights: Array = np.ones(len(examples))
    if design.response.is_choice:
        weights = np.bincount(codes, np.bincount(design.type_of_row))
    order = np.lexsort((sooner[examples], later[examples]))
    examples, weights = examples[order], weights[order] / weights.sum()
    if len(examples) > MAX_TRIALS:
        shares = (np.arange(MAX_TRIALS) + 0.5) / MAX_TRIALS
        examples = examples[np.searchsorted(np.cumsum(weights), shares)]
        weights = np.full(MAX_TRIALS, 1 / MAX_TRIALS)
    return later[examples], sooner[examples], weights


def _mean_discount(
    curve: Curve, parameters: Parameters, later: Array, sooner: Array, weights: Array
) -> Array:
    total = np.zeros(np.broadcast_shapes(*(np.shape(value) for value in parameters.values())))
    trials = np.reshape([later, sooner, weights], (3, -1, *[1] * total.ndim))
    width = max(1, BLOCK // (4 * max(total.size, 1)))
    for start in range(0, len(weights), width):
        delay, wait, weight = trials[:, start : start + width]
        if wait.any():
            discount = exp(curve.log_value(delay, parameters) - curve.log_value(wait, parameters))
        else:
            discount = curve.value(delay, parameters)
        total += (weight * discount).sum(axis=0)
    return total


def _effective_rate(design: Design, curve: Curve) -> Callable[[Parameters], Array]:
    low, high = rate_limits(design)
    hyperbola = CURVES["hyperbolic"]
    if curve is hyperbola and not design.model.intercept:
        return lambda parameters: np.asarray(np.clip(parameters["log_k"], low, high))
    grid = np.linspace(high, low, 800)

    # Many callers ask only whether there is such a quantity, and on what it depends.
    @cache
    def of_hyperbolas() -> tuple[tuple[Array, Array, Array], Array]:
        trials = _study_trials(design)
        return trials, _mean_discount(hyperbola, {"log_k": np.append(high + 40, grid)}, *trials)

    def rate(parameters: Parameters) -> Array:
        trials, discounts = of_hyperbolas()
        floor, knots = discounts[0], discounts[1:]

        def straightened(discount: Array) -> Array:
            # On this scale a hyperbola's mean discount is nearly linear in log k.
            inside = np.clip(discount, knots[0], knots[-1])
            return np.asarray(special.logit((inside - floor) / (1 - floor)))

        own = _mean_discount(curve, parameters, *trials)
        return np.asarray(np.interp(straightened(own), straightened(knots), grid))

    return rate


def _area(design: Design, curve: Curve) -> Callable[[Parameters], Array]:
    """The curve's mean height from no delay to the longest, by Gauss's rule in delay^(1/4)."""
    nodes, weights = special.roots_sh_legendre(40)
    delays = design.types[design.data.cost].max() * nodes**4
    return lambda p: _mean_discount(curve, p, delays, 0 * delays, 4 * nodes**3 * weights)


def _curve_quantity(design: Design, curve: Curve, name: str) -> Quantity:
    if name == "log_ed50" and curve.log_ed50 is None:
        raise UndefinedQuantityError(f"The {design.model.curve_name} curve has no ED50.")
    function = (
        _effective_rate(design, curve) if name == "log_k_effective"
        else _area(design, curve) if name == "auc"
        else curve.log_ed50
    )  # fmt: skip
    names = [n for n in design.response.parameters if n in (*curve.parameters, "y0", "logit_y0")]

    def of_inputs(inputs: Sequence[Array]) -> Array:
        assert function is not None
        parameters = dict(zip(names, np.broadcast_arrays(*inputs), strict=True))
        if "logit_y0" in parameters:
            parameters["y0"] = special.expit(parameters["logit_y0"])
        return function(parameters)

    is_share = "y0" not in names
    bounds = {"log_k_effective": rate_limits(design)} | ({"auc": (0.0, 1.0)} if is_share else {})
    return Quantity(tuple(map(Input, names)), of_inputs, bounds.get(name, (-np.inf, np.inf)))


def _logistic_rate(design: Design) -> Quantity:
    """The area under P(smaller) over the log rate, which stays finite as the slope nears 0."""
    factors = [f for f in design.specification.factors if "log_rate" in f.variables]
    if [factor.label for factor in factors] != ["log_rate"] or design.encoder.levels.get(
        factors[0]
    ):
        raise UndefinedQuantityError(
            "A logistic model has a log_k_effective only if it is a straight line in log_rate."
        )
    rates = design.types["log_rate"]
    low, high, centre = rates.min() - 3, rates.max() + 3, design.rate_centre

    def area(inputs: Sequence[Array]) -> Array:
        at_low, at_high = inputs
        rise = np.where(np.abs(at_high - at_low) < 1e-6, 1e-6, at_high - at_low)
        share = (softplus(-at_low) - softplus(-at_low - rise)) / rise
        return np.asarray(centre + low + (high - low) * share)

    inputs = (Input("choice", {"log_rate": low}), Input("choice", {"log_rate": high}))
    return Quantity(inputs, area, (centre + low, centre + high))


def quantity(design: Design, name: str) -> Quantity:
    """`log_k_effective`, `log_ed50`, `auc`, a parameter, or a term such as `log_rate`."""
    response, name = design.response, own_name(design, name)
    if name in COMMON and response.curve is not None:
        return _curve_quantity(design, response.curve, name)
    if name == "log_k_effective" and response.is_choice:
        return _logistic_rate(design)
    if name in COMMON:
        raise UndefinedQuantityError(
            f"The model {design.model.title!r} has no curve, so no {name}."
        )
    if name.partition(":")[0] in response.of_cells:
        raise UndefinedQuantityError(
            f"{name} describes the population's noise, and its values are in variances(). Each "
            "person's chance of being careless is p_careless in subjects()."
        )
    whole = {(effect.name, effect.parts) for effect in (*design.fixed, *design.random)}
    inputs = {
        effect.name: Input(None, coordinate=number)
        for number, effect in enumerate(design.coordinates)
        if (effect.name, effect.parts) in whole
    } | {parameter: Input(parameter) for parameter in response.named}
    require_one_of("quantity", name, [*COMMON, *inputs], UndefinedQuantityError)
    return Quantity((inputs[name],), lambda values: values[0])


def loadings_for(design: Design, needed: Input) -> Array:
    """[trial type, coordinate]: what each coordinate adds to an input on each type of trial."""
    n_types = len(design.unscaled.loadings)
    if needed.parameter is None:
        return np.tile(np.eye(len(design.coordinates))[needed.coordinate], (n_types, 1))
    columns = take(design.types, np.arange(n_types))
    columns |= {name: np.full(n_types, value) for name, value in needed.at.items()}
    acts = design.coordinates_on([needed.parameter])
    return np.asarray(design.loadings(columns, n_types) * acts)
