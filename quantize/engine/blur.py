"""Separable blurs as banded matrix products, which are faster than summing shifted copies."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from quantize.arrays import (
    BLOCK_SIZE,
    MAX_SINGLE_THREAD_PRODUCT,
    Floats,
    iter_row_spans,
    iter_spans,
)
from quantize.color.pixels import Pixels, get_channels
from quantize.parallel import map_in_parallel

# Output pixels per matrix product. Larger tiles multiply more zeros; smaller ones need more calls.
_TILE_SIZE = 8
_MIN_VARIANCE_BAND_ROWS = 32


def build_gaussian_taps(sigma: float, radius: int) -> Floats:
    """Return the 2 * radius + 1 taps of a Gaussian filter, normalized to sum to 1."""
    taps: Floats = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (2 * sigma**2))
    return taps / float(taps.sum())


class Blur:
    """A separable filter for (..., h, w) float32 planes that are padded by `radius` on each side.

    The output excludes the padding, and has every `step`-th pixel along both axes.
    """

    def __init__(self, taps: Floats, step: int = 1) -> None:
        self.radius = len(taps) // 2
        self._step = step
        rows = [np.pad(taps, (i * step, (_TILE_SIZE - 1 - i) * step)) for i in range(_TILE_SIZE)]
        self._band_matrix = np.array(rows, np.float32)

    def __call__(self, padded: Floats) -> Floats:
        return self._filter_and_transpose(self._filter_and_transpose(padded))

    def _filter_and_transpose(self, padded: Floats) -> Floats:
        """Filter along the last axis. The result is transposed so that BLAS writes whole rows."""
        *plane_shape, height, width = padded.shape
        output_width = (width - 2 * self.radius - 1) // self._step + 1
        result = np.empty((*plane_shape, output_width, height), np.float32)
        tile_count, remainder = divmod(output_width, _TILE_SIZE)
        window_size = self._band_matrix.shape[1]
        tile_step = _TILE_SIZE * self._step
        *plane_strides, row_stride, column_stride = padded.strides
        windows = as_strided(
            padded,
            (*plane_shape, tile_count, window_size, height),
            (*plane_strides, tile_step * column_stride, column_stride, row_stride),
        )
        output_tiles = result[..., : output_width - remainder, :]
        output_tiles = output_tiles.reshape(*plane_shape, tile_count, _TILE_SIZE, height)
        tail_start = tile_count * tile_step
        tail_size = window_size - (_TILE_SIZE - remainder) * self._step
        tail_matrix = self._band_matrix[:remainder, :tail_size]
        for rows in iter_spans(height, MAX_SINGLE_THREAD_PRODUCT // self._band_matrix.size):
            np.matmul(self._band_matrix, windows[..., rows], out=output_tiles[..., rows])
            if remainder:
                tail = padded[..., rows, tail_start : tail_start + tail_size]
                np.matmul(tail_matrix, tail.swapaxes(-1, -2), out=result[..., -remainder:, rows])
        return result


def map_local_variance(
    pixels: Pixels, blur: Blur, callback: Callable[[slice, Floats], None]
) -> None:
    """Call `callback(rows, variance)` for each band of (h, w) `pixels`, in parallel.

    `variance` is the band's (rows, w) local luma variance, with `blur` as the window.
    """

    def process_band(rows: slice) -> None:
        padded_rows = np.arange(rows.start - blur.radius, rows.stop + blur.radius)
        padding = ((0, 0), (blur.radius, blur.radius))
        padded = np.pad(pixels[padded_rows.clip(0, len(pixels) - 1)], padding, "edge")
        red, green, blue, _ = get_channels(padded).transpose(2, 0, 1)
        luma = np.float32(0.3) * red + np.float32(0.6) * green + np.float32(0.1) * blue
        callback(rows, np.abs(blur(luma * luma) - blur(luma) ** 2))

    band_pixels = max(2 * BLOCK_SIZE, _MIN_VARIANCE_BAND_ROWS * pixels.shape[1])
    map_in_parallel(process_band, iter_row_spans(pixels.shape, band_pixels))
