"""Grids over the whole population, for when it is not known where the posteriors lie."""

from __future__ import annotations

import numpy as np

from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.tables.blocks import Block, blocks_for
from mixdisc.engine.integrate.tables.grids import Windows
from mixdisc.engine.integrate.tables.normal import UNSHEARED, Frame
from mixdisc.engine.integrate.tables.structure import Prior, Structure

# They reach this many of the prior's SDs.
REACH = 4.5
# On one axis nodes cost next to nothing, so there they reach this much further, in finer steps.
ON_ONE_AXIS = 1.5


def over_prior(structure: Structure, prior: Prior, shares: Array) -> tuple[list[Block], Array]:
    """Blocks whose steps are these shares of the prior's SDs, and their cells' steps."""
    problem = structure.problem
    lavish = ON_ONE_AXIS if problem.n_random == 1 else 1.0

    def around(means: Array, factor: Array, scales: Array) -> Windows:
        sds = np.maximum(np.linalg.norm(factor, axis=1), 0.2 * scales)
        reach, steps = REACH * sds * lavish, shares * sds / lavish
        return Windows(means - reach, means + reach, steps + 0 * means)

    means = prior.unit_means[problem.hierarchy.unit_of_cell] + prior.offsets
    cells = units = around(means, prior.unit_factor + prior.cell_factor, structure.scales)
    frame = UNSHEARED
    if problem.is_nested:
        frame = Frame.of(prior.cell_factor, cells.step[0])
        axes, scales = frame.shear[frame.order], structure.scales[frame.order]
        units = around(prior.unit_means @ axes.T, axes @ prior.unit_factor, scales)
    return blocks_for(structure, np.arange(problem.n_units), cells, units, frame), cells.step[0]


def holds_prior(block: Block, prior: Prior) -> bool:
    """Whether a block of units with one cell each has such a grid."""
    means, reach = prior.unit_means[block.units], REACH * np.linalg.norm(prior.unit_factor, axis=1)
    return bool(((means - reach >= block.grid.low) & (means + reach <= block.grid.high)).all())
