"""Ordered dithering for arbitrary palettes: Knoll's pattern dithering (US patent 6,606,166).

Each color gets a pattern: a short list of entries, sorted by lightness, whose mean approximates
the color. The threshold tile's value at a pixel's position selects one entry of the pattern.
"""

from __future__ import annotations

import numpy as np

from quantize.arrays import Uint8Array, iter_row_spans, iter_spans
from quantize.color.pixels import Pixels
from quantize.engine.distinct import THREAD_SPAN_PIXELS, ExactLookup, group_values
from quantize.engine.dither.searches import append_opacity_row, build_entry_coefficients
from quantize.engine.dither.thresholds import TILES
from quantize.engine.dither.wavefront import DiffusionPlan
from quantize.kmeans.nearest import find_lowest_scores, to_homogeneous
from quantize.parallel import map_in_parallel

# The pattern length is this divided by the palette size, clamped and rounded down to a power of
# two. A small palette's entries are far apart, and need longer patterns for smooth gradients.
_PATTERN_LENGTH_BUDGET = 256
_MIN_PATTERN_LENGTH = 8
_MAX_PATTERN_LENGTH = 64
# A band with more colors than this drops the low 2 bits of each channel. Its noise hides the loss.
_MAX_BAND_COLORS = 1 << 16
# The first pattern_length // _WARM_UP_DIVISOR selections are discarded, because they would put
# colored dots in gray areas.
_WARM_UP_DIVISOR = 16
_BLOCK_COLORS = 1 << 13


def dither_ordered(images: Pixels, plan: DiffusionPlan, method: str, strength: float) -> Uint8Array:
    """Return palette indices for (count, h, w) `images`. `method` is a key of TILES."""
    image_count, height, width = images.shape
    tile = TILES[method]()
    pattern_length = _PATTERN_LENGTH_BUDGET // len(plan.palette)
    pattern_length = min(max(pattern_length, _MIN_PATTERN_LENGTH), _MAX_PATTERN_LENGTH)
    pattern_length = (
        _MAX_PATTERN_LENGTH if plan.mixtures else 1 << (pattern_length.bit_length() - 1)
    )
    tile_offsets = (tile * pattern_length // tile.size).astype(np.uint8)
    exact_lookup = ExactLookup(plan.palette)
    indices = np.empty(images.shape, np.uint8)

    def dither_band(rows: slice) -> None:
        band = images[:, rows]
        colors, color_indices = group_values(band.reshape(-1))
        patterns = _build_band_patterns(colors, plan, pattern_length, strength)
        exact_indices, is_exact = exact_lookup.find_indices(colors)
        patterns[is_exact] = exact_indices[is_exact, None]
        offsets = tile_offsets[np.arange(rows.start, rows.stop) % len(tile)]
        offsets = offsets.take(np.arange(width), axis=1, mode="wrap")
        color_indices = color_indices.reshape(band.shape)
        indices[:, rows] = patterns.take(color_indices * pattern_length + offsets)

    map_in_parallel(dither_band, iter_row_spans((height, image_count * width), THREAD_SPAN_PIXELS))
    return indices


def _build_band_patterns(
    colors: Pixels, plan: DiffusionPlan, length: int, strength: float
) -> Uint8Array:
    """Return `_build_patterns` of `colors`, at 6 bits per channel if there are too many."""
    build_patterns = _build_mixture_patterns if plan.mixtures else _build_patterns
    if len(colors) > _MAX_BAND_COLORS:
        coarse_colors, labels = group_values(colors & 0xFFFCFCFC | colors >> 6 & 0x030303)
        return build_patterns(coarse_colors, plan, length, strength)[labels]
    return build_patterns(colors, plan, length, strength)


def _build_mixture_patterns(
    colors: Pixels, plan: DiffusionPlan, length: int, strength: float
) -> Uint8Array:
    """Return (n, length) indices in the proportions of each color's mixture, by lightness."""
    lightness_order = plan.space.to_points(plan.palette)[0].argsort(kind="stable")
    fractions = plan.compute_points(colors)[lightness_order].cumsum(axis=0)
    # A lower strength favors the entry at the median.
    bounds = np.rint(length * (0.5 + (fractions - 0.5) / max(strength, 1e-3))).clip(0, length)
    counts = np.diff(bounds.astype(np.intp), axis=0, prepend=0).T
    entries = np.tile(lightness_order.astype(np.uint8), len(colors))
    return entries.repeat(counts.reshape(-1)).reshape(len(colors), length)


def _build_patterns(
    colors: Pixels, plan: DiffusionPlan, length: int, strength: float
) -> Uint8Array:
    """Return (n, length) palette indices for (n,) `colors`, each row sorted by lightness.

    Each selection is the nearest entry to the color plus `strength` times the error so far.
    """
    coefficients = build_entry_coefficients(plan)
    entries = plan.space.to_points(plan.palette, plan.has_alpha)
    lightness_order = entries[0].argsort(kind="stable").astype(np.uint8)
    lightness_ranks = lightness_order.argsort().astype(np.uint8)
    pattern_ranks = np.empty((len(colors), length), np.uint8)
    assert plan.clamp is not None
    clamp = plan.clamp[:, None]
    for span in iter_spans(len(colors), _BLOCK_COLORS):
        points = plan.space.to_points(colors[span], plan.has_alpha)
        homogeneous = append_opacity_row(to_homogeneous(points), colors[span])
        error = np.zeros_like(points)
        # Warm-up selections have negative positions, which later selections overwrite.
        for position in range(-(length // _WARM_UP_DIVISOR), length):
            targets = np.add(points, error, out=homogeneous[: len(points)])
            labels = find_lowest_scores(homogeneous, coefficients)
            pattern_ranks[span, position] = lightness_ranks[labels]
            error = np.float32(strength) * (targets - entries.take(labels, axis=1))
            np.maximum(np.minimum(error, clamp), -clamp, out=error)
    pattern_ranks.sort(axis=1, kind="stable")
    return np.take(lightness_order, pattern_ranks)
