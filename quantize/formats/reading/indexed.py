"""The color table and the indices of an indexed image, as its file stores them.

Indices are represented as a separate raster, in which a pixel is OPAQUE | index. The code that
composites, rotates and trims frames then applies to them unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from quantize.arrays import Uint8Array
from quantize.color.pixels import MAX_COLORS, OPAQUE, PIXEL, TRANSPARENT, Pixels
from quantize.formats.pillow_internals import GRAY_TABLE_LENGTH
from quantize.formats.reading.canvas import Animation, Subframe, composite_frames
from quantize.formats.reading.decode import (
    apply_orientation,
    build_damaged_file_error,
    translate_decoder_errors,
)
from quantize.model.raster import Frame, Raster


def read_color_table(image: Image.Image) -> Uint8Array | None:
    """Return the (n, 4) RGBA table, or None if `image` is not indexed."""
    if image.mode in ("P", "PA"):
        with translate_decoder_errors():
            palette = image.getpalette("RGBA")
        table = np.array(palette or [], np.uint8).reshape(-1, 4)
    elif image.mode in ("1", "L") and GRAY_TABLE_LENGTH in image.info:
        length = min(image.info[GRAY_TABLE_LENGTH], MAX_COLORS)
        levels = [0, 255] if image.mode == "1" else range(length)
        table = np.array([(level, level, level, 255) for level in levels], np.uint8).reshape(-1, 4)
    else:
        return None
    transparency = image.info.get("transparency")
    if image.mode == "PA":  # TIFF's table has no alpha, so a second channel holds it.
        if not len(table):
            raise build_damaged_file_error("the color table is empty")
        samples = np.asarray(image).reshape(-1, 2)
        table[samples[:, 0].clip(max=len(table) - 1), 3] = samples[:, 1]
    elif isinstance(transparency, bytes):
        table[: len(transparency), 3] = list(transparency[: len(table)])
    elif isinstance(transparency, int):
        table[transparency : transparency + 1, 3] = 0
    return table if len(table) else None


def read_indices(image: Image.Image) -> Uint8Array:
    """Return a copy of the (h, w) indices."""
    with translate_decoder_errors():
        image.load()
    samples = np.asarray(image)
    return (samples[..., 0] if samples.ndim == 3 else samples).astype(np.uint8, copy=False)


def build_still_index_raster(indices: Uint8Array, orientation: int) -> Raster:
    def iter_frames() -> Iterator[Frame]:
        yield Frame(apply_orientation(indices.astype(PIXEL) | OPAQUE, orientation))

    height, width = indices.shape[::-1] if orientation > 4 else indices.shape
    return Raster(width, height, 1, iter_frames)


def composite_indices(
    animation: Animation, open_subframe: Callable[[bytes], Image.Image], table: Uint8Array
) -> Iterator[Frame]:
    """Yield the frames of the index raster. Uncovered pixels take the first transparent entry."""
    background = OPAQUE | int(table[:, 3].argmin())

    def decode_subframe(subframe: Subframe) -> Pixels:
        image = open_subframe(subframe.build_file())
        indices = read_indices(image)
        subframe_table = read_color_table(image)
        pixels = indices.astype(PIXEL) | OPAQUE
        if subframe.is_blended and subframe_table is not None:
            pixels[subframe_table[:, 3].take(indices, mode="clip") == 0] = TRANSPARENT
        return pixels

    for pixels, duration in composite_frames(animation, decode_subframe):
        yield Frame(np.where(pixels == TRANSPARENT, background, pixels), duration)
