"""Refinement passes over whole images: an index step, then a palette step, as in Lloyd's method."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from quantize.arrays import Area, Floats, Mask, Uint8Array
from quantize.color.pixels import (
    OPAQUE,
    PIXEL,
    TRANSPARENT,
    Pixels,
    is_grayscale,
    remove_tint,
    snap_to_grid,
)
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.dither.cells import crop_to_cells
from quantize.engine.fit.fills import find_lockable_entries
from quantize.engine.histogram import Histogram
from quantize.engine.refine.index_pass import MARGIN, IndexPass, Patch
from quantize.engine.refine.rates import BIT_COST_BUILDERS
from quantize.engine.remap import Remapped, remove_unused_entries
from quantize.engine.texture import MASK_SCALE, compute_texture_mask
from quantize.model.methods import REFINED_METHOD
from quantize.model.palette import ColorTable
from quantize.model.params import RefinePass
from quantize.model.raster import Raster
from quantize.model.settings import PaletteSettings
from quantize.parallel import map_in_parallel

# Patches fit the cache and are refined independently, each beside the others' previous indices.
_PATCH_PIXELS = 200_000
_MAX_PATCH_WIDTH = 1536
# Patch borders shift within this many pixels from pass to pass, so that no seam forms.
_BORDER_SHIFT_PIXELS = 16
# No pixel has this value, since a transparent pixel is always 0.
_NO_COLOR = 1


class _RefinementState(NamedTuple):
    frames: list[Uint8Array]
    table: ColorTable
    """Unused entries stay, since a later pass may use them."""


class _FrameState(NamedTuple):
    pixels: Pixels
    indices: Uint8Array
    mask: Uint8Array
    is_unchanged: Mask | None
    """Where `pixels` equal those of the previous frame."""


class Refiner:
    """Refines dithered versions of one raster."""

    def __init__(self, raster: Raster, histogram: Histogram, settings: PaletteSettings) -> None:
        self._raster = raster
        self._histogram = histogram
        self._space = SPACES[settings.space]
        self._bits = settings.bits
        self._masks: dict[tuple[int, float], Uint8Array] = {}
        self._start: Remapped | None = None
        self._states: dict[tuple[RefinePass, ...], _RefinementState] = {}
        """The last two states that were reached from `_start`, by the passes that led to them."""

    def refine_image(self, start: Remapped, passes: tuple[RefinePass, ...]) -> Remapped:
        """Apply `passes` to `start`, continuing from the previous call where that is a prefix."""
        if start is not self._start:
            self._start, self._states = start, {}
        frames, table = self._get_state(start, passes)
        return remove_unused_entries(frames, start.durations, table)._replace(
            dither_method=REFINED_METHOD,
            rate_model=start.rate_model,
            rd_lambda=passes[-1].lambda_ratio * start.rd_lambda,
        )

    def _get_state(self, start: Remapped, passes: tuple[RefinePass, ...]) -> _RefinementState:
        if not passes:
            return _RefinementState(list(start.frames), start.table)
        if passes in self._states:
            return self._states[passes]
        before = self._get_state(start, passes[:-1])
        if row_range := passes[-1].row_range:
            after = self._get_state(start, (*passes[:-1], passes[-1]._replace(row_range=None)))
            top, bottom = row_range
            pairs = zip(before.frames, after.frames, strict=True)
            frames = [np.vstack([old[:top], new[top:bottom], old[bottom:]]) for old, new in pairs]
            return _RefinementState(frames, after.table)
        self._states = {passes[:-1]: before}
        self._states[passes] = self._run_pass(before, start, passes[-1], len(passes) - 1)
        return self._states[passes]

    def _run_pass(
        self, state: _RefinementState, start: Remapped, params: RefinePass, pass_index: int
    ) -> _RefinementState:
        table, rd_lambda = state.table, params.lambda_ratio * start.rd_lambda
        rate_model = start.rate_model if rd_lambda else None
        bit_cost = BIT_COST_BUILDERS[rate_model](state.frames) if rate_model else None
        index_pass = IndexPass(
            table.colors, self._space, params.distortion, bit_cost, rd_lambda, params.is_exhaustive
        )
        is_lockable = find_lockable_entries(table, self._histogram)
        locking_colors = np.where(is_lockable, table.colors, _NO_COLOR)
        gradient_sums = np.zeros((len(index_pass.entries) + 1, len(table.colors)))
        frames: list[Uint8Array] = []
        previous_pixels = None
        for frame_index, (pixels, _) in enumerate(self._raster.iter_frames()):
            indices, is_unchanged = state.frames[frame_index], None
            areas = _list_patch_areas(pixels.shape, pass_index)
            if start.cells is not None:
                areas = crop_to_cells(areas, start.cells)
            if previous_pixels is not None:  # An unchanged pixel keeps its index, or it flickers.
                is_unchanged = pixels == previous_pixels
                indices = np.where(is_unchanged, frames[-1], indices)
                areas = [area for area in areas if not is_unchanged[area].all()]
            mask = self._get_mask(frame_index, pixels, params.distortion.mask_power)
            frame = _FrameState(pixels, indices, mask, is_unchanged)
            results = map_in_parallel(
                partial(_refine_patch, index_pass, locking_colors, frame), areas
            )
            frames.append(indices.copy())
            for area, (patch_indices, _) in zip(areas, results, strict=True):
                frames[-1][area] = patch_indices
            gradient_sums += sum(patch_sums for _, patch_sums in results)
            previous_pixels = pixels
        if params.moves_entries and table.is_fitted and not table.is_sealed:
            if start.cells is not None:  # The pixels outside the cells pull toward no move.
                inside = np.concatenate([indices.reshape(-1) for indices, _ in results])
                counts = np.bincount(frames[0].reshape(-1), minlength=len(table.colors))
                gradient_sums[-1] += counts - np.bincount(inside, minlength=len(counts))
            table = self._move_entries(table, index_pass, gradient_sums, is_lockable)
        return _RefinementState(frames, table)

    def _get_mask(self, frame_index: int, pixels: Pixels, power: float) -> Uint8Array:
        if (frame_index, power) not in self._masks:
            self._masks[frame_index, power] = compute_texture_mask(pixels, power)
        return self._masks[frame_index, power]

    def _move_entries(
        self, table: ColorTable, index_pass: IndexPass, gradient_sums: Floats, is_lockable: Mask
    ) -> ColorTable:
        """The palette step. Fills and locked colors stay, and opaque entries stay opaque."""
        mask_sums = np.maximum(gradient_sums[-1], 1e-9)
        steps = gradient_sums[:-1] / mask_sums / (index_pass.direct_weights + 1)
        colors = self._space.to_colors(index_pass.entries - tuning.PALETTE_STEP * steps)
        colors[table.colors >= OPAQUE] |= OPAQUE
        if is_grayscale(table.colors):
            remove_tint(colors)
        entries = table.colors.tolist()
        used_colors = {TRANSPARENT, *entries}
        for index, color in enumerate(snap_to_grid(colors, self._bits).tolist()):
            if index >= table.fixed_count and not is_lockable[index] and color not in used_colors:
                entries[index] = color
                used_colors.add(color)
        return ColorTable.from_fit(np.array(entries, PIXEL), table.output_rgba[: table.fixed_count])


def _list_patch_areas(shape: tuple[int, ...], pass_index: int) -> list[Area]:
    def split_axis(length: int, max_length: int) -> list[slice]:
        count = -(-length // max_length)
        shift = pass_index * 7 % _BORDER_SHIFT_PIXELS - _BORDER_SHIFT_PIXELS // 2
        shift *= length > _BORDER_SHIFT_PIXELS * count
        borders = [0, *(length * index // count + shift for index in range(1, count)), length]
        return [slice(*pair) for pair in pairwise(borders)]

    height, width = shape
    column_spans = split_axis(width, max(_MAX_PATCH_WIDTH, _PATCH_PIXELS // height))
    row_spans = split_axis(height, max(1, _PATCH_PIXELS * len(column_spans) // width))
    return [(rows, columns) for rows in row_spans for columns in column_spans]


def _refine_patch(
    index_pass: IndexPass, locking_colors: Pixels, frame: _FrameState, area: Area
) -> tuple[Uint8Array, Floats]:
    """A pixel keeps its index if its color is `locking_colors[index]`."""
    rows, columns = (slice(max(span.start - MARGIN, 0), span.stop + MARGIN) for span in area)
    inner = (
        slice(area[0].start - rows.start, area[0].stop - rows.start),
        slice(area[1].start - columns.start, area[1].stop - columns.start),
    )
    pixels, indices = frame.pixels[rows, columns], frame.indices[rows, columns]
    is_locked = locking_colors.take(indices, mode="wrap") == pixels
    if frame.is_unchanged is not None:
        is_locked |= frame.is_unchanged[rows, columns]
    mask = frame.mask[rows, columns] * np.float32(1 / MASK_SCALE)
    return index_pass.refine_patch(Patch(pixels, indices, mask, is_locked, inner))
