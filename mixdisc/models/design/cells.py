"""The cells of a design: sets of one person's rows that share every random effect.

Without nested effects, a person is one cell.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixdisc.data.groups import first_rows, group_codes
from mixdisc.engine.arrays import Array
from mixdisc.engine.integrate.tables.structure import suits_tables
from mixdisc.engine.kernel.problem import Problem
from mixdisc.errors import ModelError
from mixdisc.models.formula.factors import Columns
from mixdisc.models.formula.parsing import Grouping, grouping_name

MAX_CELLS = 200
# Sampling a person's effects together takes memory that grows with the cube of their number.
MAX_SAMPLED = 100
# Of the codes that every fit keeps for every row, which are most of a large analysis's memory.
ROW_CODE = np.int32


def require_few_sampled(problem: Problem) -> None:
    hierarchy = problem.hierarchy
    if problem.n_cells == problem.n_units or suits_tables(problem):
        return
    n_groups = np.maximum.reduceat(hierarchy.groups, hierarchy.first_cells, axis=1) + 1
    most = max(n_groups[hierarchy.level_of].sum(axis=0).max(), hierarchy.sizes.max())
    if most > MAX_SAMPLED:
        raise ModelError(
            f"These random terms give one person {most} effects or cells, past the limit of "
            f"{MAX_SAMPLED} for a model with random slopes or several nested terms. Keep to "
            "(1 | subject) and one nested term, such as (1 | subject:session)."
        )


@dataclass(frozen=True, eq=False)
class Cells:
    """They are numbered person by person."""

    of_row: Array
    rows: Array  # one for each cell
    subjects: Array  # [cell]
    groups: Array  # [level, cell]: the cell's group at each level, numbered over everyone

    @classmethod
    def of(cls, subjects: Array, levels: Sequence[Grouping], columns: Columns) -> Cells:
        names = dict.fromkeys(name for level in levels for name in level[1:])
        of_row = group_codes([subjects, *(columns[name] for name in names)])
        rows = first_rows(of_row)
        groups = [
            group_codes([subjects[rows], *(columns[name][rows] for name in level[1:])])
            for level in levels
        ]
        if (most := np.bincount(subjects[rows]).max()) > MAX_CELLS:
            raise ModelError(
                f"{' and '.join(map(repr, names))} divides one person's rows into {most:,} "
                f"conditions, past the limit of {MAX_CELLS}. Group by a column with fewer values."
            )
        return cls(
            of_row.astype(ROW_CODE),
            rows,
            subjects[rows],
            np.reshape(groups, (len(levels), len(rows))).astype(np.intp),
        )

    def within_people(self) -> Array:
        """`groups`, numbered from 0 within each person."""
        firsts = first_rows(self.subjects)
        least = np.minimum.reduceat(self.groups, firsts, axis=1)
        return np.asarray(self.groups - least[:, self.subjects])

    def require_distinct(self, levels: Sequence[Grouping]) -> None:
        """Two levels that group the rows alike have one variance between them."""
        counts = self.groups.max(axis=1, initial=0) + 1
        for later, own in enumerate(self.groups):
            for earlier, other in enumerate(self.groups[:later]):
                if counts[earlier] == counts[later] == group_codes([own, other]).max() + 1:
                    first, second = (grouping_name(levels[n]) for n in (earlier, later))
                    raise ModelError(
                        f"In these data {second} groups the rows just as {first} does, so their "
                        f"random effects cannot be told apart. Leave out the term for {second}."
                    )
