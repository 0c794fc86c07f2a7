"""A lookup table of the palette entries that are nearest to each cell of a 3-D grid."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from quantize.arrays import Floats, Labels, Uint8Array, iter_spans
from quantize.color.pixels import TRANSPARENT
from quantize.engine.dither.wavefront import DiffusionPlan
from quantize.kmeans.nearest import compute_squared_distances, rank_lowest_scores, to_homogeneous
from quantize.parallel import map_in_parallel

# The grid extends this many levels, plus the error clamp, beyond the palette's bounding box.
_MARGIN_LEVELS = 12
_CELLS_PER_TASK = 1 << 15


class EntryGrid:
    """For opaque colors. A suboptimal entry is acceptable, because its error is diffused too.

    The grid starts as the palette's bounding box in `axis_length` ** 3 cells. Each cell lists the
    `rank_count` entries that are nearest to its center.
    """

    def __init__(
        self, plan: DiffusionPlan, coefficients: Floats, rank_count: int, axis_length: int
    ) -> None:
        self._coefficients = coefficients
        self._entries = plan.space.to_points(plan.palette)
        visible_entries = self._entries[:, plan.palette != TRANSPARENT]
        margin = _MARGIN_LEVELS if plan.clamp is None else plan.clamp[:, None] + _MARGIN_LEVELS
        lower_bound = visible_entries.min(1, keepdims=True) - margin
        upper_bound = visible_entries.max(1, keepdims=True) + margin
        self._cell_size = ((upper_bound - lower_bound) / axis_length).astype(np.float32)
        # A whole number of cells from the origin, so that finding a cell needs no subtraction.
        self._first_cell = np.rint(lower_bound / self._cell_size).astype(np.float32)
        self._table = np.empty((axis_length, axis_length, axis_length, rank_count), np.uint8)
        self._fill_cells(np.indices(self._table.shape[:3]).reshape(3, -1))

    @property
    def table(self) -> Uint8Array:
        """(cell, rank) entry indices, the nearest first."""
        return self._table.reshape(-1, self._table.shape[-1])

    def subdivide_cells(self, split: int) -> None:
        """Split each cell into `split` ** 3 cells, which inherit its entries unless it is dense."""
        parents = np.arange(len(self._table)).repeat(split)
        self._table = self._table.take(parents, 2).take(parents, 1).take(parents, 0)
        self._cell_size /= split
        self._first_cell *= split
        offsets = np.indices((split,) * 3).reshape(3, 1, -1)
        self._fill_cells((split * self._dense_cells[..., None] + offsets).reshape(3, -1))

    def build_cell_finder(self, lane_count: int) -> Callable[[Floats], Labels]:
        """Return a function from (4, lane_count) homogeneous colors to their rows of `table`."""
        axis_length = len(self._table)
        scale = (1 / self._cell_size).repeat(lane_count, axis=1)
        first_cell = self._first_cell.repeat(lane_count, axis=1)
        last_cell = first_cell + (axis_length - 1)
        homogeneous_cells = to_homogeneous(first_cell)
        cells = homogeneous_cells[:3]
        strides = np.array([axis_length**2, axis_length, 1], np.float32)
        # The last element subtracts the first cell's key, so one dot product gives the row.
        strides = np.append(strides, -strides @ self._first_cell)

        def find_cells(targets: Floats) -> Labels:
            np.multiply(targets[:3], scale, cells)
            np.maximum(cells, first_cell, out=cells)
            np.minimum(cells, last_cell, out=cells)
            np.floor(cells, cells)
            keys: Labels = strides.dot(homogeneous_cells).astype(np.intp)
            return keys

        return find_cells

    def _fill_cells(self, cells: Labels) -> None:
        """Rank the entries for the (3, n) `cells`, and record which of the cells are dense.

        A cell is dense if all its listed entries lie within one diagonal of its center.
        """
        if not cells.size:
            return
        positions = cells.astype(np.float32) + (self._first_cell + 0.5)
        centers = to_homogeneous(positions * self._cell_size)

        def rank_entries(span: slice) -> Labels:
            return rank_lowest_scores(centers[:, span], self._coefficients, self._table.shape[-1])

        spans = iter_spans(cells.shape[1], _CELLS_PER_TASK)
        labels = np.hstack(map_in_parallel(rank_entries, spans))
        self._table[*cells] = labels.T
        distances_sq = compute_squared_distances(centers, self._entries.T, labels[-1])
        self._dense_cells: Labels = cells[:, distances_sq < (self._cell_size**2).sum()]
