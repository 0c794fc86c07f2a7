"""Dithering only the cells of an image that have error. Most of a screenshot has none."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from quantize.arrays import Area, Mask, Uint8Array, iter_spans
from quantize.color.pixels import OPAQUE, RGB_BITS, Pixels, get_channels
from quantize.engine import tuning
from quantize.engine.metrics.artifacts import to_opaque

_CELL_SIDE = 64
# Dithering corrects only the error that remains in the mean of a block with this side.
_BLOCK_SIDE = 4


def find_error_cells(pixels: Pixels, indices: Uint8Array, palette: Pixels) -> Mask:
    """Return the fewest cells that hold most of the error that dithering can correct."""
    row_count, column_count = (-(-side // _CELL_SIDE) for side in pixels.shape)
    cell_errors = np.empty((row_count, column_count))
    entries, block_count = _to_visible_colors(palette), _CELL_SIDE // _BLOCK_SIDE
    for row, rows in enumerate(iter_spans(len(pixels), _CELL_SIDE)):
        errors = np.zeros((_CELL_SIDE, column_count * _CELL_SIDE, 4), np.int16)
        visible = errors[: rows.stop - rows.start, : pixels.shape[1]]
        visible[:] = get_channels(entries.take(indices[rows], mode="wrap"))
        visible -= get_channels(_to_visible_colors(np.ascontiguousarray(pixels[rows])))
        errors = errors.reshape(block_count, _BLOCK_SIDE, -1).sum(axis=1, dtype=np.int16)
        blocks = np.einsum("yxbc->yxc", errors.reshape(block_count, -1, _BLOCK_SIDE, 4))
        by_cell = blocks.reshape(block_count, column_count, -1).astype(np.float32)
        cell_errors[row] = np.einsum("yxc,yxc->x", by_cell, by_cell)
    descending = np.sort(cell_errors, axis=None)[::-1]
    last = descending.cumsum().searchsorted(tuning.DITHERED_ERROR_FRACTION * descending.sum())
    is_selected: Mask = cell_errors >= descending[last]
    return is_selected


def dither_cells(
    pixels: Pixels, indices: Uint8Array, cells: Mask, map_to_indices: Callable[[Pixels], Uint8Array]
) -> None:
    """Overwrite `indices` in `cells`. `map_to_indices` takes (count, h, w) pixels."""
    rows, columns = (
        np.minimum(starts[:, None] * _CELL_SIDE + np.arange(_CELL_SIDE), side - 1)
        for starts, side in zip(np.nonzero(cells), pixels.shape, strict=True)
    )
    selection = rows[:, :, None], columns[:, None, :]
    indices[selection] = map_to_indices(pixels[selection])


def crop_to_cells(areas: list[Area], cells: Mask) -> list[Area]:
    """Return each of `areas` cropped to the bounding box of its `cells`, if it has any."""

    def crop_span(span: slice, offsets: Mask) -> slice:
        first, last = np.flatnonzero(offsets)[[0, -1]] + span.start // _CELL_SIDE
        return slice(max(span.start, first * _CELL_SIDE), min(span.stop, (last + 1) * _CELL_SIDE))

    cropped = []
    for area in areas:
        inside = cells[tuple(slice(s.start // _CELL_SIDE, -(-s.stop // _CELL_SIDE)) for s in area)]
        if inside.any():
            rows, columns = (
                crop_span(area[axis], np.any(inside, axis=1 - axis)) for axis in (0, 1)
            )
            cropped.append((rows, columns))
    return cropped


def _to_visible_colors(pixels: Pixels) -> Pixels:
    """Return the RGB over white, with the alpha, so that hidden RGB has no error."""
    return to_opaque(pixels) & RGB_BITS | pixels & OPAQUE
