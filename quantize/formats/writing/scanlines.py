"""PNG pixel data: selection of the row filter and of libdeflate's compression level."""

from __future__ import annotations

import zlib
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

import deflate
import numpy as np

from quantize.arrays import Labels, Uint8Array, iter_row_spans
from quantize.engine.paeth import compute_residuals
from quantize.formats.writing.rows import pack_rows

# Upper limits of the size classes of scanline data.
_SMALL_BYTES = 40_000
_MEDIUM_BYTES = 1_050_000
_LARGE_BYTES = 1 << 21
# Above this compression ratio the data is long repeats, where a deeper search is cheap and helps.
_REPETITIVE_RATIO = 10
# On such data, the level of a target's file is one lower above each of these sizes.
_REPETITIVE_BYTES = (100_000, 500_000, 1_500_000)
# Below this compression ratio the data is noise, where a deeper search saves under 2%.
_NOISY_RATIO = 2.3

# Filters are compared on evenly spaced strips of rows, which total about _SAMPLE_BYTES.
_STRIP_COUNT = 4
_SAMPLE_BYTES = 40_000
_MIN_STRIP_ROWS = 16
# libdeflate levels for comparing filters.
_SAMPLED_TRIAL_LEVEL = 5
_FULL_TRIAL_LEVEL = 7

# A dithered photo's residuals have few matches, and Huffman coding alone takes a tenth of the time.
# The two sizes are compared on one strip of rows in every _HUFFMAN_STRIP_STEP.
_MAX_HUFFMAN_STRIP_ROWS = 8
_HUFFMAN_STRIP_STEP = 16
_MAX_HUFFMAN_RATIO = 1.01

_FILTER_NONE = 0
_FILTER_UP = 2
_FILTER_PAETH = 4

FilteredRows = tuple[Labels | int, Uint8Array]
"""The filter types, as (h,) or one for all rows, and the (h, stride) filtered bytes."""


def _filter_up(lines: Uint8Array, rows: slice) -> FilteredRows:
    lines_above = lines[max(rows.start - 1, 0) : rows.stop - 1]
    differences = lines[rows].copy()
    differences[len(differences) - len(lines_above) :] -= lines_above
    return _FILTER_UP, differences


def _filter_repeated_rows(lines: Uint8Array, rows: slice) -> FilteredRows:
    """Apply Up only to rows equal to the row above: zeros cost less than a distant match."""
    row_differs = _filter_up(lines, rows)[1].max(axis=1, keepdims=True) > 0
    return np.where(row_differs[:, 0], _FILTER_NONE, _FILTER_UP), lines[rows] * row_differs


FILTERS: dict[str, Callable[[Uint8Array, slice], FilteredRows]] = {
    "none": lambda lines, rows: (_FILTER_NONE, lines[rows]),
    "up on repeats": _filter_repeated_rows,
    "up": _filter_up,
    "paeth": lambda lines, rows: (_FILTER_PAETH, compute_residuals(lines, rows)),
}


def compress_scanlines(
    indices: Uint8Array, bit_depth: int, uses_paeth: bool, compression: int
) -> bytearray:
    """Return the zlib stream of the (h, w) `indices`, packed and filtered.

    `uses_paeth` means that the indices were optimized for the Paeth filter.
    """
    lines = indices
    if bit_depth < 8:
        lines = np.zeros((len(indices), (indices.shape[1] * bit_depth + 7) // 8), np.uint8)
        pack_rows(indices, bit_depth, lines)
    # Trying each filter on all rows is cheap compared with libdeflate's highest levels.
    use_all_rows = compression > 2 or (compression == 2 and lines.size <= _MEDIUM_BYTES)
    filter_name, ratio = ("paeth", 1.0) if uses_paeth else choose_filter(lines, use_all_rows)
    data = _build_scanlines(lines, filter_name)
    level = _choose_deflate_level(data.size, ratio, uses_paeth, compression)
    if uses_paeth and compression < 2 and _is_huffman_sufficient(data, level):
        return _compress_with_huffman(data)
    return deflate.zlib_compress(data.data, level)


def choose_filter(lines: Uint8Array, use_all_rows: bool = False) -> tuple[str, float]:
    """Return the FILTERS key that compresses (h, stride) `lines` best, and its compression ratio.

    Text compresses best unfiltered, and gradients filtered.
    """
    height, stride = lines.shape
    strip_height = max(_SAMPLE_BYTES // (_STRIP_COUNT * stride), _MIN_STRIP_ROWS)
    if not use_all_rows and height > 2 * _STRIP_COUNT * strip_height:
        tops = (height * (2 * index + 1) // (2 * _STRIP_COUNT) for index in range(_STRIP_COUNT))
        lines = np.concatenate([lines[top : top + strip_height] for top in tops])
    level = _FULL_TRIAL_LEVEL if use_all_rows else _SAMPLED_TRIAL_LEVEL
    # Without repeated rows, two of the filters give the same bytes.
    measure_size = cache(lambda data: len(deflate.zlib_compress(data, level)))
    sizes = {name: measure_size(_build_scanlines(lines, name).tobytes()) for name in FILTERS}
    best_name = min(sizes, key=sizes.__getitem__)
    return best_name, lines.size / sizes[best_name]


def _is_huffman_sufficient(data: Uint8Array, level: int) -> bool:
    """Return True if, on a sample, Huffman coding is within _MAX_HUFFMAN_RATIO of libdeflate."""
    strip_rows = min(len(data) // (_STRIP_COUNT * _HUFFMAN_STRIP_STEP), _MAX_HUFFMAN_STRIP_ROWS)
    if data.size <= _SMALL_BYTES or not strip_rows:
        return False
    strip_indices = np.arange(len(data)) // strip_rows
    sample = data[strip_indices % _HUFFMAN_STRIP_STEP == _HUFFMAN_STRIP_STEP // 2]
    deflated_size = len(deflate.zlib_compress(sample.data, level))
    return len(_compress_with_huffman(sample)) <= _MAX_HUFFMAN_RATIO * deflated_size


def _compress_with_huffman(data: Uint8Array) -> bytearray:
    compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return bytearray(compressor.compress(data.data) + compressor.flush())


def _build_scanlines(lines: Uint8Array, filter_name: str) -> Uint8Array:
    """Return (h, 1 + stride) bytes: each row's filter type, followed by the filtered row."""
    data = np.empty((len(lines), 1 + lines.shape[1]), np.uint8)
    for rows in iter_row_spans(lines.shape):
        data[rows, 0], data[rows, 1:] = FILTERS[filter_name](lines, rows)
    return data


def _choose_deflate_level(byte_count: int, ratio: float, uses_paeth: bool, compression: int) -> int:
    """Return the libdeflate level, 1 to 12, for data with the estimated compression `ratio`.

    Levels from 10 use near-optimal parsing, which is 5% smaller and five times slower.
    """
    is_large = byte_count > _LARGE_BYTES
    if compression > 2:
        return 11 if is_large else 12
    if compression == 2:
        # The parser is slowest on long repeats, where each level doubles its time to save 3%.
        if ratio > _REPETITIVE_RATIO and byte_count > _REPETITIVE_BYTES[0]:
            return 12 - bisect_left(_REPETITIVE_BYTES, byte_count)
        if is_large:
            return 10
        return 11 if byte_count > _MEDIUM_BYTES else 12
    # On dithered residuals, lower levels take short matches that cost more than they save.
    if uses_paeth or (compression and byte_count <= _SMALL_BYTES):
        return 10
    if not compression:
        return 3
    if ratio > _REPETITIVE_RATIO:
        return 7 if byte_count > _MEDIUM_BYTES else 9
    if ratio < _NOISY_RATIO:
        return 3 if is_large else 6
    return 5 if is_large else 7
