"""An image's main colors, chosen for people to read and not for remapping."""

from __future__ import annotations

import numpy as np

from quantize.arrays import Floats, multiply_matrices, sum_by_label
from quantize.color.pixels import PIXEL, Pixels, snap_to_grid
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.analysis import analyze_histogram
from quantize.engine.fit.adaptive_palette import fill_unused_entries, fit_palette, merge_unique
from quantize.engine.fit.salient import find_ink_colors, find_vivid_colors, remove_similar_colors
from quantize.engine.histogram import Histogram
from quantize.engine.matching import Matcher
from quantize.kmeans.nearest import (
    compute_coefficients,
    compute_squared_distances,
    find_nearest_centers,
    to_homogeneous,
)
from quantize.model.options import DEFAULT_COLORS
from quantize.model.settings import PaletteSettings


def find_dominant_colors(
    histogram: Histogram,
    ignored_colors: Pixels,
    settings: PaletteSettings,
    is_vivid: bool,
    has_exact_count: bool,
) -> tuple[Pixels, Floats]:
    """Return the main colors of an opaque `histogram`, and the pixel count of each.

    Unless `has_exact_count`, colors that do not clearly differ from another are left out.
    """
    if settings.max_color_count == 1 and not is_vivid and not len(settings.locked_colors):
        # One center would be the mean, which may be a color that the image does not have.
        settings = settings._replace(max_color_count=DEFAULT_COLORS)
        colors, counts = find_dominant_colors(histogram, ignored_colors, settings, False, False)
        largest = (-counts).argsort(kind="stable")[:1]
        return colors[largest], np.full(len(largest), counts.sum())
    ignored_distances = _compute_min_distances(histogram.colors, ignored_colors)
    is_counted = ignored_distances > tuning.IGNORE_DISTANCE
    counted = histogram.select_colors(is_counted)
    if not len(counted.colors):
        return settings.locked_colors, np.zeros(len(settings.locked_colors))
    analysis = analyze_histogram(histogram)
    if not analysis.is_photo:
        # The extra ink shows whether the image has more than `max_color_count` inks.
        max_ink_count = settings.max_color_count + has_exact_count * (len(ignored_colors) + 1)
        inks = np.array(find_ink_colors(histogram, max_ink_count), PIXEL)
        inks = inks[_compute_min_distances(inks, ignored_colors) > tuning.IGNORE_DISTANCE]
        is_exact_fit = len(inks) == settings.max_color_count and not (
            is_vivid or settings.bits or len(settings.locked_colors)
        )
        if is_exact_fit if has_exact_count else len(inks):
            colors = _append_to_locked_colors(inks, settings)
            return colors, count_nearest_pixels(counted, colors, settings)
    if is_vivid:
        free_count = settings.max_color_count - len(settings.locked_colors)
        vivid_colors = np.array(find_vivid_colors(counted, free_count), PIXEL)
        settings = settings._replace(locked_colors=_append_to_locked_colors(vivid_colors, settings))

    weighted = counted
    if analysis.is_artwork:
        interior_counts = counted.flat_counts
        if len(ignored_colors) and not analyze_histogram(counted).is_artwork:
            # JPEG noise leaves few pixels of a fill equal, but most of them similar.
            is_beyond_halo = ignored_distances[is_counted] > tuning.IGNORE_HALO_DISTANCE
            similar_counts = counted.counts - counted.isolated_counts
            interior_counts = np.where(is_beyond_halo, similar_counts, interior_counts)
        blend_counts = tuning.BLEND_WEIGHT * (counted.counts - interior_counts)
        weighted = counted._replace(
            counts=interior_counts + blend_counts, isolated_counts=blend_counts
        )
    colors, counts = _fit_used_colors(weighted, counted, settings)
    if has_exact_count and not is_vivid:
        return colors, counts
    if not has_exact_count:
        colors = remove_similar_colors(colors, counts, len(settings.locked_colors))
    if is_vivid and not settings.bits:
        colors = _snap_to_image_colors(colors, counted, len(settings.locked_colors))
    return colors, count_nearest_pixels(counted, colors, settings)


def count_nearest_pixels(histogram: Histogram, colors: Pixels, settings: PaletteSettings) -> Floats:
    """Return how many pixels are nearest to each of `colors`."""
    labels = Matcher(colors, SPACES[settings.space]).find_nearest(histogram.colors)
    return sum_by_label(labels, histogram.counts, len(colors))


def _append_to_locked_colors(colors: Pixels, settings: PaletteSettings) -> Pixels:
    on_grid = snap_to_grid(colors, settings.bits).tolist()
    merged = merge_unique(settings.locked_colors.tolist(), on_grid)
    return np.array(merged[: settings.max_color_count], PIXEL)


def _fit_used_colors(
    weighted: Histogram, counted: Histogram, settings: PaletteSettings
) -> tuple[Pixels, Floats]:
    """Fit `weighted`, and replace any entry that no pixel of `counted` is nearest to."""
    colors = fit_palette(analyze_histogram(weighted), settings)
    counts = count_nearest_pixels(counted, colors, settings)
    for _ in range(settings.max_color_count):
        is_kept = (counts > 0) | (np.arange(len(colors)) < len(settings.locked_colors))
        if is_kept.all():
            break
        colors = np.array(fill_unused_entries(colors[is_kept].tolist(), weighted, settings), PIXEL)
        counts = count_nearest_pixels(counted, colors, settings)
    return colors, counts


def _snap_to_image_colors(colors: Pixels, histogram: Histogram, locked_count: int) -> Pixels:
    """Replace each unlocked color by the nearest one in `histogram`, unless that is taken."""
    space, result = SPACES["perceptual"], colors.copy()
    points = to_homogeneous(space.to_points(histogram.colors))
    coefficients = compute_coefficients(space.to_points(colors[locked_count:]).T)
    for index, row in enumerate(coefficients, locked_count):
        nearest = histogram.colors[multiply_matrices(row[None], points).argmin()]
        result[index] = colors[index] if nearest in result else nearest
    return result


def _compute_min_distances(colors: Pixels, others: Pixels) -> Floats:
    """Return the perceptual distance from each of `colors` to the nearest of `others`."""
    if not len(others) or not len(colors):
        return np.full(len(colors), np.inf)
    space = SPACES["perceptual"]
    points, centers = to_homogeneous(space.to_points(colors)), space.to_points(others).T
    labels = find_nearest_centers(points, centers)
    distances: Floats = np.sqrt(compute_squared_distances(points, centers, labels))
    return distances
