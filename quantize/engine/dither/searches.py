"""Implementations of EntrySearch: nearest-entry searches for error diffusion."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, Labels, multiply_matrices
from quantize.color.pixels import OPAQUE, TRANSPARENT, Pixels
from quantize.engine import tuning
from quantize.engine.dither.grid import EntryGrid
from quantize.engine.dither.wavefront import Block, ChooseEntries, DiffusionPlan
from quantize.kmeans.nearest import compute_coefficients, find_lowest_scores

_EXCLUSION_PENALTY = 1e12
_MIN_PROPORTION = 0.01


def build_entry_coefficients(plan: DiffusionPlan) -> Floats:
    """Return the search coefficients of `plan.palette`: (entries, 4), or (entries, 6) with alpha.

    With alpha, the last column penalizes non-opaque entries, so that opaque pixels stay opaque.
    """
    coefficients = compute_coefficients(plan.space.to_points(plan.palette, plan.has_alpha).T)
    if plan.has_alpha:
        is_translucent = plan.palette < OPAQUE
        penalty = np.float32(0 if is_translucent.all() else _EXCLUSION_PENALTY)
        return np.concatenate([coefficients, penalty * is_translucent[:, None]], axis=1)
    # Only an exact match may select the transparent entry.
    coefficients[plan.palette == TRANSPARENT, -1] = _EXCLUSION_PENALTY
    return coefficients


def append_opacity_row(homogeneous: Floats, pixels: Pixels) -> Floats:
    """Append a row that is 1 for opaque `pixels` to (5, n) `homogeneous`. Return (4, n) unchanged.

    The row multiplies the penalty column of `build_entry_coefficients`.
    """
    if len(homogeneous) == 4:
        return homogeneous
    return np.concatenate([homogeneous, pixels[None] >= OPAQUE])


class BruteForceSearch:
    """Compares each target color with every entry."""

    def __init__(self, plan: DiffusionPlan) -> None:
        self._coefficients = build_entry_coefficients(plan)

    def start_block(self, block: Block) -> ChooseEntries:
        return lambda step, targets: find_lowest_scores(
            append_opacity_row(targets, block.pixels[step]), self._coefficients
        )


class MixtureSearch:
    """Takes the entry that leaves the least error in a mixture's proportions and in its color."""

    def __init__(self, plan: DiffusionPlan) -> None:
        entries = plan.space.to_points(plan.palette)
        entries *= np.float32(tuning.MIXTURE_COLOR_WEIGHT / max(np.ptp(entries[0]), 1))
        metric = np.eye(len(plan.palette), dtype=np.float32) + entries.T @ entries
        self._coefficients = np.column_stack([-2 * metric, metric.diagonal()])

    def start_block(self, block: Block) -> ChooseEntries:
        def choose_entries(step: int, targets: Floats) -> Labels:
            scores = multiply_matrices(self._coefficients, targets)
            # An entry that is not in the mixture would be a colored dot in a gray area.
            np.putmask(scores, targets[:-1] < _MIN_PROPORTION, np.inf)
            labels: Labels = scores.argmin(axis=0)
            return labels

        return choose_entries


class SubpaletteSearch:
    """Compares each target color with the entries of its sub-palette, given by `Block.hints`."""

    def __init__(self, plan: DiffusionPlan) -> None:
        coefficients = build_entry_coefficients(plan)
        self._coefficients = coefficients.reshape(plan.subpalette_count, -1, coefficients.shape[1])

    def start_block(self, block: Block) -> ChooseEntries:
        assert block.hints is not None
        subpalettes = block.hints.astype(np.intp)
        first_indices = subpalettes * self._coefficients.shape[1]

        def choose_entries(step: int, targets: Floats) -> Labels:
            targets = append_opacity_row(targets, block.pixels[step])
            scores = self._coefficients.take(subpalettes[step], axis=0) @ targets.T[..., None]
            labels: Labels = first_indices[step] + scores[..., 0].argmin(axis=1)
            return labels

        return choose_entries


class LookupTableSearch:
    """Approximates the nearest entry of opaque colors by that of their grid cell."""

    def __init__(self, plan: DiffusionPlan) -> None:
        coefficients = build_entry_coefficients(plan)
        self._grid = EntryGrid(plan, coefficients, rank_count=1, axis_length=32)
        self._grid.subdivide_cells(4)

    def start_block(self, block: Block) -> ChooseEntries:
        table = self._grid.table[:, 0]
        find_cells = self._grid.build_cell_finder(block.pixels.shape[1])
        return lambda step, targets: table.take(find_cells(targets), mode="wrap")
