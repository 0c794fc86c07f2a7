"""Reading an animation from a list of frames or a 4-D array."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from quantize.errors import InputError, OptionError
from quantize.formats.reading.arrays import to_uint8
from quantize.formats.reading.color import convert_to_srgb
from quantize.formats.reading.sources import convert_array_like, read_raster
from quantize.model.raster import (
    DEFAULT_FRAME_DELAY_MS,
    Frame,
    Raster,
    build_raster,
    check_pixel_count,
)


def is_sequence(source: object) -> bool:
    return isinstance(source, list | tuple) or (isinstance(source, np.ndarray) and source.ndim == 4)


def read_sequence(images: Any, durations: Any, max_pixels: int) -> Raster:
    """Return `images` as an animation. `durations` is milliseconds: a scalar or one per frame."""
    if not len(images):
        raise InputError("no frames were given")
    durations_ms = _validate_durations(durations, len(images))
    images = list(map(convert_array_like, images))
    # A single frame may be dark, so uint16 frames are scaled if any of them exceeds 255.
    uint16_images = [image for image in images if _is_uint16_array(image)]
    if any(image.max(initial=0) > 255 for image in uint16_images):
        images = [to_uint8(image) if _is_uint16_array(image) else image for image in images]
    frames = []
    is_converted = bool(uint16_images)
    has_hidden_colors = False
    for frame_index, (image, duration) in enumerate(zip(images, durations_ms, strict=True)):
        still = convert_to_srgb(read_raster(image, max_pixels, frame=0))
        check_pixel_count(still.width, still.height, len(images), max_pixels)
        frames.append(Frame(next(still.iter_frames()).pixels, duration))
        is_converted |= still.source.is_converted
        has_hidden_colors |= still.source.has_hidden_colors()
        height, width = frames[0].pixels.shape
        if (still.width, still.height) != (width, height):
            raise InputError(
                f"frame {frame_index} is {still.width}x{still.height}, "
                f"but frame 0 is {width}x{height}"
            )
    return build_raster(frames).with_source(
        is_converted=is_converted, has_hidden_colors=partial(bool, has_hidden_colors)
    )


def _validate_durations(durations: Any, frame_count: int) -> list[float]:
    """Return `durations` as one number of milliseconds per frame."""
    if durations is None:
        durations = DEFAULT_FRAME_DELAY_MS
    try:
        durations_ms = np.broadcast_to(np.asarray(durations, float), frame_count)
    except (TypeError, ValueError):
        durations_ms = np.array([np.nan])
    if not (np.isfinite(durations_ms) & (durations_ms >= 0)).all():
        raise OptionError(
            f"`durations` must be milliseconds: one number, or one for each of {frame_count} frames"
        )
    return [float(duration) for duration in durations_ms]


def _is_uint16_array(image: object) -> bool:
    return isinstance(image, np.ndarray) and image.dtype == np.uint16
