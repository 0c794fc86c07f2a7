"""Finding the pixels in which an artifact shows: solid areas, anti-aliased edges and gradients.

The constants define the measures of artifacts.py, and are not tuned.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Mask, Uint8Array, iter_row_spans
from quantize.color.pixels import PIXEL, Pixels, get_channels
from quantize.engine.runs import Scalar
from quantize.parallel import map_in_parallel

SOLID = 1
"""In a run of one color, across or down, that is not a blend of the pixels on its two sides."""
EDGE = 2
"""A pixel of high contrast, near a solid one, that differs from both neighbors on some axis."""
SMOOTH = 4
"""No channel varies much in the surrounding window."""
GRADIENT = 8
"""Smooth, but the window has more than one color."""

SMOOTH_RADIUS = 4
_MAX_SMOOTH_RANGE = 6
_MIN_RUN_LENGTH = 8
_MIN_EDGE_CONTRAST = 48
_EDGE_RADIUS = 2
_BAND_MARGIN = _MIN_RUN_LENGTH + _EDGE_RADIUS
_BAND_PIXELS = 1 << 18
_MIN_BAND_ROWS = 64


def classify_pixels(pixels: Pixels) -> Uint8Array:
    """Return the class bits of (h, w) opaque `pixels`."""
    classes = np.empty(pixels.shape, np.uint8)

    def classify_rows(rows: slice) -> None:
        top = max(rows.start - _BAND_MARGIN, 0)
        band_classes = _classify_band(pixels[top : rows.stop + _BAND_MARGIN])
        classes[rows] = band_classes[rows.start - top : rows.stop - top]

    band_pixels = max(_BAND_PIXELS, _MIN_BAND_ROWS * pixels.shape[1])
    map_in_parallel(classify_rows, iter_row_spans(pixels.shape, band_pixels))
    return classes


def reduce_windows(
    operation: np.ufunc, values: NDArray[Scalar], length: int, step: int
) -> NDArray[Scalar]:
    """Reduce each `length` of the 1-D `values` that are `step` apart. The result is shorter.

    Each pass doubles the window, so `length` must be a power of two if `operation` is a sum.
    """
    covered = 1
    while covered < length:
        shift = min(covered, length - covered)
        values = operation(values[: -shift * step], values[shift * step :])
        covered += shift
    return values


def _classify_band(pixels: Pixels) -> Uint8Array:
    """The band is padded and flattened, so that a neighbor on either axis is a plain offset."""
    height, width = pixels.shape
    margin = _MIN_RUN_LENGTH
    padded = np.pad(pixels, margin, "edge")
    values, stride = padded.reshape(-1), padded.shape[1]
    is_inside = np.pad(np.ones(pixels.shape, bool), margin).reshape(-1)

    is_unique = [_mark_unique(values, step) & is_inside for step in (1, stride)]
    is_solid = _mark_solid_runs(values, is_inside, 1, stride, is_unique[1])
    is_solid |= _mark_solid_runs(values, is_inside, stride, 1, is_unique[0])
    classes = is_solid.view(np.uint8) * np.uint8(SOLID)

    is_near_solid = _reduce_squares(np.logical_or, is_solid, _EDGE_RADIUS, stride)
    positions = np.flatnonzero((is_unique[0] | is_unique[1]) & is_near_solid)
    offsets = (np.arange(-1, 2)[:, None] * stride + np.arange(-1, 2)).reshape(-1, 1)
    contrasts = np.ptp(get_channels(values.take(positions + offsets)), axis=0)
    has_contrast = (contrasts >= _MIN_EDGE_CONTRAST).view(PIXEL)[:, 0] != 0
    classes[positions[has_contrast]] |= EDGE

    levels = values.view(np.uint8)
    ranges = _reduce_squares(np.maximum, levels, SMOOTH_RADIUS, 4 * stride, 4)
    ranges -= _reduce_squares(np.minimum, levels, SMOOTH_RADIUS, 4 * stride, 4)
    is_smooth = (ranges > _MAX_SMOOTH_RANGE).view(PIXEL) == 0
    classes |= is_smooth.view(np.uint8) * np.uint8(SMOOTH)
    classes |= (is_smooth & (ranges.view(PIXEL) != 0)).view(np.uint8) * np.uint8(GRADIENT)
    return classes.reshape(padded.shape)[margin : margin + height, margin : margin + width]


def _mark_unique(values: Pixels, step: int) -> Mask:
    """Mark the values that differ from those `step` before and after them."""
    differs = values[step:] != values[:-step]
    return _pad_ends(differs[step:] & differs[:-step], step)


def _mark_solid_runs(
    values: Pixels, is_inside: Mask, step: int, side_step: int, is_unique_across: Mask
) -> Mask:
    continues = (values[step:] == values[:-step]) & is_inside[step:] & is_inside[:-step]
    starts_run = reduce_windows(np.logical_and, continues, _MIN_RUN_LENGTH - 1, step)
    starts_run = _pad_ends(starts_run, (_MIN_RUN_LENGTH - 1) * step)
    is_solid = reduce_windows(np.logical_or, starts_run, _MIN_RUN_LENGTH, step)
    positions = np.flatnonzero(is_solid & is_unique_across)
    offsets = np.array([[-side_step], [0], [side_step]])
    before, center, after = get_channels(values.take(positions + offsets)).astype(np.float32)
    is_solid[positions] = np.einsum("nc,nc->n", center - before, after - center) <= 0
    return is_solid


def _reduce_squares(
    operation: np.ufunc, values: NDArray[Scalar], radius: int, row_step: int, column_step: int = 1
) -> NDArray[Scalar]:
    """Reduce the square around each value. Results within `radius` of the border are invalid."""
    for step in (row_step, column_step):
        values = reduce_windows(operation, values, 2 * radius + 1, step)
    return _pad_ends(values, radius * (row_step + column_step))


def _pad_ends(values: NDArray[Scalar], count: int) -> NDArray[Scalar]:
    zeros = np.zeros(count, values.dtype)
    return np.concatenate([zeros, values, zeros])
