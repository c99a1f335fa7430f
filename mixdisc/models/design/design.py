"""A model laid over data: the engine's problem, and the encoding of new rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from mixdisc.data import Data
from mixdisc.data.groups import comparable, varies_within
from mixdisc.engine.arrays import Array, distinct_rows
from mixdisc.engine.kernel.crossproducts import crossproducts
from mixdisc.engine.kernel.jets import Value
from mixdisc.engine.kernel.problem import Hierarchy, Problem, Slant, merged
from mixdisc.engine.kernel.trials import summed
from mixdisc.errors import ModelError
from mixdisc.models.design.careless import (
    NOTABLE_ROOT,
    careless_class,
    random_answers,
    require_cell_parameters,
)
from mixdisc.models.design.cells import ROW_CODE, Cells, require_few_sampled
from mixdisc.models.design.gaps import Gaps
from mixdisc.models.design.layout import (
    Effect,
    Part,
    lay_out,
    products,
    require_distinct_names,
    variables_of,
)
from mixdisc.models.design.rows import (
    amount_column,
    log_rate_centre,
    needed_columns,
    read_column,
    signs,
    trial_columns,
)
from mixdisc.models.design.scaling import scaled_basis
from mixdisc.models.design.sharpness import ceiling
from mixdisc.models.formula.factors import Column, Columns, Encoder
from mixdisc.models.formula.parsing import BY_SUBJECT
from mixdisc.models.model import Model
from mixdisc.models.parameters import CARELESS, NOISE_DF, RATE, SHAPE, natural
from mixdisc.models.response import SIGN
from mixdisc.models.specification import MAGNITUDE, Specification, require_one_meaning, specify

Key = tuple[str, frozenset[Part]]


def _key(effect: Effect) -> Key:
    return effect.parameter, frozenset(effect.parts)


def take(columns: Columns, rows: Array) -> dict[str, Column]:
    return {name: column[rows] for name, column in columns.items()}


class Design:
    """Every row of `data` must be usable by the model.

    Each coefficient's column is split into a part that is constant within cells and a part
    that belongs to the trial. The second is its *coordinate*; see `mixdisc.engine.kernel.problem`.
    """

    def __init__(
        self,
        model: Model,
        data: Data,
        like: Design | None = None,
        weights: Array | None = None,
        *,
        is_saved: bool = False,
    ) -> None:
        """With `like`, new people are encoded as that design encoded its own.

        `weights` multiply the log-likelihood of each row. A saved fit keeps the names that it was
        fitted with, even those that a new fit may not have.
        """
        self.model, self.data, self._weights = model, data, weights
        self.specification: Specification = like.specification if like else specify(model, data)
        self.response = self.specification.response
        frame = data.frame
        self.columns = {
            name: read_column(frame, name) for name in needed_columns(self.specification, data)
        }
        self.amount_centre: float = 0.0
        if MAGNITUDE in self.specification.variables:
            log_amounts = np.log(self.columns[amount_column(data)])
            self.amount_centre = like.amount_centre if like else float(log_amounts.mean())
            self.columns[MAGNITUDE] = log_amounts - self.amount_centre
        self.rate_centre: float = like.rate_centre if like else log_rate_centre(data)
        if like and "log_rate" in self.columns:
            shift = log_rate_centre(data) - self.rate_centre
            self.columns["log_rate"] = self.columns["log_rate"] + shift
        self.encoder: Encoder = (
            like.encoder if like else Encoder(self.specification.factors, self.columns)
        )
        self.outcome = self.encoder.numbers(self.specification.outcome, self.columns)
        self.as_gains = self.outcome
        if self.response.is_mirrored:
            self.columns[SIGN] = signs(frame, data)
            self.as_gains = data.mirrored(self.outcome)
        self.fixed, self.random = lay_out(self.specification, self.encoder, model.correlated)
        if not (like or is_saved):
            require_one_meaning(model, self.specification, data, self.columns)
            require_distinct_names(model.title, self.response.parameters, self.fixed)

        subjects = frame["subject"].array
        self.subjects: pd.Index = subjects.categories
        people = subjects.codes.astype(np.intp)
        self.row_of_subject = np.empty(len(self.subjects), dtype=np.intp)
        self.row_of_subject[people] = np.arange(len(frame))
        self.between = self._constant_within([people])
        self.cells = Cells.of(people, self.specification.levels, self.columns)
        self.is_nested = bool(self.specification.nesting)
        self.by_cell = self.between
        if self.is_nested:
            self.by_cell = self._constant_within([self.cells.of_row])
        if not like:
            self.cells.require_distinct(self.specification.levels)
        self._collapse(like.fixed if like else self.fixed)
        self._gaps: Gaps = like._gaps if like else Gaps.of(self.fixed, self.crossproducts.xx)
        if like and self.undefined_terms:
            self._refuse_gaps()
        elif self._gaps.zeros.size:
            self._collapse(self._gaps.kept)

    def _collapse(self, fixed: list[Effect]) -> None:
        self.fixed = fixed
        self.unscaled = self._problem()
        require_few_sampled(self.unscaled)
        require_cell_parameters(self.response, self.coordinates, self.unscaled)

    def _refuse_gaps(self) -> None:
        frame = self.data.frame
        if "log_rate" in self.columns:
            frame = frame.assign(log_rate=self.columns["log_rate"])
        if not (known := self.estimable(frame)).all():
            raise ModelError(
                f"Subject {self.subjects[self.subject_of_row[known.argmin()]]!r} has a combination "
                "of levels that nobody in the fit had, so the fit cannot say what happens there. "
                "Leave that combination out."
            )

    @property
    def undefined_terms(self) -> list[str]:
        """Coefficients that were left out because nobody has that combination of levels."""
        return [effect.name for effect in self._gaps.effects if effect not in self.fixed]

    @property
    def n_obs(self) -> int:
        return len(self.outcome)

    @property
    def subject_of_row(self) -> Array:
        return np.asarray(self.data.frame["subject"].array.codes, dtype=np.intp)

    @property
    def tabled_of_row(self) -> Array:
        """Each row's cell in the problem, where one stands for all the people who are alike."""
        return np.asarray(self.tabled_of_cell[self.cells.of_row])

    @property
    def fixed_names(self) -> list[str]:
        return [effect.name for effect in self.fixed]

    @property
    def random_names(self) -> list[str]:
        return [effect.full_name for effect in self.random]

    @property
    def varying(self) -> set[str]:
        """The parameters that have a random effect."""
        return {effect.parameter for effect in self.random}

    @property
    def categorical(self) -> set[str]:
        """The columns that the formulas treat as factors."""
        return {factor.label for factor in self.encoder.levels}

    @cached_property
    def across_cells(self) -> Array:
        """Whether each coefficient compares one person's cells."""
        within = self.by_cell - self.between
        return np.array(
            [not within.isdisjoint(variables_of([own])) for own, _ in self._splits], bool
        )

    @property
    def spent(self) -> Array:
        """[coordinate]: how many coefficients its mean over each person takes."""
        owners = self.unscaled.coordinate_of[~self.across_cells]
        return np.bincount(owners, minlength=len(self.coordinates))

    def fixed_on(self, parameters: Collection[str]) -> Array:
        """Whether each coefficient acts on one of these parameters."""
        return np.array([effect.parameter in parameters for effect in self.fixed], dtype=bool)

    def coordinates_on(self, parameters: Collection[str]) -> Array:
        return np.array([effect.parameter in parameters for effect in self.coordinates])

    def loadings_of(self, types: Array) -> list[Value]:
        """Each coordinate's loadings on some of the fitted types of trial."""
        problem = self.unscaled
        return [
            1.0 if is_intercept else column[types]
            for is_intercept, column in zip(problem.is_intercept, problem.loadings.T, strict=True)
        ]

    def parameters_at(
        self, coordinates: Sequence[Array] | Array, loadings: Sequence[Value] | Array
    ) -> dict[str, Value]:
        """Each parameter, from a value and a loading for each coordinate, which broadcast."""
        values: dict[str, Value] = {}
        owned = self.unscaled.coordinates_by_parameter
        for name, own in zip(self.response.parameters, owned, strict=True):
            # The smallest arrays are added first, which spares passes over the largest.
            terms = sorted((loadings[each] * coordinates[each] for each in own), key=np.size)
            values[name] = reduce(np.add, terms) if terms else 0.0
        return values

    def parameters_on_rows(self, coordinates: Array) -> dict[str, Value]:
        """Each parameter on each fitted row, from coordinates [cell, coordinate]."""
        by_row = [own[self.cells.of_row] for own in coordinates.T]
        return self.parameters_at(by_row, self.loadings_of(self.type_of_row))

    def parameters_of_cells(self, coordinates: Array) -> dict[str, Value]:
        """Likewise on each cell, for the parameters that are the same on all of its trials."""
        return self.parameters_at(coordinates.T, np.ones(len(self.coordinates)))

    def on_rows(self, coordinates: Array) -> tuple[Array, list[Value]]:
        """Each row's mean and dispersions, from coordinates [cell, coordinate]."""
        parameters = self.parameters_on_rows(coordinates)
        with np.errstate(over="ignore", under="ignore"):
            mean = self.response.mean(parameters, self.columns)
        return np.broadcast_to(mean, self.n_obs), self.response.dispersions_in(parameters)

    def draw(self, coordinates: Array, rng: np.random.Generator) -> Array:
        """An outcome for each row, from coordinates [cell, coordinate]."""
        response, family, cells = self.response, self.response.distribution, self.cells.of_row
        mean, dispersions = self.on_rows(coordinates)
        if not np.isfinite(mean).all():
            raise ModelError(
                "The model has no finite prediction at these parameters. Check that they are on "
                "the scale of tidy(), where rates are logs."
            )
        outcomes = family.draw(rng, mean, *dispersions)
        of_cells = self.parameters_of_cells(coordinates)
        if family.cell_noise:
            factors = family.cell_noise(rng, *response.dispersions_in(of_cells))
            outcomes = mean + factors[cells] * (outcomes - mean)
        if response.has_careless:
            is_careless = rng.random(len(coordinates)) < natural(CARELESS, of_cells[CARELESS])
            outcomes = np.where(is_careless[cells], random_answers(response, cells, rng), outcomes)
        return outcomes

    def has_terms_of(self, other: Design) -> bool:
        """Other data can give one model other coefficients, as when they lack a level."""
        return self.encoder.levels == other.encoder.levels and self.fixed == other.fixed

    def estimable(self, frame: pd.DataFrame) -> Array:
        """Whether the coefficients say anything of each row; they do not in a gap."""
        if not self._gaps.zeros.size:
            return np.ones(len(frame), dtype=bool)
        return self._gaps.avoided_by(self.matrix(self._gaps.effects, frame))

    def _constant_within(self, keys: Sequence[Column]) -> set[str]:
        variables = self.specification.variables
        return {name for name in variables if not varies_within(self.columns[name], keys)}

    def restating(self, names: Sequence[str]) -> set[str]:
        """The variables that follow from these columns, as `log_amount` may from a condition."""
        return self._constant_within([self.data.frame[name].array for name in names])

    @cached_property
    def within_people(self) -> set[str]:
        """The variables that change within people, but for those on which a choice itself rests."""
        data, of_offers = self.data, trial_columns(self.data) - {MAGNITUDE}
        if data.conditions:
            of_offers -= self.restating(["subject", *data.conditions])
        return set(self.specification.variables) - of_offers - self.between

    def _split(self, effect: Effect, sloped: Collection[Key]) -> tuple[Effect, Effect]:
        """The part that is constant within cells, and the coordinate."""
        for constant in (self.between, self.by_cell):
            outer = tuple(part for part in effect.parts if constant >= {*part.factor.variables})
            inner = replace(effect, parts=tuple(part for part in effect.parts if part not in outer))
            # A condition with a random slope is that slope's mean, even where it defines the cells.
            if _key(inner) in sloped:
                break
        return replace(effect, parts=outer), inner

    def _hierarchy(self, n_tabled: int, coordinates: Array) -> Hierarchy:
        levels = self.specification.levels
        level_of = np.array([levels.index(effect.grouping) for effect in self.random], np.intp)
        if self.is_nested:
            return Hierarchy(self.cells.subjects, self.cells.within_people(), level_of, coordinates)
        alone = np.zeros((len(levels), n_tabled), dtype=np.intp)
        return Hierarchy(np.arange(n_tabled), alone, level_of, coordinates)

    def _slant(self, n_random: int) -> Slant | None:
        curve, names = self.response.curve, [each.name for each in self.coordinates]
        shapes = [each.name for each in self.coordinates if each.parameter == SHAPE]
        if curve and curve.slant and n_random and names[0] == RATE and shapes == [SHAPE]:
            return Slant(names.index(SHAPE), curve.slant)
        return None

    def _problem(self) -> Problem:
        parameters, cells = self.response.parameters, self.cells
        in_order = sorted(self.random, key=lambda effect: parameters.index(effect.parameter))
        found = {_key(effect): replace(effect, grouping=BY_SUBJECT) for effect in in_order}
        n_random = len(found)
        self._splits = [self._split(effect, found) for effect in self.fixed]
        for _, inner in self._splits:
            found.setdefault(_key(inner), inner)
        if not found:
            raise ModelError(f"The model {self.model.title!r} has no terms. Give it an intercept.")
        self.coordinates, numbers = list(found.values()), {key: n for n, key in enumerate(found)}
        coordinate_of = np.array([numbers[_key(inner)] for _, inner in self._splits], np.intp)
        acts_on = np.array([numbers[_key(effect)] for effect in self.random], np.intp)

        defining = dict.fromkeys([*variables_of(self.coordinates), *self.response.columns])
        type_of_row, row_of_type = distinct_rows(
            (comparable(self.columns[name]) for name in defining), self.n_obs
        )
        self.type_of_row: Array = type_of_row.astype(ROW_CODE)
        self.types = take(self.columns, row_of_type)
        recipes = [outer.parts for outer, _ in self._splits]
        covariates = products(
            recipes, self.encoder, take(self.columns, cells.rows), len(cells.rows)
        )
        statistics = self.response.distribution.statistics(self.as_gains)
        if self._weights is not None:
            statistics = [self._weights * (1 if each is None else each) for each in statistics]
        trials = summed(cells.of_row, type_of_row, statistics)
        self.tabled_of_cell = examples = np.arange(len(covariates))
        if not self.is_nested:
            trials, self.tabled_of_cell, examples = merged(trials, covariates)
        hierarchy = self._hierarchy(len(examples), acts_on)
        firsts = self.tabled_of_cell[cells.of_row[self.row_of_subject]]
        self.unit_of_subject: Array = hierarchy.unit_of_cell[firsts]
        counts = np.bincount(self.unit_of_subject).astype(float)

        loadings, covariates = self.loadings(self.types, len(row_of_type)), covariates[examples]
        self.crossproducts = crossproducts(
            trials, counts[hierarchy.unit_of_cell], loadings, covariates, coordinate_of
        )
        sizes = np.sqrt(np.maximum(np.diag(self.crossproducts.ww), 1e-300))
        scales = [self.scales[effect.parameter] for effect in self.coordinates] / sizes
        shapes = self.response.curve.parameters[1:] if self.response.curve else ()
        is_linear = self.response.distribution.is_normal and not self.response.has_rate
        is_linear &= not self.response.has_careless
        strays = self.tabled_of_cell[cells.of_row[np.abs(self.outcome - 0.5) > 0.5]]
        n_values = len(self.fixed) + len(self.random) ** 2
        names = [each.parameter for each in self.coordinates]
        return Problem(
            density=self.response.density,
            density_on_grids=self.response.density_on_grids(
                {each.parameter for each in self.coordinates if each.parts}
            ),
            constants={name: self.types[name] for name in self.response.columns},
            loadings=loadings,
            parameter_of=np.array([parameters.index(each.parameter) for each in self.coordinates]),
            n_parameters=len(parameters),
            trials=trials,
            hierarchy=hierarchy,
            counts=counts,
            covariates=covariates,
            coordinate_of=coordinate_of,
            scales=scales[:n_random],
            origin=np.zeros(n_values),
            basis=np.empty((n_values, 0)),
            careless=careless_class(self.response, self.coordinates, trials.totals, strays),
            one_peak=is_linear or (self.response.is_logistic and len(parameters) == 1),
            has_ridges=bool(self.random) and in_order[-1].parameter in shapes,
            slant=self._slant(n_random),
            spread_like=names.index(NOISE_DF) if NOISE_DF in self.response.dispersions else None,
            has_cliffs=self.response.is_choice and self.response.curve is not None,
            normal_posterior=is_linear and self.varying.isdisjoint(self.response.dispersions),
        )

    @cached_property
    def problem(self) -> Problem:
        """With every parameter free, in the optimiser's coordinates."""
        if (
            np.ptp(self.outcome) <= 1e-12 * np.abs(self.outcome).max()
            and not self.response.is_choice
        ):
            raise ModelError(
                f"Every {self.specification.outcome.label} is {self.outcome[0]:g}, so there is "
                "nothing to fit. Check the value column."
            )
        acts_on = self.unscaled.hierarchy.coordinate_of
        basis = scaled_basis(self.fixed, self.random, self.crossproducts, self.scales, acts_on)
        most = ceiling(self.response, self.types, self.coordinates, self.unscaled)
        return replace(self.unscaled, basis=basis, ceiling=most)

    def theta_of(self, estimates: Array) -> Array:
        basis = self.problem.basis
        # Rows in very different units would otherwise look like a loss of rank.
        lengths = np.sqrt((basis**2).sum(axis=1)) + 1e-300
        used = lengths > 1e-299
        return np.asarray(
            np.linalg.lstsq(basis[used] / lengths[used, None], estimates[used] / lengths[used])[0]
        )

    @cached_property
    def scales(self) -> dict[str, float]:
        """The size of a notable change in each parameter: 1 for a log or a logit."""
        scales = dict.fromkeys(self.response.parameters, 1.0)
        if self.response.has_careless:
            scales[CARELESS] = NOTABLE_ROOT
        if self.response.is_choice:
            return scales
        spread = float(self.outcome.std()) or 1.0
        if self.response.curve is None:
            scales[self.response.parameters[0]] = spread
        elif "slope" in scales:
            scales["slope"] = spread / max(self.columns[self.data.cost].std(), 1e-300)
        return scales | ({"y0": spread} if "y0" in scales else {})

    def loadings(self, columns: Columns, n_rows: int) -> Array:
        """[row, coordinate]"""
        return products([each.parts for each in self.coordinates], self.encoder, columns, n_rows)

    def read(self, frame: pd.DataFrame, names: Sequence[str]) -> dict[str, Column]:
        """Some columns of new rows. The magnitude effect keeps the fitted data's centre."""
        columns = {}
        for name in names:
            if name == SIGN:
                columns[name] = signs(frame, self.data)
                continue
            source = amount_column(self.data) if name == MAGNITUDE else name
            if source not in frame:
                raise ModelError(
                    f"The new rows need a column {source!r}; they have {list(frame.columns)}."
                )
            column = read_column(frame, source)
            columns[name] = np.log(column) - self.amount_centre if name == MAGNITUDE else column
        return columns

    def matrix(self, effects: Sequence[Effect], frame: pd.DataFrame) -> Array:
        """The columns [row, effect] of some coefficients or random effects, for any rows."""
        columns = self.read(frame, variables_of(effects))
        return products([effect.parts for effect in effects], self.encoder, columns, len(frame))
