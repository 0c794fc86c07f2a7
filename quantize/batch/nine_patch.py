"""Android's nine-patch images, whose one-pixel border marks the stretchable areas."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Uint8Array
from quantize.color.pixels import PIXEL, Pixels, get_channels, pack_pixels
from quantize.model.raster import Raster
from quantize.model.settings import Settings

# Transparent or white for no marker, black for stretching and padding, red for layout bounds.
_MARKER_COLORS = (0x00000000, 0xFFFFFFFF, 0xFF000000, 0xFF0000FF)


def is_nine_patch(file_name: str) -> bool:
    return file_name.lower().endswith(".9.png")


def lock_marker_colors(raster: Raster, settings: Settings) -> Settings:
    """Return `settings` with the border's marker colors locked, if a fitted palette has space."""
    palette = settings.palette
    border = _get_border(next(raster.iter_frames()).pixels)
    border_markers = np.intersect1d(border, _MARKER_COLORS)
    new_markers = np.setdiff1d(border_markers, palette.locked_colors).astype(PIXEL)
    if (
        palette.fixed_table is not None
        or len(palette.locked_colors) + len(new_markers) >= palette.max_color_count
    ):
        return settings
    palette = palette._replace(
        locked_colors=np.concatenate([palette.locked_colors, new_markers]),
        locked_rgba=np.concatenate([palette.locked_rgba, get_channels(new_markers)]),
    )
    return settings._replace(palette=palette)


def has_same_border(raster: Raster, indices: Uint8Array, table: Uint8Array) -> bool:
    """Return True if the (h, w) `indices` into the (n, 4) `table` give the border of `raster`."""
    expected = _get_border(next(raster.iter_frames()).pixels)
    return not raster.source.is_altered and np.array_equal(
        pack_pixels(table)[_get_border(indices)], expected
    )


def _get_border(image: Pixels) -> Pixels:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
