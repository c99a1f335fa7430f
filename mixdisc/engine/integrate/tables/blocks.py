"""Blocks: units that are integrated together, and the choice of their grids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, product

import numpy as np

from mixdisc.engine.arrays import Array, members, runs_of
from mixdisc.engine.integrate.tables.grids import MOST_NODES, Grid, Windows, clusters
from mixdisc.engine.integrate.tables.likelihoods import PRODUCT_COST, Panel, part_of
from mixdisc.engine.integrate.tables.normal import Frame
from mixdisc.engine.integrate.tables.structure import Structure
from mixdisc.engine.kernel.problem import Problem

# Costs are in evaluations of one trial at one node, over the few uses that a table gets.
GRID_COST = 300_000  # of the calls that any grid takes, however small
REBUILDS = 3.0  # how much more the terms cost, where each step needs new tables
CELL_COST = 4.0  # of a cell at a node
BLUR_COST = 10.0  # more, where cells are blurred
WEIGHTS_COST = 300.0  # of the blur's weights at a node
FIELD_COST = 20.0  # of a cell at a node of its unit's grid
PANELS_OF_A_KIND = 6  # the grids that another block adds, for each kind of cell
# The numbers in the tables of one panel, or in the blurred tables of one block. They bound memory.
MOST_IN_PANEL = 1_000_000
MOST_IN_BLOCK = 200_000
# With more kinds of cell a block's panels would be nearly empty, so it grows, up to twice that.
MANY_KINDS = 6
# The same for all the tables and blurring weights of a block, which are held at one time.
MOST_HELD = 12_000_000
# A blur's weights grow with the product of its two grids, so both are smaller than others.
MOST_BLURRED_NODES = 12_000
MOST_UNIT_NODES = 6_000


@dataclass(frozen=True, eq=False)
class Block:
    """With one cell for each unit there is one panel, and its grid serves the units too.

    Otherwise the units have a `grid` of their own, on the axes of the cell-level `frame`.
    """

    units: Array  # in rising order
    panels: tuple[Panel, ...]
    grid: Grid
    frame: Frame

    @cached_property
    def cells(self) -> Array:
        return np.concatenate([panel.cells for panel in self.panels])

    @cached_property
    def spans(self) -> list[slice]:
        """Where each panel's cells lie among those."""
        ends = accumulate((len(panel.cells) for panel in self.panels), initial=0)
        return [slice(*bounds) for bounds in pairwise(ends)]

    def grid_in(self, frame: Frame) -> Grid:
        """A grid that covers this one, on the axes of another frame."""
        if (frame.lead, frame.slope) == (self.frame.lead, self.frame.slope):
            return self.grid
        corners = np.array(list(product(*zip(self.grid.low, self.grid.high, strict=True))))
        change = frame.shear[frame.order] @ np.linalg.inv(self.frame.shear[self.frame.order])
        corners = corners @ change.T
        own = np.array([self.grid.step, (self.grid.high - self.grid.low) / 2])
        step, reach = own[:, self.frame.order][:, frame.order]
        # It grows by whole steps on both sides. Nodes that jumped half a step would turn the rule's
        # error round, and the correction that was measured for it would then double it.
        reach += step * np.round((np.ptp(corners, axis=0) / 2 - reach) / np.maximum(step, 1e-300))
        centre = corners.mean(axis=0)
        return Grid.spanning(centre - reach, centre + reach, step, MOST_UNIT_NODES)


def _pieces(rows: Array, size: float, most: float) -> list[Array]:
    return np.array_split(rows, min(int(np.ceil(size / most)), len(rows)))


def _n_tables(structure: Structure) -> int:
    """A table, and its first and second derivatives by the shared coordinates."""
    return (1 + len(structure.shared)) * (2 + len(structure.shared)) // 2


def _load(structure: Structure) -> int:
    """What a cell's costs are multiplied by: each shared slope adds half as much as its table."""
    return 2 + len(structure.shared)


def _panels(structure: Structure, cells: Array, windows: Windows) -> Iterator[Panel]:
    """For cells of one offset; `windows` has a row for every cell of the problem."""
    problem, is_nested = structure.problem, structure.is_nested
    n_types = len(problem.loadings) if structure.has_common_terms else np.inf
    most = MOST_BLURRED_NODES if is_nested else MOST_NODES

    by_term = REBUILDS if len(structure.shared) or structure.moves_tables else 1.0
    by_cell = (CELL_COST + is_nested * BLUR_COST) * _load(structure)
    by_grid = is_nested * WEIGHTS_COST

    def cost(loads: Array, nodes: Array) -> Array:
        n_cells, n_trials = loads
        terms = np.minimum(n_trials, n_types * (1 + PRODUCT_COST * n_cells))
        return np.asarray(GRID_COST + nodes * (terms * by_term + n_cells * by_cell + by_grid))

    loads = np.stack([np.ones(len(cells)), problem.trials.compact.lengths[cells]])
    for rows in clusters(windows[cells], loads, cost, most):
        own = np.sort(cells[rows])
        grid = Grid.covering(windows[own], most)
        for piece in _pieces(own, len(own) * grid.size * _n_tables(structure), MOST_IN_PANEL):
            yield Panel(piece, grid)


def blocks_for(
    structure: Structure, units: Array, cells: Windows, of_units: Windows, frame: Frame
) -> list[Block]:
    """Blocks for some units, given windows for all the problem's cells and units."""
    if not structure.is_nested:
        return [
            Block(one.cells, (one,), one.grid, frame) for one in _panels(structure, units, cells)
        ]
    hierarchy = structure.problem.hierarchy
    n_kinds = structure.kind_of_cell.max() + 1
    overhead = GRID_COST * PANELS_OF_A_KIND * n_kinds
    most = MOST_IN_BLOCK * np.clip(n_kinds / MANY_KINDS, 1, 2)

    def cost(loads: Array, nodes: Array) -> Array:
        return np.asarray(overhead + nodes * loads[0] * FIELD_COST * _load(structure))

    def within_bounds(together: Array) -> Iterator[Block]:
        own = np.sort(together)
        held, grid = hierarchy.cells_of(own), Grid.covering(of_units[own], MOST_UNIT_NODES)
        size = len(own) * hierarchy.sizes[own].max() * grid.size / most
        if size <= 1 or len(own) == 1:
            kinds = members(structure.kind_of_cell[held])
            panels = tuple(one for kind in kinds for one in _panels(structure, held[kind], cells))
            by_node = (len(x.cells) * _n_tables(structure) + 5 * grid.shape[1] for x in panels)
            size = np.dot(list(by_node), [one.grid.size for one in panels]) / MOST_HELD
            if size <= 1 or len(own) == 1:
                yield Block(own, panels, grid, frame)
                return
        # The pieces get smaller grids too, so fewer may do than the size suggests.
        for piece in _pieces(together, np.sqrt(size), 1):
            yield from within_bounds(piece)

    blocks: list[Block] = []
    for rows in clusters(of_units[units], hierarchy.sizes[None, units], cost, MOST_UNIT_NODES):
        own = of_units[units[rows]]
        centres = np.round(own.centre[:, 0], 6)
        blocks += within_bounds(units[rows[np.lexsort([*own.step.T, centres])]])
    return blocks


def copies_of(
    blocks: list[Block], old: Problem, new: Problem, sources: Array, *, with_tables: bool = True
) -> list[Block]:
    """The blocks for a problem in which each unit copies a `source`, or is left out if that is -1.

    The copies keep their grids.
    """
    order = np.argsort(sources, kind="stable")[np.count_nonzero(sources < 0) :]
    n_copies = np.bincount(sources[order], minlength=old.n_units)
    starts = np.cumsum(n_copies) - n_copies

    def copies(units: Array) -> tuple[Array, Array]:
        """Each copy of these units, and the position of its source among them."""
        own = order[runs_of(starts[units], n_copies[units])]
        return np.sort(own), np.repeat(np.arange(len(units)), n_copies[units])[np.argsort(own)]

    def copied(panel: Panel) -> Iterator[Panel]:
        units, rows = copies(old.hierarchy.unit_of_cell[panel.cells])
        cells = new.hierarchy.first_cells[units] + old.hierarchy.place_of_cell[panel.cells[rows]]
        rows, cells = rows[np.argsort(cells)], np.sort(cells)
        if new is old and np.array_equal(cells, panel.cells):
            yield panel
        elif len(cells):
            yield part_of(panel, rows, cells, with_table=with_tables)

    return [
        replace(block, units=units, panels=tuple(x for one in block.panels for x in copied(one)))
        for block in blocks
        if len(units := copies(block.units)[0])
    ]


def as_arrays(blocks: list[Block], n_cells: int) -> dict[str, Array]:
    panels = [(number, panel) for number, block in enumerate(blocks) for panel in block.panels]
    panel_of_cell = np.empty(n_cells, dtype=np.int32)
    for number, (_, panel) in enumerate(panels):
        panel_of_cell[panel.cells] = number
    grids = [*(panel.grid for _, panel in panels), *(block.grid for block in blocks)]
    return {
        "panel_of_cell": panel_of_cell,
        "block_of_panel": np.array([number for number, _ in panels]),
        "grids": np.array([[grid.low, grid.step, grid.shape] for grid in grids]),
        "frames": np.array([[block.frame.lead, block.frame.slope] for block in blocks]),
    }


def from_arrays(arrays: Mapping[str, Array], problem: Problem) -> list[Block]:
    grids = [
        Grid(low, step, (int(shape[0]), int(shape[1]))) for low, step, shape in arrays["grids"]
    ]
    panels = list(map(Panel, members(arrays["panel_of_cell"]), grids))
    blocks = []
    for own, grid, (lead, slope) in zip(
        members(arrays["block_of_panel"]), grids[len(panels) :], arrays["frames"], strict=True
    ):
        cells = np.concatenate([panels[number].cells for number in own])
        units = np.unique(problem.hierarchy.unit_of_cell[cells])
        frame = Frame(int(lead), slope, np.zeros(2))
        blocks.append(Block(units, tuple(panels[number] for number in own), grid, frame))
    return blocks
