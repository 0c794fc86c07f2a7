"""Classifying an image. No other module decides what kind of content it has."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quantize.color.pixels import TRANSPARENT, has_alpha
from quantize.engine import tuning
from quantize.engine.histogram import Histogram, build_alpha_histogram, build_raster_histogram
from quantize.model.raster import Raster
from quantize.model.settings import Settings


class ImageAnalysis(NamedTuple):
    histogram: Histogram
    flat_fraction: float
    """The fraction of the visible pixels in flat areas: near 0 in a photo, 1 in a screenshot."""
    is_smooth: bool
    """Whether so few pixels are isolated that banding is the artifact that shows."""
    has_translucency: bool
    """Whether any pixel has an alpha between 0 and 255."""
    is_video: bool = False

    @property
    def is_photo(self) -> bool:
        return self.flat_fraction < tuning.MAX_PHOTO_FLAT_FRACTION

    @property
    def is_artwork(self) -> bool:
        """Screenshots, charts and logos. An icon or a page with photos may be neither kind."""
        return self.flat_fraction > tuning.MIN_ARTWORK_FLAT_FRACTION

    def interpolate_value(self, values: tuning.ByContent) -> float:
        """Return the value for this image, between those for a photo and for artwork."""
        low, high = tuning.FLAT_FRACTION_RANGE
        artwork_weight = min(max((self.flat_fraction - low) / (high - low), 0), 1)
        return values.photo + artwork_weight * (values.artwork - values.photo)


def analyze_image(raster: Raster, settings: Settings) -> ImageAnalysis:
    if settings.palette.uses_whole_fixed_table and not settings.target:
        histogram = build_alpha_histogram(raster)  # Nothing is fitted, so the colors do not matter.
    else:
        histogram = build_raster_histogram(raster, settings.palette.sample)
    return analyze_histogram(histogram, raster.source.is_video and raster.frame_count > 1)


def analyze_histogram(histogram: Histogram, is_video: bool = False) -> ImageAnalysis:
    """Classify a non-empty `histogram`, which may be the sum of several images."""
    visible = slice(int(histogram.colors[0] == TRANSPARENT), None)
    counts = histogram.counts[visible]
    pixel_count = counts.sum() or 1
    flat_fraction = histogram.flat_counts[visible].sum() / pixel_count
    # Grain leaves few equal neighbors in a fill, but its pixels still have few colors.
    common_fraction = np.sort(counts)[-tuning.COMMON_COLOR_COUNT :].sum() / pixel_count
    if common_fraction > tuning.MIN_COMMON_FRACTION:
        flat_fraction = max(flat_fraction, common_fraction)
    isolated_fraction = histogram.isolated_counts[visible].sum() / pixel_count
    is_smooth = bool(isolated_fraction < tuning.SMOOTH_ISOLATED_FRACTION)
    has_translucency = has_alpha(histogram.colors[visible][:1])  # The colors ascend in alpha.
    return ImageAnalysis(histogram, float(flat_fraction), is_smooth, has_translucency, is_video)
