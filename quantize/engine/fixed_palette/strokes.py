"""Preservation of text and thin lines on flat backdrops, which a coarse palette would break up."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Labels, Mask
from quantize.color.pixels import OPAQUE, PIXEL, RGB_BITS, Pixels, get_channels
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.distinct import group_values
from quantize.engine.fit.fills import find_fill_colors
from quantize.engine.fixed_palette.hues import LOW_CONTRAST_PENALTY, HueMatcher
from quantize.engine.histogram import Histogram

_MAX_BACKDROP_COUNT = 12
# A backdrop with fewer high-contrast stroke pixels than this is not processed.
_MIN_STROKE_PIXELS = 16
# A backdrop color has more than this fraction of its pixels equal to the ones right and below.
_MIN_FLAT_FRACTION = 0.5
# Strokes are dilated by this many pixels, because at a junction neither axis meets the backdrop.
_JUNCTION_RADIUS = 2
# A stroke's ink is the color with the highest contrast within this many pixels.
_INK_RADIUS = 2


def draw_strokes(pixels: Pixels, output: Pixels, backdrops: Pixels, matcher: HueMatcher) -> None:
    """Write palette colors to `output` for the strokes in `pixels` and for their backdrops.

    `pixels` and `output` are (h, w). `backdrops` lists the candidate colors, largest area first.
    """
    palette = matcher.palette
    entries = SPACES["perceptual"].to_points(palette)
    min_contrast = tuning.MIN_STROKE_CONTRAST // 3  # Per channel.
    backdrop_masks = [pixels == color for color in backdrops]
    is_any_backdrop, is_opaque = np.logical_or.reduce(backdrop_masks), pixels >= OPAQUE
    for color, is_backdrop in zip(backdrops[::-1, None], backdrop_masks[::-1], strict=True):
        is_foreground = is_opaque & ~is_backdrop
        is_stroke = is_foreground & (_mark_enclosed(is_backdrop) | _mark_enclosed(is_backdrop.T).T)
        is_stroke = is_foreground & _dilate_mask(is_stroke, _JUNCTION_RADIUS)
        # The border of another flat area counts too, so that a chart's bars stay visible.
        is_border = is_foreground & is_any_backdrop & _dilate_mask(is_backdrop, 1)
        # From here on, arrays have one element for each pixel of a stroke or a border.
        positions = np.flatnonzero(is_stroke | is_border)
        colors, is_stroke = pixels.take(positions), is_stroke.take(positions)
        deltas = np.abs(get_channels(colors).astype(np.int16) - get_channels(color))
        contrast = ((deltas[:, 0] + deltas[:, 1] + deltas[:, 2]) // 3).astype(PIXEL)
        if np.count_nonzero(contrast[is_stroke] > min_contrast) < _MIN_STROKE_PIXELS:
            continue
        backdrop_index = int(matcher.find_nearest(color)[0])
        output[is_backdrop] = palette[backdrop_index]
        nearest_indices = matcher.map_to_indices(colors)
        output.put(positions[is_stroke], palette[nearest_indices[is_stroke]])

        # With the contrast in the top byte, the local maximum is the stroke's ink color.
        inks = _find_local_maxima(contrast << 24 | colors & RGB_BITS, positions, pixels.shape)
        is_core = contrast >= tuning.STROKE_CORE_FRACTION * (inks >> 24)
        squared_distances = ((entries - entries[:, backdrop_index, None]) ** 2).sum(axis=0)
        is_low_contrast = squared_distances < tuning.MIN_INK_CONTRAST**2
        needs_ink = is_core & (inks >> 24 > min_contrast)
        needs_ink &= is_stroke | is_low_contrast[nearest_indices]
        ink_colors, ink_labels = group_values(inks[needs_ink] | OPAQUE)
        penalties = np.float32(LOW_CONTRAST_PENALTY) * is_low_contrast
        ink_indices = (matcher.compute_costs(ink_colors) + penalties).argmin(axis=1)[ink_labels]
        output.put(positions[needs_ink], palette[ink_indices])


def find_backdrops(histogram: Histogram) -> Pixels:
    """Return the opaque colors that occur mostly in flat areas, largest area first."""
    indices = find_fill_colors(histogram)
    is_flat = histogram.flat_counts[indices] > _MIN_FLAT_FRACTION * histogram.counts[indices]
    colors = histogram.colors[indices[is_flat]]
    return colors[colors >= OPAQUE][:_MAX_BACKDROP_COUNT]


def _mark_enclosed(is_backdrop: Mask) -> Mask:
    """Mark the pixels that have backdrop within MAX_STROKE_WIDTH rows both above and below."""
    above, below = np.zeros_like(is_backdrop), np.zeros_like(is_backdrop)
    for offset in range(1, tuning.MAX_STROKE_WIDTH + 1):
        above[offset:] |= is_backdrop[:-offset]
        below[:-offset] |= is_backdrop[offset:]
    return above & below


def _dilate_mask(mask: Mask, radius: int) -> Mask:
    """Mark the pixels that have a True of (h, w) `mask` within `radius` along both axes."""
    for _ in range(2):
        dilated = mask.copy(order="K")
        for offset in range(1, radius + 1):
            dilated[offset:] |= mask[:-offset]
            dilated[:-offset] |= mask[offset:]
        mask = dilated.T
    return mask


def _find_local_maxima(values: Pixels, positions: Labels, shape: tuple[int, ...]) -> Pixels:
    """Return, for each of the flat `positions`, the largest of `values` within _INK_RADIUS."""
    height, width = shape
    stride, side = width + 2 * _INK_RADIUS, 2 * _INK_RADIUS + 1
    corners = positions + positions // width * 2 * _INK_RADIUS  # Of each window, in `padded`.
    padded = np.zeros((height + 2 * _INK_RADIUS) * stride, PIXEL)
    padded[corners + _INK_RADIUS * (stride + 1)] = values
    maxima = values.copy()
    for y, x in np.ndindex(side, side):
        np.maximum(maxima, padded[y * stride + x :].take(corners, mode="wrap"), out=maxima)
    return maxima
