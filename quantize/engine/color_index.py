"""An index of an image's distinct colors, so that per-color work is done about once for each."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from quantize.arrays import Labels, Uint8Array, iter_spans
from quantize.color.pixels import OPAQUE, PIXEL, TRANSPARENT, Pixels, has_alpha
from quantize.engine.distinct import (
    RGB_COLOR_COUNT,
    THREAD_SPAN_PIXELS,
    deduplicate_values,
    mark_colors,
    to_rgb_keys,
)
from quantize.engine.runs import is_mostly_runs, map_runs
from quantize.parallel import map_in_parallel

# Up to this many pixels, searching all of them is faster than finding the distinct colors first.
_MAX_UNINDEXED_PIXELS = 1 << 12
# From this many pixels, a 16 MB lookup table of all RGB colors is faster than hashing.
_MIN_RGB_TABLE_PIXELS = 600_000
_RGB_TABLE_SPAN_SIZE = 1 << 21

FindEntries = Callable[[Pixels], Labels]
"""Maps (n,) colors to (n,) palette indices."""


class ColorIndex(NamedTuple):
    map_colors: Callable[[FindEntries], Uint8Array]
    """Return the function's result for every pixel, as a 1-D array."""
    color_count: int | None = None
    """The number of distinct colors, if indexing determined it."""


def build_color_index(pixels: Pixels) -> ColorIndex:
    """Index the 1-D `pixels`. The result does not depend on a palette, and can be reused."""
    if len(pixels) <= _MAX_UNINDEXED_PIXELS:
        return ColorIndex(lambda find_entries: find_entries(pixels).astype(np.uint8))
    if is_mostly_runs(pixels):
        return ColorIndex(partial(_map_by_runs, pixels))
    if len(pixels) < _MIN_RGB_TABLE_PIXELS:
        return _build_hash_index(pixels)
    return _build_rgb_index(pixels)


def _map_by_runs(pixels: Pixels, find_entries: FindEntries) -> Uint8Array:
    def map_span(span: slice) -> Uint8Array:
        return map_runs(lambda runs: _build_hash_index(runs).map_colors(find_entries), pixels[span])

    return np.concatenate(map_in_parallel(map_span, iter_spans(len(pixels), THREAD_SPAN_PIXELS)))


def _build_hash_index(pixels: Pixels) -> ColorIndex:
    colors, expand_results = deduplicate_values(pixels)
    return ColorIndex(
        lambda find_entries: expand_results(find_entries(colors).astype(np.uint8)), len(colors)
    )


def _build_rgb_index(pixels: Pixels) -> ColorIndex:
    rgb_table = np.zeros(RGB_COLOR_COUNT, np.uint8)
    mark_colors(rgb_table, pixels)

    def list_colors(span: slice) -> Pixels:
        colors = np.flatnonzero(rgb_table[span].view(bool)).astype(PIXEL)
        colors += OPAQUE + span.start
        return colors

    color_groups = map_in_parallel(list_colors, iter_spans(RGB_COLOR_COUNT, _RGB_TABLE_SPAN_SIZE))

    def map_colors(find_entries: FindEntries) -> Uint8Array:
        indices = np.empty(len(pixels), np.uint8)

        def fill_table(colors: Pixels) -> None:
            rgb_table[to_rgb_keys(colors)] = find_entries(colors)

        def map_span(span: slice) -> None:
            chunk, output = pixels[span], indices[span]
            for block in iter_spans(len(chunk)):
                rgb_table.take(to_rgb_keys(chunk[block]), out=output[block], mode="wrap")
            if has_alpha(chunk):  # The table covers only opaque colors.
                _map_non_opaque(chunk, output, find_entries)

        map_in_parallel(fill_table, color_groups)
        map_in_parallel(map_span, iter_spans(len(pixels), THREAD_SPAN_PIXELS // 2))
        return indices

    return ColorIndex(map_colors, None if has_alpha(pixels) else sum(map(len, color_groups)))


def _map_non_opaque(pixels: Pixels, indices: Uint8Array, find_entries: FindEntries) -> None:
    indices[pixels == TRANSPARENT] = find_entries(np.array([TRANSPARENT], PIXEL))[0]
    for block in iter_spans(len(pixels)):
        colors = pixels[block]
        is_translucent = (colors < OPAQUE) & (colors != TRANSPARENT)
        color_index = _build_hash_index(colors[is_translucent])
        indices[block][is_translucent] = color_index.map_colors(find_entries)
