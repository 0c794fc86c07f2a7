"""Preservation of an indexed input's color table and indices.

The indices may be data in their own right, such as class labels or a game console's color codes.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from quantize.arrays import Uint8Array
from quantize.color.pixels import OPAQUE, TRANSPARENT, get_channels, pack_pixels
from quantize.engine.remap import Remapped, remove_unused_entries
from quantize.model.palette import ColorTable
from quantize.model.raster import Frame, Raster, build_raster
from quantize.model.settings import PaletteSettings

_OPAQUE_BLACK = (0, 0, 0, 255)


def transform_table(table: Uint8Array, transform: Callable[[Raster], Raster]) -> Uint8Array:
    """Apply a per-pixel `transform` to (n, 4) entries. A transparent entry keeps its RGB."""
    table_raster = build_raster([Frame(pack_pixels(table)[None])])
    colors = next(transform(table_raster).iter_frames()).pixels[0]
    transparent_table = table * np.array([1, 1, 1, 0], np.uint8)
    return np.where((colors == TRANSPARENT)[:, None], transparent_table, get_channels(colors))


def remap_to_stored_indices(
    raster: Raster, index_raster: Raster, table: ColorTable
) -> Remapped | None:
    """Return the stored indices, or None unless they reproduce every pixel with `table`.

    Each pixel of `index_raster` is OPAQUE + index.
    """
    frames, durations = [], []
    for (pixels, duration), (index_pixels, _) in zip(
        raster.iter_frames(), index_raster.iter_frames(), strict=True
    ):
        if index_pixels.min() < OPAQUE or index_pixels.max() >= OPAQUE + len(table.colors):
            return None
        indices = index_pixels.astype(np.uint8)
        if not np.array_equal(table.colors[indices], pixels):
            return None
        frames.append(indices)
        durations.append(duration)
    return remove_unused_entries(frames, durations, table)


def fit_stored_table(
    raster: Raster,
    index_raster: Raster,
    table: Uint8Array,
    settings: PaletteSettings,
    alpha_levels: int,
) -> Remapped | None:
    """Return the stored indices and (n, 4) `table`, or None if they cannot meet `settings`.

    A table that is too long is truncated, provided that no pixel uses the removed entries.
    """
    output_rgba = table[: settings.max_color_count].copy()
    colors = pack_pixels(output_rgba)
    locked_count = len(settings.locked_colors)
    if not np.array_equal(output_rgba[:locked_count], settings.locked_rgba):
        return None
    if not settings.allows_colors(colors):
        return None
    color_table = ColorTable.from_fit(colors, output_rgba)
    remapped = remap_to_stored_indices(raster, index_raster, color_table)
    if remapped is None:
        return None
    is_used = remapped.counts > 0
    if alpha_levels <= 2:  # These formats have one transparent index, or none.
        is_transparent = output_rgba[:, 3] < 255
        if np.count_nonzero(is_transparent & is_used) > alpha_levels - 1:
            return None
        # Keep one entry transparent, preferably a used one, and make the others opaque.
        transparent_index = (is_transparent * (1 + is_used)).argmax() if alpha_levels == 2 else -1
        output_rgba[np.arange(len(output_rgba)) != transparent_index, 3] = 255
    if len(output_rgba) < len(table):
        min_length = max(is_used.nonzero()[0][-1] + 1, locked_count)
        output_rgba = remove_padding(output_rgba, min_length)
    return remapped._replace(
        table=ColorTable.from_fit(pack_pixels(output_rgba), output_rgba),
        counts=remapped.counts[: len(output_rgba)],
    )


def remove_padding(table: Uint8Array, min_length: int) -> Uint8Array:
    """Remove the trailing black entries with which writers pad `table` to a power of two."""
    non_black_indices = np.flatnonzero((table != _OPAQUE_BLACK).any(axis=1))
    return table[: max(min_length, non_black_indices.max(initial=-1) + 1)]
