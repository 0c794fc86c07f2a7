"""Error diffusion in independent tiles, side by side as lanes.

The vector steps are then few, and long enough for several threads. Each tile is diffused with a
lead-in from its neighbors, so that the error has built up at its border.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Labels, Uint8Array, iter_spans
from quantize.color.pixels import Pixels
from quantize.engine.dither.wavefront import DiffusionPlan, EntrySearch, diffuse_error
from quantize.parallel import map_in_parallel

_LEAD_IN_ROWS = 4
_LEAD_IN_COLUMNS = 8
# Error also flows down and to the left.
_LEAD_OUT_COLUMNS = 4


def diffuse_in_tiles(
    images: Pixels,
    plan: DiffusionPlan,
    build_search: Callable[[], EntrySearch],
    hints: Uint8Array,
    tile_size: tuple[int, int],
    lanes_per_task: int,
) -> Uint8Array:
    """Return indices for (count, h, w) `images`, in tiles of about `tile_size` = (w, h)."""
    count, height, width = images.shape
    rows, inner_rows = _split_axis(height, tile_size[1], _LEAD_IN_ROWS, 0)
    columns, inner_columns = _split_axis(width, tile_size[0], _LEAD_IN_COLUMNS, _LEAD_OUT_COLUMNS)
    tile_shape = rows.shape[1], columns.shape[1]

    def diffuse_bands(bands: slice) -> Uint8Array:
        def gather_tiles(array: NDArray[Any]) -> NDArray[Any]:
            tiles = array.take(rows[bands], 1, mode="clip").take(columns, 3, mode="clip")
            return tiles.swapaxes(2, 3).reshape(-1, *tile_shape)

        indices = diffuse_error(gather_tiles(images), plan, build_search(), gather_tiles(hints))
        tiles = indices.reshape(count, -1, len(columns), *tile_shape)
        joined = tiles[..., inner_rows, inner_columns].swapaxes(2, 3)
        return joined.reshape(count, joined.shape[1] * joined.shape[2], -1)[..., :width]

    # An even number of tasks keeps two threads equally busy.
    task_count = max(1, 2 * round(count * rows.size * len(columns) / (2 * lanes_per_task)))
    parts = map_in_parallel(diffuse_bands, iter_spans(len(rows), -(-len(rows) // task_count)))
    return np.ascontiguousarray(np.concatenate(parts, axis=1)[:, :height])


def _split_axis(length: int, tile_length: int, lead_in: int, lead_out: int) -> tuple[Labels, slice]:
    """Return the (tiles, positions) along an axis, and which of the positions are in the tile."""
    tile_count = max(1, round(length / tile_length))
    if tile_count == 1:
        return np.arange(length)[None], slice(None)
    tile_length = -(-length // tile_count)
    starts = np.arange(tile_count)[:, None] * tile_length
    positions = starts + np.arange(-lead_in, tile_length + lead_out)
    return positions, slice(lead_in, lead_in + tile_length)
