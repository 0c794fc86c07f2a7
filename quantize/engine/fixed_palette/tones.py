"""Fitting an image's tones into the range of a fixed palette."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quantize.arrays import Floats
from quantize.color.pixels import OPAQUE, Pixels
from quantize.color.spaces import SPACES, ColorSpace
from quantize.engine import tuning
from quantize.engine.distinct import ExactLookup, find_distinct
from quantize.engine.prepare import map_frames
from quantize.model.raster import Raster

# This percentage of the pixels at each end of the lightness range is ignored.
_OUTLIER_PERCENT = 0.3


class ToneMap(NamedTuple):
    scale: float = 1
    lightness_offset: float = 0

    def map_points(self, points: Floats) -> Floats:
        """Return (3, n) `points` with their lightness and chroma compressed."""
        offset = np.array([[self.lightness_offset], [0], [0]], np.float32)
        return points * np.float32(self.scale) + offset


def build_tone_map(colors: Pixels, palette: Pixels, space: ColorSpace) -> ToneMap:
    """Return the map that compresses the lightness of `colors` to fit `palette`."""
    image_lightness = space.to_points(colors)[0]
    palette_lightness = space.to_points(palette)[0]
    percentiles = np.percentile(image_lightness, [_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT])
    image_min, image_max = percentiles.tolist()
    palette_min, palette_max = float(palette_lightness.min()), float(palette_lightness.max())
    source_min = min(palette_min, image_min + tuning.TONE_CLIP_MARGIN)
    source_max = max(palette_max, image_max - tuning.TONE_CLIP_MARGIN)
    palette_range = palette_max - palette_min
    is_range_usable = palette_range > 2 * tuning.TONE_CLIP_MARGIN
    scale = palette_range / (source_max - source_min) if is_range_usable else 1.0
    return ToneMap() if scale == 1 else ToneMap(scale, palette_min - source_min * scale)


def is_one_hue(colors: Pixels) -> bool:
    """Return True if the opaque `colors` are a ramp from dark to light, as gray and sepia are."""
    lightness, *chroma_axes = SPACES["perceptual"].to_points(colors)
    ends = [lightness.argmin(), lightness.argmax()]
    chromas = chroma_axes[0] + 1j * chroma_axes[1]
    offsets = chromas - np.interp(lightness, lightness[ends], chromas[ends])
    # A tinted ramp bulges along its own hue, in proportion to the tint of its ends.
    tint = chromas[ends].sum()
    bulges = (offsets * tint.conjugate()).real / max(abs(tint) ** 2, 1)
    offsets -= bulges.clip(0, tuning.MAX_RAMP_BULGE) * tint
    is_ramp = np.ptp(lightness) >= max(map(np.ptp, chroma_axes))
    return bool(is_ramp and np.abs(offsets).max() < tuning.ONE_HUE_DISTANCE)


def map_shades_by_rank(raster: Raster, sample: Pixels, entries: Pixels) -> Raster | None:
    """Return `raster` in the opaque `entries`, if both have one hue and as many shades.

    `sample` has some of the raster's opaque colors.
    """
    entries, shades = find_distinct(entries), find_distinct(sample)
    if not 1 < len(entries) <= tuning.MAX_RANKED_SHADE_COUNT or not is_one_hue(entries):
        return None
    for pixels, _ in raster.iter_frames():
        if len(shades) > len(entries):
            return None
        shades = find_distinct(np.append(shades, pixels[pixels >= OPAQUE]))
    if len(shades) != len(entries) or not is_one_hue(shades):
        return None
    shades, entries = (
        colors[SPACES["perceptual"].to_points(colors)[0].argsort()] for colors in (shades, entries)
    )
    if (np.isin(shades, entries) & (shades != entries)).any():  # An exact match always wins.
        return None
    lookup = ExactLookup(shades)

    def replace_shades(pixels: Pixels) -> Pixels:
        ranks, is_shade = lookup.find_indices(pixels)
        return np.where(is_shade, entries.take(ranks, mode="clip"), pixels)

    return map_frames(raster, replace_shades)
