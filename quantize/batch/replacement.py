"""Build the file that replaces an input, so that it differs only as the options request."""

from __future__ import annotations

import io
from functools import partial
from itertools import zip_longest

import numpy as np
from PIL import Image, ImageSequence

from quantize.color.pixels import MAX_COLORS, PIXEL
from quantize.engine.histogram import build_raster_histogram
from quantize.engine.prepare import map_frames
from quantize.formats.ancillary import collect_gif_blocks, collect_png_chunks, collect_webp_chunks
from quantize.formats.reading.decode import (
    get_orientation,
    restore_stored_layout,
    translate_decoder_errors,
)
from quantize.formats.reading.input_formats import open_image
from quantize.formats.reading.sources import read_raster
from quantize.model.raster import Raster
from quantize.model.settings import Settings

_CHUNK_COLLECTORS = {
    "png": collect_png_chunks,
    "webp": collect_webp_chunks,
    "gif": collect_gif_blocks,
}
# In these modes the samples may be labels or measurements, which a palette would renumber.
_SINGLE_CHANNEL_MODES = ("1", "L", "LA", "P", "PA")
_DURATION_TOLERANCE_MS = 1e-3


def attach_container(raster: Raster, input_data: bytes, format_name: str | None) -> Raster:
    """Return `raster` in its stored orientation, with the chunks of `input_data` to preserve.

    Viewers disagree about which orientation tags apply, so neither tag nor layout changes.
    """
    if (collect_chunks := _CHUNK_COLLECTORS.get(format_name or "")) is None:
        return raster
    chunks = collect_chunks(input_data, not raster.source.is_converted)
    tags = raster.tags._replace(preserved_chunks=chunks, dpi=None, gamma=None, chromaticity=None)
    return restore_orientation(raster, input_data)._replace(tags=tags)


def restore_orientation(raster: Raster, input_data: bytes) -> Raster:
    """Return the upright `raster` of `input_data` as that file stores it."""
    orientation = get_orientation(open_image(io.BytesIO(input_data)))
    if orientation == 1:
        return raster

    def restore_frames(upright: Raster) -> Raster:
        width, height = upright.width, upright.height
        if orientation > 4:  # EXIF orientations 5 to 8 swap the axes.
            width, height = height, width
        stored = map_frames(upright, partial(restore_stored_layout, orientation=orientation))
        return stored._replace(width=width, height=height)

    index_raster = raster.source.index_raster and restore_frames(raster.source.index_raster)
    return restore_frames(raster).with_source(index_raster=index_raster)


def build_lossless_settings(
    raster: Raster, input_data: bytes, settings: Settings
) -> Settings | None:
    """Return `settings` adjusted to preserve the values of `raster`, or None if impossible."""
    image = open_image(io.BytesIO(input_data))
    is_gray = image.mode in _SINGLE_CHANNEL_MODES and raster.source.table is None
    if (
        is_gray
        or raster.source.is_converted
        or len(build_raster_histogram(raster, None).colors) > MAX_COLORS
    ):
        return None
    if raster.source.table is not None or not image.has_transparency_data:
        return settings
    with translate_decoder_errors():
        rgba = np.asarray(image.convert("RGBA")).reshape(-1, 4)
    color_key = rgba[rgba[:, 3] == 0][:1]
    palette = settings.palette._replace(
        locked_colors=np.zeros(len(color_key), PIXEL), locked_rgba=color_key
    )
    return settings._replace(palette=palette)


def has_same_values(original: bytes, candidate: bytes) -> bool:
    """Return True if both files have the same samples, displayed pixels and timing."""
    old_image = open_image(io.BytesIO(original))
    new_image = open_image(io.BytesIO(candidate))
    frame_pairs = zip_longest(ImageSequence.Iterator(old_image), ImageSequence.Iterator(new_image))
    with translate_decoder_errors():
        if not all(old and new and _has_same_samples(old, new) for old, new in frame_pairs):
            return False
    old_raster = read_raster(original)
    new_raster = read_raster(candidate)
    is_still = old_raster.frame_count == 1
    if not is_still and old_raster.tags.play_count != new_raster.tags.play_count:
        return False
    return all(
        np.array_equal(old.pixels, new.pixels)
        and (is_still or abs(old.duration - new.duration) < _DURATION_TOLERANCE_MS)
        for old, new in zip(old_raster.iter_frames(), new_raster.iter_frames(), strict=True)
    )


def _has_same_samples(old: Image.Image, new: Image.Image) -> bool:
    if old.mode in _SINGLE_CHANNEL_MODES and (old.mode, old.tobytes()) != (new.mode, new.tobytes()):
        return False
    return old.size == new.size and old.convert("RGBA").tobytes() == new.convert("RGBA").tobytes()
