"""k-means on a histogram: weight, bin, fit, add anchors, polish, and widen for dithering."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantize.arrays import Floats, Labels, sum_by_label
from quantize.color.pixels import OPAQUE, PIXEL, Pixels, snap_to_grid
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.analysis import ImageAnalysis
from quantize.engine.fit.anchors import (
    ColorRegions,
    build_color_regions,
    find_anchor_colors,
    snap_centers_to_fills,
)
from quantize.engine.fit.binning import bin_points
from quantize.engine.fit.fills import find_fill_colors
from quantize.engine.histogram import Histogram
from quantize.kmeans.inits import INITS
from quantize.kmeans.lloyd import Fit, fit_with_restarts, run_lloyd
from quantize.kmeans.nearest import find_nearest_centers, to_homogeneous
from quantize.kmeans.points import WeightedPoints
from quantize.model.effort import Effort
from quantize.model.settings import PaletteSettings
from quantize.randomness import RandomGenerator

# Above this many entries, one round of relocations moves many centers, so fewer rounds are needed.
_LARGE_PALETTE_SIZE = 128
# A large palette's initial centers are as good when they are chosen among fewer bins.
_BINS_PER_INIT_BIN = 3
# The entry that one anchor frees may have been another hue's only one.
_ANCHOR_ROUND_COUNT = 2
# Up to this size, an iteration's time is numpy's call overhead, and later ones gain nothing.
_TINY_IMAGE_PIXELS = 48 * 48
# Above this many colors times entries, polishing gains least and costs most, and is shortened.
_MAX_POLISH_WORK = 1 << 22


class Clustering(NamedTuple):
    colors: Pixels
    """The entries, starting with `anchor_count` fixed ones."""
    anchor_count: int
    labels: Labels
    """The entry of each color of the histogram."""


class _BinnedPoints(NamedTuple):
    points: WeightedPoints
    bins: WeightedPoints
    """Sums of nearby points, on which most of the work is done."""
    bin_indices: Labels


def cluster_histogram(
    analysis: ImageAnalysis,
    locked_colors: list[int],
    count: int,
    settings: PaletteSettings,
    is_widened: bool,
) -> Clustering:
    """Return `count` entries for a histogram of visible colors, starting with `locked_colors`."""
    histogram, space = analysis.histogram, SPACES[settings.space]
    is_translucent = analysis.has_translucency
    # The RGB space promises the least squared error, which weights and new anchors would raise.
    is_perceptual = settings.space != "rgb"
    generator = RandomGenerator(settings.seed)
    bin_count, effort = _scale_effort(analysis, count, settings.effort, is_perceptual)

    def to_points(colors: Pixels | list[int]) -> Floats:
        pixels = np.asarray(colors, PIXEL)
        points = space.to_points(pixels, is_translucent)
        if is_translucent:
            points[3] += np.float32(tuning.OPAQUE_GAP) * (pixels >= OPAQUE)
        return points

    def fit_bins(bins: WeightedPoints, fixed: Floats) -> Fit:
        init_bins = bins
        if count > _LARGE_PALETTE_SIZE:
            init_bins, _ = bin_points(bins, bin_count // _BINS_PER_INIT_BIN)

        def init_centers() -> Floats:
            free = INITS[settings.init](init_bins, count - len(fixed), fixed, generator)
            return np.concatenate([fixed, free])

        return fit_with_restarts(
            bins,
            init_centers,
            generator,
            restart_count=settings.restart_count,
            iteration_count=effort.iteration_count,
            relocation_count=effort.relocation_count,
            fixed_count=len(fixed),
        )

    if is_perceptual:
        colors = _weight_perceptually(to_points(histogram.colors), analysis, bin_count)
    else:
        colors = _bin_colors(
            WeightedPoints(to_points(histogram.colors), histogram.counts), bin_count
        )
    training = colors
    if isinstance(settings.sample, int) and settings.sample < histogram.counts.sum():
        training = _bin_colors(_draw_sample(colors.points, settings.sample, generator), bin_count)

    fill_indices = find_fill_colors(histogram)
    anchors = _add_large_fills(locked_colors, histogram, fill_indices, count, settings.bits)
    fit = fit_bins(training.bins, to_points(anchors).T)
    regions = _build_regions(histogram, colors, fill_indices, count)
    costs = tuning.DITHERED_ANCHOR_COSTS if is_widened else tuning.ANCHOR_COSTS
    anchor_costs = np.array([analysis.interpolate_value(cost) for cost in costs])
    budget = float(count)
    for _ in range(_ANCHOR_ROUND_COUNT if is_perceptual else 0):
        found, budget = find_anchor_colors(regions, fit.centers, anchor_costs, budget)
        found = snap_to_grid(np.array(found, PIXEL), settings.bits).tolist()
        extended = list(dict.fromkeys(anchors + found))[: int(tuning.MAX_ANCHOR_FRACTION * count)]
        if len(extended) <= len(anchors):
            break
        anchors = extended
        fit = fit_bins(training.bins, to_points(anchors).T)

    polish_count = effort.polish_iteration_count
    if (
        is_perceptual
        and not is_widened
        and not is_translucent
        and _is_prone_to_banding(analysis, count)
    ):
        axis_weights = np.array([1, *[tuning.SMOOTH_CHROMA_WEIGHT] * 2], np.float32)
        bins = WeightedPoints(
            training.bins.coordinates * axis_weights[:, None], training.bins.weights
        )
        fit = fit_bins(bins, to_points(anchors).T * axis_weights)
        fit, polish_count = replace(fit, centers=fit.centers / axis_weights), 0
    centers, labels = _polish_centers(training, fit, len(anchors), polish_count)
    if training is not colors:
        labels = find_nearest_centers(colors.points.homogeneous, centers)
    if is_widened:
        centers = _widen_centers(colors.bins, centers, len(anchors))
    entries = space.to_colors(snap_centers_to_fills(regions, centers, len(anchors)).T)
    entries[: len(anchors)] = anchors
    return Clustering(entries, len(anchors), labels)


def _scale_effort(
    analysis: ImageAnalysis, count: int, effort: Effort, is_perceptual: bool
) -> tuple[int, Effort]:
    """Return the number of bins, and the iterations, that are worthwhile for this job."""
    bin_count = round(analysis.interpolate_value(tuning.BASE_BIN_COUNT))
    bin_count += effort.bins_per_color * count
    relocation_count, polish_count = effort.relocation_count, effort.polish_iteration_count
    # In RGB only the error counts, and beside a video's frames the fit takes little time.
    if not is_perceptual or analysis.is_video:
        bin_count, relocation_count, polish_count = (
            3 * bin_count,
            3 * relocation_count,
            3 * polish_count,
        )
    if count > _LARGE_PALETTE_SIZE:
        relocation_count = math.ceil(relocation_count / 3)
    if is_perceptual and analysis.histogram.counts.sum() <= _TINY_IMAGE_PIXELS:
        relocation_count, polish_count = relocation_count // 3, polish_count // 4
    return bin_count, effort._replace(
        relocation_count=relocation_count, polish_iteration_count=polish_count
    )


def _bin_colors(points: WeightedPoints, bin_count: int) -> _BinnedPoints:
    return _BinnedPoints(points, *bin_points(points, bin_count))


def _weight_perceptually(
    coordinates: Floats, analysis: ImageAnalysis, bin_count: int
) -> _BinnedPoints:
    """Isolated pixels and dense regions of color weigh less."""
    histogram = analysis.histogram
    isolated_counts, pixel_count = histogram.isolated_counts, histogram.counts.sum()
    noise_factor = min(isolated_counts.sum() / pixel_count / tuning.NOISE_ISOLATED_FRACTION, 1)
    isolated_weight = analysis.interpolate_value(tuning.ISOLATED_WEIGHT) * noise_factor
    weights = histogram.counts - isolated_counts + isolated_weight * isolated_counts
    points, bins, bin_indices = colors = _bin_colors(
        WeightedPoints(coordinates, weights), bin_count
    )
    if len(bins) <= 2 * tuning.DENSITY_REGION_COUNT:
        return colors
    regions, region_indices = bin_points(bins, tuning.DENSITY_REGION_COUNT)
    discount = analysis.interpolate_value(tuning.DENSITY_DISCOUNT)
    factors = (regions.weights**-discount)[region_indices]
    points = points.scale_weights(factors[bin_indices])
    return _BinnedPoints(points, bins.scale_weights(factors), bin_indices)


def _draw_sample(points: WeightedPoints, count: int, generator: RandomGenerator) -> WeightedPoints:
    draw_counts = np.bincount(generator.draw_weighted_indices(points.weights, count))
    drawn = np.flatnonzero(draw_counts)
    return WeightedPoints(points.coordinates[:, drawn], draw_counts[drawn].astype(np.float64))


def _add_large_fills(
    anchors: list[int], histogram: Histogram, fill_indices: Labels, count: int, bits: str | None
) -> list[int]:
    """Return `anchors` and the fills that need no fit to show that they deserve an entry."""
    min_fraction = max(tuning.LARGE_FILL_FRACTION, tuning.LARGE_FILL_PER_ENTRY / count)
    is_large = histogram.flat_counts[fill_indices] >= min_fraction * histogram.counts.sum()
    fills = histogram.colors[fill_indices[is_large]][: (count - len(anchors)) // 2]
    return list(dict.fromkeys(anchors + snap_to_grid(fills, bits).tolist()))


def _build_regions(
    histogram: Histogram, colors: _BinnedPoints, fill_indices: Labels, count: int
) -> ColorRegions:
    pixel_counts = histogram.counts - histogram.isolated_counts
    return build_color_regions(
        histogram.colors[fill_indices],
        np.hstack([colors.points.coordinates[:, fill_indices], colors.bins.coordinates]),
        np.concatenate(
            [pixel_counts[fill_indices], sum_by_label(colors.bin_indices, pixel_counts)]
        ),
        count,
    )


def _is_prone_to_banding(analysis: ImageAnalysis, count: int) -> bool:
    return analysis.is_smooth and not analysis.is_artwork and count in tuning.BANDING_COLOR_COUNTS


def _polish_centers(
    colors: _BinnedPoints, fit: Fit, fixed_count: int, iteration_count: int
) -> tuple[Floats, Labels]:
    """From a fit of the bins, return the centers and labels of the points themselves."""
    if not iteration_count:
        return fit.centers, fit.labels[colors.bin_indices]
    count = len(fit.centers)
    work = len(colors.points) * count
    iteration_count = min(iteration_count, iteration_count * _MAX_POLISH_WORK // work)
    fit = run_lloyd(colors.points, fit.centers, fixed_count, max(iteration_count - 1, 0))
    # The last update needs no assignment after it: the remap does that.
    means, weights = colors.points.compute_means(fit.labels, count)
    is_moved = (weights > 0) & (np.arange(count) >= fixed_count)
    return np.where(is_moved[:, None], means, fit.centers), fit.labels


def _widen_centers(points: WeightedPoints, centers: Floats, fixed_count: int) -> Floats:
    """Move outer centers outward: dithering can mix only the colors that lie between entries."""
    centers = centers.copy()
    for _ in range(2 if len(centers) > tuning.COARSE_COLOR_COUNT else 4):
        errors = np.zeros_like(points.coordinates)
        error_sums, weight_sums = np.zeros_like(centers), np.full(len(centers), 1e-9)
        for _ in range(tuning.WIDENING_DITHER_STEPS):
            targets = points.coordinates + tuning.WIDENING_STRENGTH * errors
            labels = find_nearest_centers(to_homogeneous(targets), centers)
            errors = targets - centers.T.astype(np.float32)[:, labels]
            means, weights = WeightedPoints(errors, points.weights).compute_means(
                labels, len(centers)
            )
            error_sums += means * weights[:, None]
            weight_sums += weights
        steps = tuning.WIDENING_STEP * (error_sums / weight_sums[:, None])
        centers[fixed_count:] += steps[fixed_count:]
    return centers
