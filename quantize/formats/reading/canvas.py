"""Compositing GIF and APNG subframes. Pillow's own compositing is wrong in several cases."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from quantize.color.pixels import OPAQUE, PIXEL, TRANSPARENT, Pixels, get_channels, pack_pixels
from quantize.errors import InputError, Message
from quantize.model.raster import Frame

# The disposal methods, numbered as APNG's dispose_op.
DISPOSE_NONE = 0
DISPOSE_BACKGROUND = 1
DISPOSE_PREVIOUS = 2


class Subframe(NamedTuple):
    build_file: Callable[[], bytes]
    """Return the subframe as a standalone still image file."""
    left: int
    top: int
    pixel_count: int
    duration: float
    """Milliseconds."""
    disposal: int
    """How the subframe's region is reset before the next frame."""
    is_blended: bool
    """Whether the subframe is composited over its region, as opposed to replacing it."""


class Animation(NamedTuple):
    width: int
    height: int
    play_count: int
    subframes: list[Subframe]


def build_missing_subframe(frame_index: int, duration: float) -> Subframe:
    """Stand in for the end of a truncated file, so that the earlier frames can be selected."""

    def raise_error() -> bytes:
        template = (
            "the file is damaged or truncated at frame {}; "
            "`frame` or `trim` can select earlier ones"
        )
        raise InputError(Message(template, frame_index))

    return Subframe(raise_error, 0, 0, 0, duration, DISPOSE_NONE, is_blended=True)


def composite_frames(
    animation: Animation, decode_subframe: Callable[[Subframe], Pixels]
) -> Iterator[Frame]:
    """Yield the full canvas after each subframe. Subframes are clipped to the canvas."""
    canvas = np.zeros((animation.height, animation.width), PIXEL)
    for subframe in animation.subframes:
        max_height = max(animation.height - subframe.top, 0)
        max_width = max(animation.width - subframe.left, 0)
        pixels = decode_subframe(subframe)[:max_height, :max_width]
        height, width = pixels.shape
        region = np.s_[subframe.top : subframe.top + height, subframe.left : subframe.left + width]
        composited = canvas.copy()
        composited[region] = _blend_over(pixels, canvas[region]) if subframe.is_blended else pixels
        yield Frame(composited, subframe.duration)
        if subframe.disposal == DISPOSE_NONE:
            canvas = composited
        elif subframe.disposal == DISPOSE_BACKGROUND:
            canvas = composited.copy()
            canvas[region] = TRANSPARENT


def _blend_over(source: Pixels, backdrop: Pixels) -> Pixels:
    """Return `source` over `backdrop` (Porter-Duff source-over, with straight alpha)."""
    result = np.where(source == TRANSPARENT, backdrop, source)
    is_mixed = (source < OPAQUE) & (source != TRANSPARENT) & (backdrop != TRANSPARENT)
    if is_mixed.any():
        source_rgba = get_channels(source[is_mixed]).astype(float)
        backdrop_rgba = get_channels(backdrop[is_mixed]).astype(float)
        source_weight = source_rgba[:, 3:]
        backdrop_weight = backdrop_rgba[:, 3:] * (1 - source_weight / 255)
        alpha = source_weight + backdrop_weight
        rgb = (source_rgba[:, :3] * source_weight + backdrop_rgba[:, :3] * backdrop_weight) / alpha
        result[is_mixed] = pack_pixels(np.rint(np.hstack([rgb, alpha])).astype(np.uint8))
    return result
