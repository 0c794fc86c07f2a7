"""Implementations of EntryComparison: the search for the lowest error + lambda * bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from quantize.arrays import Floats, Labels, multiply_matrices, select_cheapest_entries
from quantize.engine import tuning
from quantize.engine.dither.grid import EntryGrid
from quantize.engine.dither.searches import append_opacity_row, build_entry_coefficients
from quantize.engine.dither.wavefront import Block, DiffusionPlan
from quantize.engine.histogram import Histogram
from quantize.kmeans.nearest import find_lowest_scores, to_homogeneous
from quantize.model.methods import RateModel
from quantize.randomness import find_weighted_indices

_NEAREST_CANDIDATE_COUNT = 4
_INITIAL_GRID_LENGTH = 16
_MAX_SUBDIVISION_COUNT = 3
# The fraction of the pixels whose candidates may lack their nearest entry.
_MAX_MISS_FRACTION = 0.01
_SAMPLE_COUNT = 2000

CompareEntries = Callable[[int, Floats, Floats, Labels, Labels], Labels]
"""Maps (step, homogeneous targets, 1 / lambda, predicted indices, indices above) to indices."""


class EntryComparison(Protocol):
    entry_count: int
    """The number of entries that are compared for each pixel."""

    def start_block(self, block: Block) -> CompareEntries: ...


class ExhaustiveComparison:
    """Compares every entry."""

    def __init__(self, plan: DiffusionPlan, rate_model: RateModel) -> None:
        self.entry_count = len(plan.palette)
        self._uses_paeth = rate_model is RateModel.PAETH
        self._coefficients = np.ascontiguousarray(build_entry_coefficients(plan).T)
        residuals = np.arange(self.entry_count) - np.arange(self.entry_count)[:, None]
        run_bits = np.float32(tuning.RUN_BITS) * (residuals != 0)
        self._bits = _build_residual_bits()[residuals] if self._uses_paeth else run_bits
        """(predicted index, index)."""

    def start_block(self, block: Block) -> CompareEntries:
        lane_offsets = np.arange(block.pixels.shape[1]) * self.entry_count

        def compare_entries(
            step: int, targets: Floats, scales: Floats, predictions: Labels, up_indices: Labels
        ) -> Labels:
            # Dividing a pixel's errors by its lambda is cheaper than multiplying its row of bits.
            points = append_opacity_row(targets, block.pixels[step]) * scales
            costs = multiply_matrices(points.T, self._coefficients)
            costs += self._bits.take(predictions, axis=0)
            if not self._uses_paeth:
                costs.reshape(-1)[lane_offsets + up_indices] -= tuning.VERTICAL_BITS
            labels: Labels = costs.argmin(axis=1)
            return labels

        return compare_entries


class CandidateComparison:
    """Compares only the Paeth prediction and a few entries near the target. For opaque palettes."""

    entry_count = 1 + _NEAREST_CANDIDATE_COUNT

    def __init__(self, plan: DiffusionPlan) -> None:
        coefficients = build_entry_coefficients(plan)
        self._grid = EntryGrid(plan, coefficients, _NEAREST_CANDIDATE_COUNT, _INITIAL_GRID_LENGTH)
        self._coefficients = coefficients
        self._space = plan.space
        self._entries = plan.space.to_points(plan.palette)
        self._bits = np.tile(_build_residual_bits(), 2)

    def try_subdividing_grid(self, histogram: Histogram) -> bool:
        """Subdivide once or more, until at most _MAX_MISS_FRACTION of the pixels miss their entry.

        Return False if the palette is too dense for the finest grid.
        """
        quantiles = (np.arange(_SAMPLE_COUNT) + 0.5) / _SAMPLE_COUNT
        colors = histogram.colors[find_weighted_indices(histogram.counts, quantiles)]
        points = to_homogeneous(self._space.to_points(colors))
        nearest = find_lowest_scores(points, self._coefficients)
        for _ in range(_MAX_SUBDIVISION_COUNT):
            self._grid.subdivide_cells(2)
            candidates = self._grid.table[self._grid.build_cell_finder(len(colors))(points)]
            if (candidates == nearest[:, None]).sum() >= (1 - _MAX_MISS_FRACTION) * len(colors):
                return True
        return False

    def start_block(self, block: Block) -> CompareEntries:
        lane_count = block.pixels.shape[1]
        table, find_cells = self._grid.table, self._grid.build_cell_finder(lane_count)
        entries, residual_bits = self._entries, self._bits
        candidates = np.empty((self.entry_count, lane_count), np.intp)
        errors = np.empty((3, *candidates.shape), np.float32)
        costs = np.empty(candidates.shape, np.float32)

        def compare_entries(
            step: int, targets: Floats, scales: Floats, predictions: Labels, up_indices: Labels
        ) -> Labels:
            candidates[0] = predictions
            candidates[1:] = table.take(find_cells(targets), axis=0, mode="wrap").T
            np.subtract(entries.take(candidates, 1, errors, "wrap"), targets[:3, None], errors)
            np.multiply(np.einsum("ckn,ckn->kn", errors, errors), scales, costs)
            costs[1:] += residual_bits.take(candidates[1:] - (predictions - 256), mode="wrap")
            return select_cheapest_entries(costs, candidates).astype(np.intp)

        return compare_entries


def _build_residual_bits() -> Floats:
    """Return the bits of an index, by its difference from the Paeth prediction modulo 256."""
    residuals = np.arange(256, dtype=np.float32)
    bits = tuning.BITS_SLOPE * np.log2(1 + np.minimum(residuals, 256 - residuals))
    capped_bits: Floats = np.minimum(bits, tuning.MAX_INDEX_BITS)
    return capped_bits
