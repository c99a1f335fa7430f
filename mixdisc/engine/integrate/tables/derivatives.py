"""The derivatives of a block's integrals, by the identities of Fisher and Louis.

They are first taken by a unit's *features*: the two means and three covariances of its own normal;
then, for each cell, those of the cell's normal if it has one, its shared coordinates, and the
root of its odds of being careless, if classes are mixed within the unit.
"""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np

from mixdisc.engine.arrays import Array, stacked
from mixdisc.engine.integrate.interface import Derivatives
from mixdisc.engine.integrate.tables.blur import met_halfway
from mixdisc.engine.integrate.tables.integral import Integral, Part
from mixdisc.engine.integrate.tables.normal import N_FIRST, ORDERS, PRODUCTS
from mixdisc.engine.kernel.trials import BLOCK

N_NORMAL = N_FIRST - 1
# Among a normal's features: its means, and its covariances 00, 01 and 11.
MEANS, COVARIANCES = [0, 2], [1, 3, 4]
# How often each of those features, and each pair of them, differentiates along and across.
ALONG, ACROSS = ORDERS[1:N_FIRST].T
BOTH_ALONG, BOTH_ACROSS = np.add.outer(ALONG, ALONG), np.add.outer(ACROSS, ACROSS)


@cache
def _pair_numbers(size: int) -> Array:
    """[a, b]: the place of each pair in the upper triangle."""
    numbers, (rows, columns) = np.zeros((size, size), dtype=np.intp), np.triu_indices(size)
    numbers[rows, columns] = numbers[columns, rows] = np.arange(len(rows))
    return numbers


def _by_factor(effects: Array, factor: Array) -> Array:
    """[covariance feature, entry of L], for the map [2, effect] and the factor that it gives."""
    outer = (effects[:, None, :, None] * factor[:, None]).reshape(4, -1)
    outer[1] += outer[2]
    return np.asarray(outer[[0, 1, 3]])


class Features:
    def __init__(self, integral: Integral) -> None:
        self._integral, structure = integral, integral.structure
        self._n_blurred = N_NORMAL * structure.is_nested
        self._n_tabled = self._n_blurred + len(structure.shared)
        self._width = self._n_tabled + bool(integral.classes)

    @cached_property
    def _ratios(self) -> Array:
        """[unit, cell feature, node]: derivatives of the unit's log-likelihood on its grid."""
        integral = self._integral
        if not integral.structure.is_nested:
            return integral.parts[0].table.first
        return integral.ratios.reshape(len(integral.units), -1, integral.grid.size)

    @cached_property
    def _by_root(self) -> Array:
        """The derivative of the log of each cell's careless likelihood."""
        assert self._integral.classes
        return np.asarray(self._integral.classes.by_root[self._integral.cells])

    @cached_property
    def _levels(self) -> list[tuple[Array, Array, Array]]:
        """For the unit's normal and the cell's: the shear, and the sheared effects and factor."""
        integral = self._integral
        structure, prior = integral.structure, integral.prior
        own = integral.normal.frame.shear @ integral.axes
        levels = [(own, own @ structure.unit_effects, own @ prior.unit_factor)]
        if structure.is_nested:
            axes = integral.axes
            levels.append((axes, axes @ structure.cell_effects, axes @ prior.cell_factor))
        return levels

    @cached_property
    def _jacobian(self) -> Array:
        """[unit, feature, value]"""
        integral, structure = self._integral, self._integral.structure
        problem, n_units = structure.problem, len(integral.units)
        n_fixed, n_values = len(problem.coordinate_of), len(problem.origin)
        acts, levels = structure.to_axes[:, problem.coordinate_of], self._levels
        whole = np.zeros((n_units, N_NORMAL + integral.n_places * self._width, n_values))
        covariates = problem.covariates[problem.hierarchy.first_cells[integral.units], None]
        whole[:, MEANS, :n_fixed] = covariates * (levels[0][0] @ acts * structure.between)
        whole[:, COVARIANCES, n_fixed:] = _by_factor(*levels[0][1:])
        if not self._width:
            return whole
        by_covariate = np.zeros((self._width, n_fixed))
        shared = [*structure.shared, problem.careless.coordinate if problem.careless else -1]
        owned = np.equal.outer(shared, problem.coordinate_of)
        by_covariate[self._n_blurred :] = owned[: self._width - self._n_blurred]
        by_cell = np.zeros((len(integral.cells), self._width, n_values))
        if structure.is_nested:
            by_covariate[MEANS] = levels[1][0] @ acts * structure.within
            by_cell[:, COVARIANCES, n_fixed:] = _by_factor(*levels[1][1:])
        by_cell[..., :n_fixed] = problem.covariates[integral.cells, None] * by_covariate
        whole[:, N_NORMAL:] = integral.by_unit(by_cell).reshape(n_units, -1, n_values)
        return whole

    def _own_products(self) -> Array:
        """[cell, feature, feature]: the mean second derivatives of a cell's likelihood, over it."""
        integral, size = self._integral, self._n_blurred
        n_cells, n_shared = len(integral.cells), self._n_tabled - size
        products, shared = (
            np.zeros((n_cells, self._width, self._width)),
            slice(size, self._n_tabled),
        )
        # [cell, order along, ...]: of each table to the second order across, and of the rest.
        lower, higher = np.empty((n_cells, 5, 3 * (1 + n_shared))), np.empty((n_cells, 5, 2))
        for part in integral.parts:
            back = None
            if part.blur and part.halfway is not None:
                back = part.blur.back_along(integral.cavity[part.span], 5)
                lower[part.span] = met_halfway(back, part.halfway)
                rest = part.blur.across(part.table.values, slice(3, 5))
                higher[part.span, :2] = met_halfway(back[:, :2], rest)
            if n_shared:
                weights, slopes = integral.cell_weights(part, back), part.table.first
                bends = np.vecdot(part.table.second, weights[:, None])[:, _pair_numbers(n_shared)]
                squares = (slopes * weights[:, None]) @ slopes.swapaxes(1, 2)
                products[part.span, shared, shared] = bends + squares
        if size:
            of_table = np.concatenate([lower[..., :3], higher], axis=2)
            products[:, :size, :size] = of_table[:, BOTH_ALONG, BOTH_ACROSS]
            mixed = lower[:, ALONG, 3 * np.arange(1, n_shared + 1)[:, None] + ACROSS]
            products[:, shared, :size], products[:, :size, shared] = mixed, mixed.swapaxes(1, 2)
        if integral.classes:
            bends = self._by_root**2 / 2
            products[:, -1, -1] = bends * integral.careless * integral.cavity.sum(axis=1)
        return products

    @cached_property
    def _all_careless(self) -> Array:
        """[unit, place, order]: derivatives, by each root, of the part that needs no integral."""
        integral = self._integral
        sums = integral.normal.sums(np.ones((len(integral.units), 1, integral.grid.size)), N_FIRST)
        sums *= (integral.all_careless / integral.totals)[:, None, None]
        return np.asarray(sums * integral.by_unit(self._by_root)[..., None])

    def _columns(self, span: slice) -> Array:
        """[cell, feature]: where some cells' own features stand among their units'."""
        places = self._integral.places[span, None]
        return np.asarray(N_NORMAL + places * self._width + np.arange(self._width))

    def _score(self) -> Array:
        """[unit, feature]"""
        integral = self._integral
        own = np.empty((len(integral.units), 0))
        if self._width:
            own = np.vecdot(self._ratios, integral.whole_weights[:, None])
        if integral.classes:
            own[:, self._width - 1 :: self._width] -= self._all_careless[..., 0]
        return np.hstack([integral.moments[:, 1:N_FIRST], own])

    def _products(self) -> Array:
        """[unit, feature, feature]: the second derivatives of each unit's likelihood, over it."""
        integral, width = self._integral, self._width
        size = N_NORMAL + integral.n_places * width
        second = np.empty((len(integral.units), size, size))
        second[:, :N_NORMAL, :N_NORMAL] = integral.moments[:, PRODUCTS[1:, 1:]]
        if not width:
            return second
        mixed = np.empty((len(second), size - N_NORMAL, N_NORMAL))
        run = max(BLOCK // self._ratios[0].size, 1) if integral.n_places > 1 else len(second)
        for rows in (slice(start, start + run) for start in range(0, len(second), run)):
            ratios = self._ratios[rows]
            weighted = ratios * integral.whole[rows, None]
            mixed[rows] = integral.normal.sums(weighted, N_FIRST, rows)[..., 1:]
            if integral.n_places > 1:
                # Given their unit's effect, cells are independent.
                np.multiply(ratios, integral.whole_weights[rows, None], out=weighted)
                second[rows, N_NORMAL:, N_NORMAL:] = weighted @ ratios.swapaxes(1, 2)
        mixed /= integral.totals[:, None, None]
        own = self._columns(slice(None))
        second[integral.rows[:, None, None], own[..., None], own[:, None]] = self._own_products()
        if integral.classes:
            roots, apart = slice(N_NORMAL + width - 1, None, width), self._all_careless
            mixed[:, width - 1 :: width] -= apart[..., 1:]
            halved = 1 - np.eye(integral.n_places) / 2
            slopes = integral.by_unit(self._by_root)[:, None]
            second[:, roots, roots] -= apart[..., :1] * slopes * halved
        second[:, N_NORMAL:, :N_NORMAL] = mixed
        second[:, :N_NORMAL, N_NORMAL:] = mixed.swapaxes(1, 2)
        return second

    def derivatives(self) -> Derivatives:
        """For the block's units."""
        integral, jacobian = self._integral, self._jacobian
        problem = integral.structure.problem
        counts, n_fixed = (
            problem.counts[integral.units] * integral.shares,
            len(problem.coordinate_of),
        )
        score = self._score()
        hessian = self._products() - score[:, :, None] * score[:, None]
        scores = (score[:, None] @ jacobian)[:, 0]
        half = (hessian * counts[:, None, None]) @ jacobian
        whole = stacked(jacobian).T @ stacked(half)
        # A covariance is quadratic in L, which adds its own slope to the curvature.
        total = counts @ score
        by_cell = total[N_NORMAL:].reshape(integral.n_places, -1).sum(axis=0)
        by_covariance = sum(
            effects.T @ slopes[COVARIANCES][_pair_numbers(2)] @ effects
            for (_, effects, _), slopes in zip(self._levels, (total, by_cell), strict=False)
        )
        for column in range(n_fixed, n_fixed + problem.n_effects):
            own = slice(column, None, problem.n_effects)
            whole[own, own] += by_covariance
        return Derivatives(integral.log_lik, whole, scores)

    def sensitivity(
        self, part: Part, weights: Array, chances: Array, deviations: Array, slopes: Array
    ) -> Array:
        """As `MovingNodes.sensitivity`, given what `Integral.attending` says of a part."""
        integral, rows = self._integral, self._integral.rows[part.span]
        deviations, size = deviations.reshape(len(weights), -1), self._n_blurred
        moved = np.empty((len(weights), N_NORMAL + integral.n_places * self._width))
        own = np.zeros((len(weights), self._width))
        if self._n_tabled > size:
            by_shared = np.vecdot(part.table.first, (weights * deviations)[:, None])
            own[:, size : self._n_tabled] = by_shared + np.vecdot(stacked(slopes), weights[:, None])
        if part.blur:
            halfway = part.blur.across(part.table.values * deviations / chances[:, None], slice(3))
            back = part.blur.back_along(integral.cavity[part.span], 3)
            own[:, :size] = met_halfway(back, halfway)[:, ALONG, ACROSS]
            deviations = np.empty((len(weights), integral.grid.size))
            part.blur.along(halfway[:, 0], deviations[:, None])
            deviations *= integral.inverse[part.span]
            weighted = deviations * integral.whole_weights[rows]
            for cell, row in enumerate(rows):
                np.dot(self._ratios[row], weighted[cell], out=moved[cell, N_NORMAL:])
        moved[np.arange(len(moved))[:, None], self._columns(part.span)] = own
        tilted = (deviations * (integral.whole[rows] if part.blur else integral.whole))[:, None]
        sums = integral.normal.sums(tilted, N_FIRST, rows)[:, 0]
        moved[:, :N_NORMAL] = sums[:, 1:] / integral.totals[rows, None]
        return np.asarray((moved[:, None] @ self._jacobian[rows])[:, 0])
