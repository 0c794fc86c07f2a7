"""Packing indices of fewer than 8 bits into bytes, leftmost pixel in the high bits."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Uint8Array, iter_row_spans

_BLOCK_PIXELS = 1 << 18


def get_bit_depth(entry_count: int, bit_depths: tuple[int, ...] = (1, 2, 4, 8)) -> int:
    """Return the first of `bit_depths` that can index `entry_count` entries."""
    return next(bit_depth for bit_depth in bit_depths if entry_count <= 1 << bit_depth)


def pack_rows(indices: Uint8Array, bit_depth: int, out: Uint8Array) -> None:
    """Pack the (h, w) `indices` into the zeroed (h, stride) `out`, whose rows may be padded."""
    pixels_per_byte = 8 // bit_depth
    for rows in iter_row_spans(indices.shape, _BLOCK_PIXELS):
        for offset in range(pixels_per_byte):
            columns = indices[rows, offset::pixels_per_byte]
            shift = 8 - bit_depth * (offset + 1)
            out[rows, : columns.shape[1]] |= columns * np.uint8(1 << shift)
