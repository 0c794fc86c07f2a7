"""An image's distinct colors, with how often each occurs and how it compares with its neighbors."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from quantize.arrays import (
    BLOCK_SIZE,
    Floats,
    Labels,
    Mask,
    iter_row_spans,
    iter_spans,
    sum_by_label,
)
from quantize.color.pixels import MAX_COLORS, OPAQUE, PIXEL, TRANSPARENT, Pixels, has_alpha
from quantize.engine.distinct import find_distinct, group_values
from quantize.engine.runs import find_runs, is_mostly_runs
from quantize.model.raster import Frame, Raster
from quantize.randomness import RandomGenerator

EXACT_COUNT_MAX_COLORS = 1024
"""A sample with this few colors may have all of the image's, so every pixel is then counted."""

# A large image is sampled once in each square cell, for about this many samples.
_SAMPLED_PIXELS = 1 << 17
# A photo needs fewer than a screenshot, whose rare colors are text and lines.
_SAMPLED_PHOTO_PIXELS = 1 << 16
# Cells stay small enough that a mark of twice their side is always sampled several times.
_MAX_CELL_SIDE_PIXELS = 6
# A sum of histograms is limited to this many colors, so that more images need no more memory.
_MAX_MERGED_COLORS = 1 << 18
_BAND_PIXELS = 4 * _SAMPLED_PIXELS
# A video with more pixels than this is counted on about this many frames.
_MAX_UNSAMPLED_VIDEO_PIXELS = 1 << 25
_SAMPLED_VIDEO_FRAMES = 40
# Every color must keep some weight, or an image that fits its palette would change.
_MIN_PIXEL_WEIGHT = 1e-4
# Two pixels are dissimilar if they differ in one of these bits.
_HIGH_BITS = 0xE0E0E0E0


class Histogram(NamedTuple):
    """Distinct colors in ascending order, and three pixel counts for each."""

    colors: Pixels
    counts: Floats
    flat_counts: Floats
    """Pixels that equal both their right and their lower neighbor: the inside of fills."""
    isolated_counts: Floats
    """Pixels that are dissimilar to both of those: noise and edges."""

    def select_colors(self, selection: Mask | Labels) -> Histogram:
        indices = selection.nonzero()[0] if selection.dtype == bool else selection
        return Histogram(self.colors[indices], *(counts[indices] for counts in self[1:]))

    def replace_colors(self, colors: Pixels) -> Histogram:
        """Replace each color by its counterpart in `colors`, and merge the equal ones."""
        merged, labels = group_values(colors)
        return Histogram(merged, *(sum_by_label(labels, counts) for counts in self[1:]))

    def scale_counts(self, factor: Floats | float) -> Histogram:
        return Histogram(self.colors, *(counts * factor for counts in self[1:]))

    def remove_alpha(self) -> Histogram:
        """Make the visible colors opaque, and scale their counts by their opacity."""
        if not has_alpha(self.colors):
            return self
        scaled = self.scale_counts((self.colors >> 24) / 255)
        visible = scaled.select_colors(self.colors != TRANSPARENT)
        return visible.replace_colors(visible.colors | OPAQUE)


def build_histogram(
    pixels: Pixels, min_sample_size: float = _SAMPLED_PIXELS, weights: Floats | None = None
) -> Histogram:
    """Count (h, w) `pixels`: all of them in a small or few-color image, otherwise a sample."""
    cell_side = min(int((pixels.size / min_sample_size) ** 0.5), _MAX_CELL_SIDE_PIXELS)
    histogram = _count_sample(pixels, cell_side, weights) if cell_side >= 2 else None
    if histogram is None or len(histogram.colors) <= EXACT_COUNT_MAX_COLORS:
        band_histograms = (
            _count_all(pixels[rows], None if weights is None else weights[rows])
            for rows in iter_row_spans(pixels.shape, _BAND_PIXELS)
        )
        histogram = merge_histograms(band_histograms, max(_MAX_MERGED_COLORS, min_sample_size))
    return _subsample_rare_colors(histogram, max(min_sample_size, 8 * EXACT_COUNT_MAX_COLORS))


def build_raster_histogram(raster: Raster, sample: int | str | None) -> Histogram:
    """Count all frames. `sample` is the option: at least that many pixels are counted."""
    requested_size = raster.pixel_count if isinstance(sample, str) else sample or 0
    # In a JPEG that was decoded at a smaller scale, each pixel is already a mean of many.
    default_size = _SAMPLED_PIXELS / raster.frame_count**0.5 / raster.source.downscale_factor
    weights = resize_weights(raster)

    def count_frame(frame: Frame) -> Histogram:
        size = default_size
        if size > _SAMPLED_PHOTO_PIXELS and not is_mostly_runs(frame.pixels.reshape(-1)):
            size = _SAMPLED_PHOTO_PIXELS
        size = max(size, requested_size / raster.frame_count)
        return build_histogram(frame.pixels, size, weights)

    def count_frames(frames: Iterable[Frame]) -> Histogram:
        return merge_histograms(map(count_frame, frames))

    if (
        raster.source.is_video
        and sample is None
        and raster.frame_count > _SAMPLED_VIDEO_FRAMES
        and raster.pixel_count > _MAX_UNSAMPLED_VIDEO_PIXELS
    ):
        indices = raster.sample_frame_indices(_SAMPLED_VIDEO_FRAMES)
        histogram = count_frames(raster.iter_selected_frames(indices))
        if len(histogram.colors) > MAX_COLORS:  # Otherwise the video may fit its palette.
            return histogram
    return count_frames(raster.iter_frames())


def build_alpha_histogram(raster: Raster) -> Histogram:
    """Count only each frame's most transparent pixel, which is all that a fixed palette needs."""
    colors = find_distinct(np.array([frame.pixels.min() for frame in raster.iter_frames()], PIXEL))
    return Histogram(colors, np.ones(len(colors)), *np.zeros((2, len(colors))))


def merge_histograms(
    histograms: Iterable[Histogram], max_color_count: float = _MAX_MERGED_COLORS
) -> Histogram:
    """Return the sum, in memory that does not grow with the number of `histograms`."""
    pending: list[Histogram] = []
    pending_color_count = 0
    for histogram in histograms:
        # The constant accounts for the memory of a histogram with few colors.
        pending_color_count += len(histogram.colors) + 256 if pending else 0
        pending.append(histogram)
        if pending_color_count > max(len(pending[0].colors), _SAMPLED_PIXELS):
            pending = [_drop_low_bits(_sum_histograms(pending), max_color_count)]
            pending_color_count = 0
    return _sum_histograms(pending) if pending else Histogram(np.zeros(0, PIXEL), *np.zeros((3, 0)))


def resize_weights(raster: Raster) -> Floats | None:
    """Return the raster's weights at its size, with a mean of about 1."""
    if raster.weights is None:
        return None
    sides = zip(raster.weights.shape, (raster.height, raster.width), strict=True)
    weights = raster.weights[np.ix_(*(np.arange(new) * old // new for old, new in sides))]
    scaled: Floats = weights / np.float32(weights.mean() or 1) + np.float32(_MIN_PIXEL_WEIGHT)
    return scaled


def _sum_histograms(histograms: list[Histogram]) -> Histogram:
    if len(histograms) == 1:
        return histograms[0]
    concatenated = Histogram(*map(np.concatenate, zip(*histograms, strict=True)))
    return concatenated.replace_colors(concatenated.colors)


def _drop_low_bits(histogram: Histogram, max_color_count: float) -> Histogram:
    """Drop low bits of the rare colors until few enough remain. Common colors stay exact."""
    for low_bits in (0x01010101, 0x03030303, 0x07070707, 0x0F0F0F0F):
        colors = histogram.colors
        if len(colors) <= max_color_count:
            break
        is_common = histogram.counts > 4 * histogram.counts.sum() / max_color_count
        # The high bits are replicated into the low ones, so that 0 and 255 keep their values.
        replicated = colors >> (8 - low_bits.bit_length() % 8) & low_bits
        coarse = colors & (0xFFFFFFFF ^ low_bits) | replicated
        would_vanish = coarse >> 24 == 0
        histogram = histogram.replace_colors(np.where(is_common | would_vanish, colors, coarse))
    return histogram


def _subsample_rare_colors(histogram: Histogram, max_color_count: float) -> Histogram:
    """In a very colorful image, keep every nth rare color, with n times its count."""
    step = math.ceil(len(histogram.colors) / max_color_count)
    if step < 2:
        return histogram
    is_common = histogram.counts > 2 * histogram.counts.min()
    is_kept = is_common.copy()
    # The first and the last color tell whether any pixel is transparent or opaque.
    is_kept[::step] = is_kept[-1] = True
    return histogram.select_colors(is_kept).scale_counts(np.where(is_common[is_kept], 1.0, step))


def _count_all(pixels: Pixels, weights: Floats | None) -> Histogram:
    is_flat, is_isolated = np.empty((2, pixels.size), bool)
    values = pixels.reshape(-1)
    for span in iter_spans(len(values)):
        right, below = (_shift_values(values, span, step) for step in (1, pixels.shape[1]))
        is_flat[span], is_isolated[span] = _classify_pixels(values[span], right, below)
    if weights is None and len(values) > BLOCK_SIZE and is_mostly_runs(values):
        starts, lengths = find_runs(values, is_flat.view(np.uint8), is_isolated.view(np.uint8))
        values, is_flat, is_isolated = values[starts], is_flat[starts], is_isolated[starts]
        weights = lengths.astype(float)
    return _count_pixels(values, is_flat, is_isolated, None if weights is None else weights.ravel())


def _shift_values(values: Pixels, span: slice, step: int) -> Pixels:
    """Return the values `step` after those of `span`. Past the end, each is its own neighbor."""
    shifted = values[span.start + step : span.stop + step]
    return np.concatenate([shifted, values[span][len(shifted) :]])


def _count_sample(pixels: Pixels, cell_side: int, weights: Floats | None) -> Histogram:
    height, width = pixels.shape
    tops, lefts = np.arange(0, height, cell_side), np.arange(0, width, cell_side)
    # A random shift of each row and column of cells avoids aliasing with stripes and checkers.
    generator = RandomGenerator()
    rows = np.minimum(tops[:, None] + generator.draw_integers(cell_side, len(lefts)), height - 1)
    columns = np.minimum(lefts + generator.draw_integers(cell_side, len(tops))[:, None], width - 1)
    indices = (rows * width + columns).reshape(-1)
    if has_alpha(pixels):  # The extremes tell whether any pixel is transparent or opaque.
        indices = np.append(indices, [pixels.argmin(), pixels.argmax()])
    values, right, below = (pixels.take(indices + step, mode="clip") for step in (0, 1, width))
    is_flat, is_isolated = _classify_pixels(values, right, below)
    weights = None if weights is None else weights.take(indices)
    return _count_pixels(values, is_flat, is_isolated, weights, pixels.size / len(indices))


def _classify_pixels(values: Pixels, right: Pixels, below: Pixels) -> tuple[Mask, Mask]:
    """Return which pixels are flat, and which are isolated."""
    right, below = right ^ values, below ^ values
    return right | below == 0, (right & _HIGH_BITS != 0) & (below & _HIGH_BITS != 0)


def _count_pixels(
    values: Pixels, is_flat: Mask, is_isolated: Mask, weights: Floats | None, scale: float = 1.0
) -> Histogram:
    colors, labels = group_values(values)
    # One bincount gives all three counts: each color has a slot for each class of pixel.
    labels *= 3
    labels += is_flat.view(np.uint8) + 2 * is_isolated.view(np.uint8)
    other, flat, isolated = scale * sum_by_label(labels, weights, 3 * len(colors)).reshape(-1, 3).T
    return Histogram(colors, other + flat + isolated, flat, isolated)
