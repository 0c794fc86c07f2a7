"""Validating numpy sample arrays and packing them into pixels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Uint8Array, iter_row_spans
from quantize.color.pixels import PIXEL, Pixels, pack_pixels
from quantize.engine.distinct import find_distinct
from quantize.errors import InputError

# For each supported channel count, the index that gives RGB or RGBA.
_CHANNEL_INDICES: dict[int, Any] = {1: [0, 0, 0], 3: slice(None), 4: slice(None)}
# Arithmetic on float images often leaves the range 0 to 1 by this much, under half an 8-bit level.
_FLOAT_TOLERANCE = 0.001


def pack_array(array: NDArray[Any]) -> Pixels:
    """Return (h, w) pixels from (h, w) or (h, w, 1) gray, (h, w, 3) RGB or (h, w, 4) RGBA."""
    samples = array[..., None] if array.ndim == 2 else array
    if samples.ndim != 3 or samples.shape[2] not in _CHANNEL_INDICES or not samples.size:
        raise InputError(f"expected shape (h, w), (h, w, 3) or (h, w, 4); got {array.shape}")
    if array.dtype.kind in "iu" and array.itemsize > 1 and 0 <= array.min() <= array.max() <= 255:
        samples = samples.astype(np.uint8)
    check_samples(samples)
    if samples.shape[2] == 1 and (label_levels := build_label_levels(samples)) is not None:
        samples = label_levels[samples]
    channel_index = _CHANNEL_INDICES[samples.shape[2]]
    pixels = np.empty(samples.shape[:2], PIXEL)
    for rows in iter_row_spans(pixels.shape):
        pixels[rows] = pack_pixels(to_uint8(samples[rows])[..., channel_index])
    return pixels


def has_hidden_colors(samples: NDArray[Any]) -> bool:
    """Return True if `samples` is (h, w, 4) and has nonzero RGB under alpha 0."""
    return samples.ndim == 3 and samples.shape[2] == 4 and bool(samples[samples[..., 3] == 0].any())


def build_label_levels(samples: NDArray[Any], full_scale: int = 0xFFFF) -> Uint8Array | None:
    """Return a lookup table to 8 bits if the 16-bit gray `samples` are labels, else None.

    They count as labels if they have at most 256 distinct values and scaling from `full_scale`
    would merge some. If all values are under 256, each maps to itself. Otherwise each maps to the
    nearest unused level, preserving order.
    """
    if samples.dtype.kind not in "iu" or samples.itemsize == 1:
        return None
    sampled_rows = samples[:: 1 + len(samples) // 16]  # Enough to reject most photos early.
    if len(find_distinct(sampled_rows.astype(PIXEL).ravel())) > 256:
        return None
    values = find_distinct(samples.astype(PIXEL).ravel())
    scaled_levels = np.rint(values * (255 / full_scale))
    if len(values) > 256 or values[-1] > full_scale or np.diff(scaled_levels).all():
        return None
    # Levels increase strictly if their offsets from the ranks never decrease.
    ranks = np.arange(len(values))
    offsets = np.minimum(np.maximum.accumulate(scaled_levels - ranks), 256 - len(values))
    table = np.zeros(full_scale + 1, np.uint8)
    table[values] = values if values[-1] < 256 else ranks + offsets
    return table


def check_samples(array: NDArray[Any]) -> None:
    """Raise InputError unless `array` is uint8, uint16, bool, or float from 0 to 1."""
    dtype_kind = array.dtype.kind
    if dtype_kind == "b" or (dtype_kind == "u" and array.dtype.itemsize <= 2):
        return
    actual = f"{array.dtype} of shape {array.shape}"
    if dtype_kind in "fiu":
        minimum, maximum = array.min(), array.max()
        if dtype_kind == "f" and minimum >= -_FLOAT_TOLERANCE and maximum <= 1 + _FLOAT_TOLERANCE:
            return
        actual += f" from {minimum:g} to {maximum:g}"
    raise InputError(f"expected uint8, uint16, bool, or float from 0 to 1; got {actual}")


def to_uint8(samples: NDArray[Any]) -> Uint8Array:
    """Scale `samples`, which must pass `check_samples`, to 8 bits."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype.kind == "u":
        return ((samples.astype(np.uint32) + 128) // 257).astype(np.uint8)
    levels: Uint8Array = np.rint(samples.astype(np.float32) * 255).astype(np.uint8)
    return levels
