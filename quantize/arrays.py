"""Array type aliases, and helpers that split work into cache-sized blocks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Scalar = TypeVar("Scalar", bound=np.generic)
Area = tuple[slice, slice]
"""Rows and columns."""
Floats = NDArray[np.floating]
Labels = NDArray[np.intp]
Mask = NDArray[np.bool_]
Uint8Array = NDArray[np.uint8]

# Elements per block, so that temporaries fit the CPU cache and peak memory stays bounded.
BLOCK_SIZE = 1 << 16
# OpenBLAS runs a matrix product of up to this many multiplications on the calling thread.
MAX_SINGLE_THREAD_PRODUCT = 1 << 18
# Two thirds of float32's exponent bias, lowered so that the estimate's error is centered on 0.
_CUBE_ROOT_BIAS = round((127 * 2 / 3 - 0.033) * 2**23)


def iter_spans(length: int, step: int = BLOCK_SIZE) -> Iterator[slice]:
    """Yield consecutive slices of at most `step` elements that cover range(length)."""
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def iter_equal_spans(length: int, max_step: int) -> Iterator[slice]:
    """Like `iter_spans`, with the same number of slices, but of about equal lengths."""
    span_count = math.ceil(length / max_step)
    return iter_spans(length, math.ceil(length / span_count) if length else 1)


def iter_row_spans(shape: tuple[int, ...], pixel_count: int = BLOCK_SIZE) -> Iterator[slice]:
    """Yield row slices that split an image of `shape` into bands of about `pixel_count` pixels."""
    return iter_spans(shape[0], max(1, pixel_count // shape[1]))


def find_bounding_box(mask: Mask, alignment: int = 1) -> Area:
    """Return the area that covers every True of (h, w) `mask`, or one pixel if there is none.

    Its top and left are multiples of `alignment`.
    """
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return slice(0, 1), slice(0, 1)
    top, left = (int(indices[0]) // alignment * alignment for indices in (rows, columns))
    return slice(top, int(rows[-1]) + 1), slice(left, int(columns[-1]) + 1)


def repeat_pixels(frame: NDArray[Scalar], scale: int) -> NDArray[Scalar]:
    return frame.repeat(scale, axis=1).repeat(scale, axis=0)


def multiply_matrices(left: Floats, right: Floats) -> Floats:
    """Return left @ right, in blocks too small for BLAS threads, which would contend with ours."""
    row_count, inner_size = left.shape
    column_count = right.shape[1]
    if row_count * inner_size * column_count <= MAX_SINGLE_THREAD_PRODUCT:
        return left @ right
    result = np.empty((row_count, column_count), left.dtype)
    # Split the longer axis. A stack of blocks takes one matmul call, so one GIL acquisition.
    if row_count >= column_count:
        large, small, output = left, right, result
    else:
        large, small, output = right.T, left.T, result.T
    block_rows = max(1, MAX_SINGLE_THREAD_PRODUCT // small.size)
    tail_start = len(large) - len(large) % block_rows
    input_blocks = large[:tail_start].reshape(-1, block_rows, inner_size)
    output_blocks = output[:tail_start].reshape(-1, block_rows, output.shape[1])
    np.matmul(input_blocks, small, out=output_blocks)
    np.matmul(large[tail_start:], small, out=output[tail_start:])
    return result


def compute_cube_root(values: Floats) -> Floats:
    """Return cube roots of positive float32 `values`, with a relative error under 2e-6.

    Only AVX-512 has a vectorized np.cbrt. A float's bits approximate its logarithm, so a third of
    them is an estimate within 3.3%, which two Newton steps refine.
    """
    root_bits = values.view(np.uint32) // np.uint32(3)
    root_bits += np.uint32(_CUBE_ROOT_BIAS)
    roots = root_bits.view(np.float32)
    quotients = np.empty_like(roots)
    for _ in range(2):
        np.divide(values, np.multiply(roots, roots, quotients), quotients)
        roots += roots
        roots += quotients
        roots *= np.float32(1 / 3)
    return roots


def select_cheapest_entries(costs: Floats, indices: NDArray[np.integer]) -> Uint8Array:
    """Return the `indices`, 0 to 255, of the lowest `costs` along axis 0. Overwrites `costs`.

    Non-negative float32 values order as their bits do. With the index in the lowest byte, a minimum
    replaces argmin, which is slow on a short axis.
    """
    keys = costs.view(np.int32)
    keys &= ~0xFF
    keys |= indices.astype(np.int32)
    lowest: Uint8Array = np.minimum.reduce(keys).astype(np.uint8)
    return lowest


def sum_by_label(labels: Labels, weights: Floats | Labels | None, min_length: int = 0) -> Floats:
    """Return the float64 sum of `weights` for each label, or the counts if `weights` is None."""
    return np.bincount(labels, weights, min_length).astype(np.float64, copy=False)
