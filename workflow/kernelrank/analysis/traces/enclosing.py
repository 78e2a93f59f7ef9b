"""Which range lies inside which, and which holds a launch."""

import numpy as np
import pandas as pd

from kernelrank.analysis.traces.events import Ints


class Nest:
    """Ranges on one axis, each before those inside it. A range is known by its row, and -1 is none."""

    def __init__(self, ranges: pd.DataFrame, starts: Ints, ends: Ints) -> None:
        order = np.lexsort((-ends, starts))
        self.ranges, self.starts = ranges.iloc[order].reset_index(drop=True), starts[order]
        # The last entry stands for row -1, which holds everything.
        self._ends = np.append(ends[order], np.iinfo(np.int64).max)
        self.parents = np.append(np.arange(len(order)) - 1, -1)
        self._climb(self.parents, self._ends)

    def _climb(self, rows: Ints, ends: Ints) -> Ints:
        """Move each row outwards until it lasts to that end."""
        short = np.flatnonzero(self._ends[rows] < ends)
        while len(short):
            rows[short] = self.parents[rows[short]]
            short = short[self._ends[rows[short]] < ends[short]]
        return rows

    def innermost(self, starts: Ints, ends: Ints) -> Ints:
        return self._climb(np.searchsorted(self.starts, starts, "right") - 1, ends)

    def outermost(self, starts: Ints, ends: Ints) -> Ints:
        tops = np.append(np.flatnonzero(self.parents[:-1] < 0), -1)
        rows: Ints = tops[np.searchsorted(self.starts[tops[:-1]], starts, "right") - 1]
        return np.where(self._ends[rows] >= ends, rows, -1)

    def column(self, name: str, rows: Ints) -> Ints:
        """-1 where there is no range."""
        values: Ints = np.append(self.ranges[name].to_numpy(), -1)[rows]
        return values
