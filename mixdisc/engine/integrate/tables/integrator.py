"""The integrator on tables: its grids follow the posteriors, and are refined unit by unit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.careless import classes_at
from mixdisc.engine.integrate.interface import Derivatives, MovingNodes, Nodes, joined
from mixdisc.engine.integrate.tables.blocks import (
    Block,
    as_arrays,
    blocks_for,
    copies_of,
    from_arrays,
)
from mixdisc.engine.integrate.tables.derivatives import Features
from mixdisc.engine.integrate.tables.grids import Windows
from mixdisc.engine.integrate.tables.integral import Integral, Part
from mixdisc.engine.integrate.tables.normal import UNSHEARED, Frame
from mixdisc.engine.integrate.tables.structure import Prior, Structure
from mixdisc.engine.integrate.tables.survey import Survey, survey
from mixdisc.engine.integrate.tables.whole_prior import holds_prior, over_prior
from mixdisc.engine.kernel.conditional import NOTHING, at_points
from mixdisc.engine.kernel.problem import Problem

# The steps of the first grids, and of a look for lost peaks, as shares of the prior's SDs.
FIRST_STEPS, LOOK_STEPS = np.array([0.25, 0.5]), np.array([0.5, 0.5])
# The mass beyond each side of a window. Refining widens windows, and so measures what they lost.
LOOK_TAIL, ROUGH_TAIL, TAIL = 1e-3, 1e-4, 1e-5
# Rough grids serve while the mass at their edges, and their steps' excess, average under these.
MOST_AT_EDGES, MOST_EXCESS = 3e-4, 0.05
# No unit may have this many times that mass at its edges.
WORST_AT_EDGES = 60.0
# They are also replaced once others would take this part of their nodes, unless they have so few.
WORTH_SAVING, FEW_NODES = 0.5, 30_000
# Refined grids serve at other values while their edges hold this part of the error allowed, and
# their steps are still this much shorter than a rough grid's.
SHARE_AT_EDGES, SPARE = 0.01, 1.1
# A survey still measures the posteriors well on steps this many times too long, and with this much
# at the edges.
TRUSTED, TRUSTED_AT_EDGES = 2.0, 1e-2
# A turn of the frame matters once it moves the end of a unit's grid by this many steps.
MOST_TURN = 0.5
# Each round can double a window or quarter a step, so these reach any posterior that matters.
MOST_ROUNDS = 8
# Refining divides the steps by these. Cliffs lie across the first axis, and need most of it.
REFINEMENT, AT_CLIFFS = np.array([1.42, 1.42]), np.array([1.6, 1.25])


@dataclass(frozen=True, eq=False)
class Tables:
    structure: Structure
    blocks: list[Block]
    # Typical steps, which choose the lead of the cells' frame. Only a new survey may change them.
    steps: Array
    is_refined: bool = False
    # With these values, tables are made there, and extrapolated in the shared coordinates.
    around: Array | None = None

    @classmethod
    def first(cls, problem: Problem, values: Array) -> Tables:
        structure = Structure(problem)
        return cls(structure, *over_prior(structure, structure.prior(values), FIRST_STEPS))

    @property
    def problem(self) -> Problem:
        return self.structure.problem

    @property
    def accuracy(self) -> float:
        return max(0.05, 1e-4 * float(self.problem.counts @ self.problem.hierarchy.sizes))

    @property
    def unit_accuracy(self) -> float:
        return 5e-3 if self.structure.is_nested else 1e-3

    @property
    def keeps_finer(self) -> bool:
        return not self.structure.is_nested

    def _reframed(self, values: Array) -> Tables:
        """With the frame that suits its panels' present steps."""
        if not self.structure.is_nested:
            return self
        panels = [panel for block in self.blocks for panel in block.panels]
        sizes = [len(panel.cells) for panel in panels]
        other = replace(self, steps=np.average([panel.grid.step for panel in panels], 0, sizes))
        return self if other._at(values)[1].lead == self._at(values)[1].lead else other

    def _at(self, values: Array) -> tuple[Prior, Frame]:
        prior = self.structure.prior(values)
        if self.around is not None:
            prior = replace(prior, around=self.structure.prior(self.around).shared)
        if not self.structure.is_nested:
            return prior, UNSHEARED
        return prior, Frame.of(prior.cell_factor, self.steps)

    def _blocks_of(self, units: Array, *, wanted: bool = True) -> list[Block]:
        """The blocks cut down to these units, or to the others."""
        if len(units) == self.problem.n_units:
            return self.blocks if wanted else []
        problem, blocks = self.problem, []
        is_kept = np.full(problem.n_units, not wanted)
        is_kept[units] = wanted
        sources = np.where(is_kept, np.arange(problem.n_units), -1)
        for block in self.blocks:
            if is_kept[block.units].all():
                blocks.append(block)
            elif is_kept[block.units].any():
                blocks += copies_of([block], problem, problem, sources)
        return blocks

    def _integrals(
        self, values: Array, blocks: list[Block], degree: int = 0, *, smoothed: bool = False
    ) -> Iterator[Integral]:
        prior, frame = self._at(values)
        for block in blocks:
            yield Integral(self.structure, prior, frame, block, degree, smoothed=smoothed)

    def log_lik(self, values: Array, units: Array) -> Array:
        log_lik = np.empty(self.problem.n_units)
        for integral in self._integrals(values, self._blocks_of(units)):
            log_lik[integral.units] = integral.prior.classes.log_lik(
                integral.units, integral.log_lik
            )
        return np.asarray(log_lik[units])

    def derivatives(self, values: Array) -> Derivatives:
        integrals = self._integrals(values, self.blocks, 4)
        found = joined(self.problem, ((x.units, Features(x).derivatives()) for x in integrals))
        return classes_at(self.problem, values).derivatives(found)

    def _nodes(self, integral: Integral, part: Part, weights: Array, chances: Array) -> Nodes:
        inputs, grid = part.table.inputs, part.panel.grid
        inputs = inputs if (inputs != inputs[0]).any() else inputs[:1]
        size = self.problem.n_random
        back, on_axes = self.structure.from_axes[:size], grid.nodes() + inputs[:, :2, None]
        random = back[:, :size] @ on_axes[:, :size] + (inputs[:, 2:] @ back[:, size:].T)[..., None]
        weights = weights.reshape(len(inputs), -1, weights.shape[1])
        attentive = integral.shares[integral.rows[part.span]] * chances
        return Nodes(part.panel.cells, random, inputs[:, 2:], weights, grid.shape[1], attentive)

    def posteriors(self, values: Array) -> Iterator[Nodes]:
        for integral in self._integrals(values, self.blocks):
            for part in integral.parts:
                yield self._nodes(integral, part, *integral.attending(part))

    def moving_posteriors(self, values: Array) -> Iterator[MovingNodes]:
        for integral in self._integrals(values, self.blocks, 2):
            features = Features(integral)
            for part in integral.parts:
                attending = integral.attending(part)
                yield MovingNodes(
                    **vars(self._nodes(integral, part, *attending)),
                    directions=self.structure.from_axes[:, self.structure.shared],
                    sensitivity=partial(features.sensitivity, part, *attending),
                )

    def _survey(
        self, values: Array, blocks: list[Block], tail: float, *, finds_steps: bool = True
    ) -> Survey:
        integrals = self._integrals(values, blocks, smoothed=True)
        return survey(integrals, self.structure, *self._at(values), tail, finds_steps)

    def _surveyed(self, values: Array) -> Survey:
        """Of everyone. A rule that does not serve is adapted next, from the same survey."""
        if (key := values.tobytes()) not in self._last_survey:
            self._last_survey.clear()
            tail = TAIL if self.is_refined else ROUGH_TAIL
            self._last_survey[key] = self._survey(values, self.blocks, tail)
        return self._last_survey[key]

    @cached_property
    def _last_survey(self) -> dict[bytes, Survey]:
        return {}

    def _covers(self, found: Survey, spare: float = 1.0, edges: float = MOST_AT_EDGES) -> bool:
        """Whether the grids are wide and fine enough for a rough integral, with some `spare`."""
        axes = self.structure.scales > 0
        for needed, steps in ((found.cells, found.cell_steps), (found.units, found.unit_steps)):
            excess = np.maximum(spare * steps[:, axes] / needed.step[:, axes] - 1, 0.0)
            if not ((excess**2).sum(axis=1).mean() < MOST_EXCESS and excess.max() < 2):
                return False
        return bool(found.at_edges.mean() < edges and found.at_edges.max() < WORST_AT_EDGES * edges)

    @property
    def _n_nodes(self) -> int:
        return sum(len(x.cells) * x.grid.size for block in self.blocks for x in block.panels)

    def adapted(self, values: Array) -> Tables:
        tables, everyone = self, np.arange(self.problem.n_units)
        for _ in range(MOST_ROUNDS):
            tables = tables._reframed(values)
            found = tables._surveyed(values)
            covers = tables._covers(found)
            is_small = not self.is_refined and self._n_nodes < FEW_NODES
            if covers and (tables is not self or is_small):
                break
            cells, units = found.cells, found.units
            if self.is_refined and self.problem.has_cliffs:
                # Across cliffs a survey understates the need, which refinement has measured.
                first_only = np.array([0, np.inf])
                cells = cells.with_steps_under(found.cell_steps + first_only)
                units = units.with_steps_under(found.unit_steps + first_only)
            blocks = blocks_for(self.structure, everyone, cells, units, tables._at(values)[1])
            other = replace(tables, blocks=blocks)
            if covers and not self.is_refined:
                return other if other._n_nodes < WORTH_SAVING * self._n_nodes else self
            tables = other
            if self._covers(found, 1 / TRUSTED, TRUSTED_AT_EDGES):
                break
        return tables

    def serves(self, values: Array) -> bool:
        found = self._surveyed(values)
        lost = self.problem.counts @ found.at_edges
        return bool(lost < SHARE_AT_EDGES * self.accuracy) and self._covers(found, SPARE)

    def has_turned(self, before: Array, after: Array) -> bool:
        old, new = self._at(before)[1], self._at(after)[1]
        if old.lead != new.lead or old.slope == new.slope:
            return old.lead != new.lead
        grids = (block.grid_in(new) for block in self.blocks)
        reach = max((grid.high - grid.low)[0] / 2 / grid.step[1] for grid in grids)
        return bool(abs(new.slope - old.slope) * reach > MOST_TURN)

    def widened(self, values: Array, unit_log_lik: Array) -> Tables:
        """Windows follow a peak, and so cannot see another that rises beyond a valley."""
        problem, structure, (prior, frame) = self.problem, self.structure, self._at(values)
        if problem.one_peak and not (problem.careless and problem.is_nested):
            return self
        if not problem.is_nested and all(holds_prior(block, prior) for block in self.blocks):
            return self
        whole = over_prior(structure, prior, LOOK_STEPS)[0]
        far = self._survey(values, whole, LOOK_TAIL, finds_steps=False)
        if not len(units := far.units_beyond(self.blocks, frame, problem.hierarchy.unit_of_cell)):
            return self
        near = self._survey(values, self._blocks_of(units), TAIL)
        cells, of_units = near.cells.joined(far.cells), near.units.joined(far.units)
        wider = replace(self, blocks=blocks_for(structure, units, cells, of_units, frame))
        gains = wider.log_lik(values, units) - unit_log_lik[units]
        if not len(units := units[gains > self.unit_accuracy]):
            return self
        return replace(self.taking(wider, units), is_refined=self.is_refined)

    def refined(self, values: Array, units: Array) -> tuple[Tables, Array]:
        found = self._survey(values, self._blocks_of(units), TAIL)
        ratios = AT_CLIFFS if self.problem.has_cliffs else REFINEMENT

        def finer(needed: Windows, steps: Array) -> Windows:
            # A grid is as fine as its neediest cell, and at first the others need not keep that.
            step = (needed.with_steps_under(steps) if self.is_refined else needed).step
            # The nodes move too, so that even a grid at its bounds shows its error.
            return Windows(needed.low - steps / 3, needed.high, step / ratios)

        cells, of_units = finer(found.cells, found.cell_steps), finer(found.units, found.unit_steps)
        blocks = blocks_for(self.structure, units, cells, of_units, self._at(values)[1])
        has_room = np.ones(self.problem.n_units, dtype=bool)
        for panel in (panel for block in blocks for panel in block.panels):
            is_bounded = (panel.grid.step > ratios.min() * cells.step[panel.cells]).any(axis=1)
            has_room[self.problem.hierarchy.unit_of_cell[panel.cells[is_bounded]]] = False
        kept = self._blocks_of(units, wanted=False)
        return Tables(self.structure, kept + blocks, self.steps, True), units[has_room[units]]

    def taking(self, finer: Tables, units: Array) -> Tables:
        blocks = self._blocks_of(units, wanted=False) + finer._blocks_of(units)
        return Tables(self.structure, blocks, self.steps, True)

    def carried_to(self, problem: Problem, units: Array, values: Array) -> Tables | None:
        structure = Structure(problem)
        if problem.is_nested != self.problem.is_nested:
            return None
        # Other data may centre a term elsewhere, and then the tables do not hold.
        old, cells = self.problem, self.problem.hierarchy.cells_of(units)
        points = old.means(old.split(values)[0])[cells]
        points[:, : old.n_random] += old.scales
        before = at_points(old, cells, points, NOTHING)[0]
        after = at_points(problem, np.arange(len(cells)), points, NOTHING)[0]
        holds = np.allclose(before, after, rtol=0, atol=1e-9)
        blocks = copies_of(self.blocks, old, problem, units, with_tables=holds)
        kinds = (structure.kind_of_cell[x.cells] for block in blocks for x in block.panels)
        if any(map(np.ptp, kinds)):
            return None
        return Tables(structure, blocks, self.steps, self.is_refined)

    def layout(self) -> Mapping[str, Array]:
        return as_arrays(self.blocks, self.problem.n_cells) | {"steps": self.steps}

    @classmethod
    def from_layout(cls, problem: Problem, layout: Mapping[str, Array]) -> Tables:
        return cls(Structure(problem), from_arrays(layout, problem), layout["steps"], True)
